"""The system `house`: a ridge regression on the shots, over a multilingual sentence encoder.

Its design and defaults come from cross-validation on XHate-999's shots.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.reuse import cache_stage
from blindrun_baselines.systems.base import Scores, System, Targets
from blindrun_baselines.texts import Text, convert_to_texts
from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds

if TYPE_CHECKING:
    from blindrun_baselines.neural.transformer import Transformer, Weights

PEAK_TOKEN_COUNT = 3
MIN_SHOTS_PER_LABEL = 10  # with fewer, the shots count as training texts
# The variance of each feature group, relative to the sentence embedding.
PEAK_WEIGHT = 0.15
FIELD_WEIGHTS = {"domain": 0.3, "lang": 0.1}


@dataclass(kw_only=True)
class House(System):
    """A ridge regression on the shots of all languages, over an upper layer of a frozen multilingual encoder."""

    model: str = option("intfloat/multilingual-e5-large", "a sentence encoder: a hub name or a directory")
    max_tokens: int = option(128, "longer texts are truncated", low=3)
    encoder_layers: int = option(20, "the embedding is read after at most this many layers; 0 is all")
    prefix: str = option("query:", "a word that the encoder expects before each text")
    standardise: bool = option(True, "centre each language's embeddings, and scale each dimension")
    ridge: float = option(8.0, "the penalty of the regression", low=MIN_POSITIVE)
    epochs: int = option(0, "fine-tune a copy on the training texts, whose logits become further features")
    layers: int = option(6, "how many top layers are fine-tuned", low=1)
    learning_rate: float = option(4e-5, "of the fine-tuning", low=MIN_POSITIVE)
    batch_size: int = option(32, "of the fine-tuning", low=1)

    name = "house"
    paper = "none: it is Blindrun's own"
    kinds = find_class_kinds(InputLayout.ITEMS)

    @property
    def models(self) -> list[str]:
        return [self.model]

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        typed_texts = convert_to_texts(texts)
        is_shot = np.array([text.shot for text in typed_texts])
        if is_shot.all() or np.bincount(targets[is_shot], minlength=len(self.classes_)).min() < MIN_SHOTS_PER_LABEL:
            is_shot[:] = False
        self.ridge_: Any = None
        if self.epochs:
            source = sorted((typed_texts[row], int(targets[row])) for row in np.flatnonzero(~is_shot).tolist())
            self.weights_: Weights = self._get_fine_tuned_weights(source)
        if is_shot.any():
            self._fit_ridge([text for text in typed_texts if text.shot], targets[is_shot])
        elif not self.epochs:
            self._fit_ridge(typed_texts, targets)

    def _fit_ridge(self, texts: Sequence[Text], targets: Targets) -> None:
        from sklearn.linear_model import Ridge
        from sklearn.utils.class_weight import compute_sample_weight

        self.field_values_ = {field: sorted({getattr(text, field) for text in texts}) for field in FIELD_WEIGHTS}
        peaks, vectors = self._encode(texts)
        self.scaling_ = (peaks.mean(0), peaks.std(0) + 1e-9, vectors.mean(0))
        if self.standardise:
            langs = np.array([text.lang.lower() for text in texts])
            # In a language with few texts, the mean would hold their label.
            self.language_means_ = {
                str(lang): vectors[langs == lang].mean(0)
                for lang in np.unique(langs)
                if np.bincount(targets[langs == lang], minlength=len(self.classes_)).min() >= MIN_SHOTS_PER_LABEL
            }
            self.dimension_scales_ = self._centre_by_language(texts, vectors).std(0) + 1e-9
        self.ridge_ = Ridge(self.ridge, fit_intercept=False).fit(
            self._build_features(texts, peaks, vectors),
            2 * np.eye(len(self.classes_))[targets] - 1,
            compute_sample_weight("balanced", targets),
        )

    def _scores(self, texts: Sequence[str]) -> Scores:
        from scipy.special import softmax

        if self.ridge_ is None:
            return softmax([logits.mean(0) for logits in self._compute_token_logits(texts)], axis=1)
        return softmax(self.ridge_.predict(self._build_features(convert_to_texts(texts), *self._encode(texts))), axis=1)

    def _get_fine_tuned_weights(self, source: Sequence[tuple[str, int]]) -> Weights:
        from blindrun_baselines.neural.pretrained import compute_cache_key

        settings = (self.max_tokens, self.layers, self.epochs, self.learning_rate, self.batch_size, self.seed)
        cache_key = compute_cache_key(self.model, settings, self.classes_, source)
        return cache_stage(f"house-{cache_key}", lambda: self._fine_tune(source))

    def _fine_tune(self, source: Sequence[tuple[str, int]]) -> Weights:
        """Return the weights after fine-tuning on `source`. Freezing the lower layers keeps the languages aligned."""
        from blindrun_baselines.neural.finetuning import create_finetuning_schedule, train_classifier

        network = self._load_pretrained()
        start_layer = max(0, network.layer_count - self.layers)
        network.freeze_below(start_layer)
        tokens = network.tokenise([text for text, _ in source])
        inputs = network.precompute_inputs(tokens, start_layer) if self.epochs > 1 else tokens
        schedule = create_finetuning_schedule(self.epochs, self.batch_size, self.learning_rate)
        train_classifier(
            network, inputs, [target for _, target in source], schedule, seed=self.seed, start_layer=start_layer
        )
        return network.get_trained_weights()

    def _encode(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the peak logits and the normalised frozen embedding of each of `texts`.

        A peak logit is the mean of a label's highest token logits, so that one insult counts in a long text.
        Without fine-tuning there are none.
        """
        from sklearn.preprocessing import normalize

        from blindrun_baselines.neural.encoder import Encoder

        peaks = np.empty((len(texts), 0))
        if self.epochs:
            token_logits = self._compute_token_logits(texts)
            peaks = np.array([np.sort(logits, axis=0)[-PEAK_TOKEN_COUNT:].mean(0) for logits in token_logits])
        encoder = Encoder(self.model, self.max_tokens, max_layers=self.encoder_layers)
        return peaks, normalize(encoder.embed([f"{self.prefix} {text}" if self.prefix else text for text in texts]))

    def _centre_by_language(self, texts: Sequence[Text], vectors: np.ndarray) -> np.ndarray:
        """Subtract from each of `vectors` the mean of its text's language, or else that of all languages."""
        return vectors - np.array([self.language_means_.get(text.lang.lower(), self.scaling_[2]) for text in texts])

    def _build_features(self, texts: Sequence[Text], peaks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Return the regression's features: centred `vectors`, scaled `peaks`, and one-hot fields of `texts`."""
        from sklearn.preprocessing import normalize

        peak_mean, peak_std, vector_mean = self.scaling_
        if self.standardise:
            embeddings = normalize(self._centre_by_language(texts, vectors) / self.dimension_scales_)
        else:
            embeddings = vectors - vector_mean
        fields = [
            weight**0.5
            * np.array([[getattr(text, field) == value for value in self.field_values_[field]] for text in texts])
            for field, weight in FIELD_WEIGHTS.items()
        ]
        return np.hstack([embeddings, PEAK_WEIGHT**0.5 * (peaks - peak_mean) / peak_std, *fields])

    def _compute_token_logits(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        from blindrun_baselines.neural.finetuning import compute_token_logits

        network = self._load_pretrained()
        network.set_weights(self.weights_)
        return (
            logits - logits.mean(1, keepdims=True) for logits in compute_token_logits(network, network.tokenise(texts))
        )

    def _load_pretrained(self) -> Transformer:
        from blindrun_baselines.neural.transformer import load_transformer

        return load_transformer(
            self.model, len(self.classes_), max_tokens=self.max_tokens, seed=self.seed, mean_pooled=True
        )
