"""Few-shot cross-lingual transfer (thesis ch. 6): fine-tuning on the source language, then on each language's shots."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from blindrun_baselines.augment import Augmenter, Context, LabelledText, augment_examples, load_augmenter
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.reuse import cache_per_text, compute_fingerprint
from blindrun_baselines.systems.base import Scores, System, Targets
from blindrun_baselines.texts import convert_to_texts
from blindrun_tasks.core.positive_label import resolve_positive_label
from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds

if TYPE_CHECKING:
    from torch import Tensor

    from blindrun_baselines.neural.transformer import Transformer, Weights

Variant = Literal["zs", "fs", "zs-mlm", "ss", "ss-hl", "mu", "mmu", "mu-ss", "ma", "mma", "ma-ss", "eda"]


@dataclass(kw_only=True)
class Finetune(System):
    """A transformer fine-tuned on the training texts, then on each language's shots and their augmentations."""

    variant: Variant = option("fs", "how the shots are used and augmented")
    model: str = option("google-bert/bert-base-multilingual-cased", "an encoder: a hub name or a directory")
    max_tokens: int = option(128, "longer texts are truncated", low=3)
    epochs: int = option(2, "on the training texts; 0 learns from the shots alone")
    learning_rate: float = option(5e-5, "on the training texts", low=MIN_POSITIVE)
    batch_size: int = option(32, "on the training texts", low=1)
    base_seed: int = option(-1, "the first stage's seed, so that runs can share it; -1 uses seed", low=-1)
    base: str = option("", "a saved finetune, such as $inputRun, whose first stage is reused")
    shot_epochs: int = option(2, "on the shots", low=1)
    shot_learning_rate: float = option(5e-5, "on the shots", low=MIN_POSITIVE)
    shot_batch_size: int = option(8, "on the shots", low=1)
    shot_layers: int = option(0, "how many top layers the shots train; 0 is all")
    rounds: int = option(1, "augmentation rounds; for ss and eda, new texts per text", low=1, high=1000)
    angle: float = option(0.5, "MIXAG's θ as a fraction of α", low=MIN_POSITIVE, high=1)
    pairs: Literal["random", "nearest"] = option("random", "which texts are mixed")
    embeddings: str = option("", "the model whose token embeddings are mixed, if not `model`")
    lexicon: str = option("hurtlex", "for ss-hl: a directory or a file in `resources`")
    synonyms: str = option("wordnet", "for eda: a directory or a file in `resources`")
    augmenter: str = option("", "a custom one, as file.py:name or module:name; it runs after the variant's")
    positive: str = option("", "the label whose score is written, and that an equal mix of two labels gets")

    name = "finetune"
    paper = "De la Peña Sarracén, thesis, ch. 6 and §7.3"
    kinds = find_class_kinds(InputLayout.ITEMS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.augmenter and self.variant in ("zs", "zs-mlm"):
            raise BaselineError(f"variant={self.variant} learns no labels from the shots, so it takes no augmenter.")

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.model, self.embeddings])))

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from blindrun_baselines.neural.finetuning import create_finetuning_schedule, train_classifier, train_masked_lm

        examples = [
            LabelledText(text, self.classes_[target])
            for text, target in zip(convert_to_texts(texts), targets, strict=True)
        ]
        shots = _group_by_language(example for example in examples if getattr(example.text, "shot", False))
        source = sorted(example for example in examples if not getattr(example.text, "shot", False))
        self._check_training_data(bool(source), bool(shots))
        if shots:
            shots = self._augment(shots)
        elif self._uses_augmentation:
            source = list(chain.from_iterable(self._augment(_group_by_language(source)).values()))
        network = self._load_pretrained()
        if self.variant == "zs-mlm":
            network.require_masked_lm_head()  # before the first stage, which takes most of the time
        self._learn_source(source, network, use_cache=bool(shots) or not self._uses_augmentation)
        self.start_layer_ = max(0, network.layer_count - self.shot_layers) if self.shot_layers else 0
        self.weight_deltas_: dict[str, Weights] = {}
        network.freeze_below(self.start_layer_)
        schedule = create_finetuning_schedule(self.shot_epochs, self.shot_batch_size, self.shot_learning_rate)
        for lang, language_examples in sorted(shots.items()) if self.variant != "zs" else ():
            network.set_weights(self.weights_)
            if self.variant == "zs-mlm":
                train_masked_lm(network, [text for text, _ in language_examples], schedule, seed=self.seed)
            else:
                inputs = self._build_inputs(network, [text for text, _ in language_examples])
                title = f"Shots in {lang}" if lang else "Shots"
                train_classifier(
                    network,
                    inputs,
                    self._encode_labels(language_examples),
                    schedule,
                    seed=self.seed,
                    start_layer=self.start_layer_,
                    title=title,
                )
            # A delta is much smaller than its weight, so bfloat16's rounding error is far below the training noise.
            trained_weights = network.get_trained_weights()
            self.weight_deltas_[lang] = {
                name: (weight - self.weights_[name]).bfloat16() for name, weight in trained_weights.items()
            }

    def _check_training_data(self, has_source: bool, has_shots: bool) -> None:
        has_first_stage = self.base or (self.epochs and has_source)
        if self.variant.startswith("zs") and not has_first_stage:
            raise BaselineError(
                f"variant={self.variant} learns labels only from train.jsonl, so it needs epochs above 0 and that file."
            )
        if not has_shots and (
            self.variant == "zs-mlm" or not has_first_stage or (self.base and self._uses_augmentation)
        ):
            raise BaselineError("These options learn from shots, and this task has no shots.jsonl.")

    def _learn_source(self, source: Sequence[LabelledText], network: Transformer, *, use_cache: bool) -> None:
        """Set the first stage's weights: load them from `base`, or else train `network` on the `source` examples."""
        from blindrun_baselines.neural.source_training import train_source_stage

        if self.base:
            base = Finetune.load(self.base)
            if (base.model, base.classes_) != (self.model, self.classes_):
                raise BaselineError(
                    f"base={self.base} has the model {base.model} and the labels {base.classes_}; expected "
                    f"{self.model} and {self.classes_}. Use the same model and labels."
                )
            self.stage_key_: str = base.stage_key_
            self.weights_: Weights = base.weights_
            return
        self.stage_key_, self.weights_ = train_source_stage(
            network,
            source,
            self.classes_,
            model=self.model,
            max_tokens=self.max_tokens,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            seed=self._base_seed,
            use_cache=use_cache,
        )

    def _scores(self, texts: Sequence[str]) -> Scores:
        from blindrun_baselines.neural.finetuning import predict_probabilities

        network, scores = self._load_pretrained(), np.empty((len(texts), len(self.classes_)))
        langs = np.array([self._resolve_language(text.lang) for text in convert_to_texts(texts)])
        for lang in sorted(set(langs)):
            network.set_weights(self.weights_ | self._get_language_weights(lang))
            rows = np.flatnonzero(langs == lang)
            scores[rows] = predict_probabilities(
                network, self._build_inputs(network, [texts[row] for row in rows.tolist()]), self.start_layer_
            )
        return scores

    def _resolve_language(self, lang: str) -> str:
        """Return the key in `weight_deltas_` of the model that predicts a text in `lang`.

        The key "" selects the first stage, unless there were shots without a language.
        """
        if lang or "" in self.weight_deltas_ or not self.weight_deltas_:
            return lang.lower() if lang.lower() in self.weight_deltas_ else ""
        if len(self.weight_deltas_) > 1:
            raise BaselineError(
                f"A text has no `lang`; expected one of {[*self.weight_deltas_]}, which each have a model."
            )
        return next(iter(self.weight_deltas_))

    def _get_language_weights(self, lang: str) -> Weights:
        """Return the weights that the shots of `lang` changed."""
        return {name: self.weights_[name] + delta for name, delta in self.weight_deltas_.get(lang, {}).items()}

    def _build_inputs(self, network: Transformer, texts: Sequence[str]) -> list[Tensor]:
        """Return the token ids of `texts`, or their precomputed inputs for `start_layer_`, cached for all variants."""
        if not self.start_layer_:
            return network.tokenise(texts)
        cache_key = compute_fingerprint(self.stage_key_, self.start_layer_, self.max_tokens)
        return cache_per_text(
            cache_key,
            texts,
            lambda uncached_texts: network.precompute_inputs(network.tokenise(uncached_texts), self.start_layer_),
        )

    def _augment(self, examples_by_language: dict[str, list[LabelledText]]) -> dict[str, list[LabelledText]]:
        """Return each language's examples with their augmentations, from a generator seeded by the language."""
        augmenters = self._create_augmenters()
        pool = [example for lang in sorted(examples_by_language) for example in examples_by_language[lang]]
        positive = resolve_positive_label(self.classes_, self.positive)
        augmented, load_pretrained = {}, cache(self._load_pretrained)
        for lang, examples in examples_by_language.items():
            rng = np.random.default_rng([self.seed, *lang.encode()])
            context = Context(
                rng=rng, lang=lang, pool=pool, classes=self.classes_, positive=positive, pretrained=load_pretrained
            )
            augmented[lang] = augment_examples(examples, augmenters, context)
        return augmented

    def _create_augmenters(self) -> list[Augmenter]:
        from blindrun_baselines.augment.eda import Eda
        from blindrun_baselines.augment.mixup import Mixag, Mixup
        from blindrun_baselines.augment.ssmba import Ssmba
        from blindrun_baselines.data import lexicons

        steps, augmenters = self.variant.split("-"), list[Augmenter]()
        mixer_options: dict[str, Any] = {
            "embeddings": self.embeddings or self.model,
            "rounds": self.rounds,
            "multilingual": self.variant in ("mmu", "mma"),
            "nearest": self.pairs == "nearest",
            "max_tokens": self.max_tokens,
        }
        if "ss" in steps:
            lexicon = partial(lexicons.read_lexicon, self.get_resource_path(self.lexicon)) if "hl" in steps else None
            augmenters.append(Ssmba(rounds=self.rounds, lexicon=lexicon))
        if steps[0] in ("mu", "mmu"):
            augmenters.append(Mixup(**mixer_options))
        if steps[0] in ("ma", "mma"):
            augmenters.append(Mixag(angle=self.angle, **mixer_options))
        if self.variant == "eda":
            augmenters.append(
                Eda(rounds=self.rounds, synonyms=lexicons.read_synonyms(self.get_resource_path(self.synonyms)))
            )
        return [*augmenters, load_augmenter(self.augmenter)] if self.augmenter else augmenters

    def _load_pretrained(self) -> Transformer:
        from blindrun_baselines.neural.transformer import load_transformer

        return load_transformer(self.model, len(self.classes_), max_tokens=self.max_tokens, seed=self._base_seed)

    def _encode_labels(self, examples: Sequence[LabelledText]) -> list[int]:
        class_indices = {label: index for index, label in enumerate(self.classes_)}
        return [class_indices[label] for _, label in examples]

    @property
    def _uses_augmentation(self) -> bool:
        return bool(self.augmenter) or self.variant not in ("zs", "zs-mlm", "fs")

    @property
    def _base_seed(self) -> int:
        return self.seed if self.base_seed < 0 else self.base_seed


def _group_by_language(examples: Iterable[LabelledText]) -> dict[str, list[LabelledText]]:
    examples_by_language: dict[str, list[LabelledText]] = {}
    for example in examples:
        examples_by_language.setdefault(getattr(example.text, "lang", "").lower(), []).append(example)
    return examples_by_language
