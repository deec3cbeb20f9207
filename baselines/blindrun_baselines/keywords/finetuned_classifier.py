"""The classifier for keyword extraction and debiasing: fine-tuned here, or already trained."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, NamedTuple

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import MIN_POSITIVE, option

if TYPE_CHECKING:
    from blindrun_baselines.neural.transformer import Transformer


class FinetunedClassifier(NamedTuple):
    network: Transformer
    output_indices: dict[str, int]  # the output index of each label


@dataclass(kw_only=True)
class FinetuningOptions:
    """The options of the classifier's fine-tuning."""

    seed: int = option(0, "the same input and seed give the same output", high=2**32 - 1)
    model: str = option("google-bert/bert-base-uncased", "an encoder: a hub name or a directory")
    max_tokens: int = option(128, "longer texts are truncated", low=3)
    epochs: int = option(2, "for fine-tuning; 0 uses a trained classifier, whose second output is the positive")
    learning_rate: float = option(5e-5, "for fine-tuning", low=MIN_POSITIVE)
    batch_size: int = option(16, "for fine-tuning", low=1)

    def finetune_classifier(self, texts: Sequence[str], labels: Sequence[str], positive: str) -> FinetunedClassifier:
        """Return the classifier fine-tuned on `texts` and `labels`.

        If `epochs` is 0, return the trained one in `model`.
        """
        from blindrun_baselines.neural.source_training import train_source_stage
        from blindrun_baselines.neural.transformer import load_transformer

        classes = sorted(set(labels))
        if not self.epochs:
            if len(classes) != 2:
                raise BaselineError(
                    f"epochs=0 uses a trained classifier, which needs 2 labels; got {len(classes)}. "
                    "Set epochs to train one."
                )
            return FinetunedClassifier(
                self.load_pretrained_network(2), {label: int(label == positive) for label in classes}
            )
        settings = {field.name: getattr(self, field.name) for field in fields(FinetuningOptions)}
        network = load_transformer(self.model, len(classes), max_tokens=self.max_tokens, seed=self.seed)
        examples = sorted(zip(map(str, texts), labels, strict=True))
        network.set_weights(train_source_stage(network, examples, classes, **settings).weights)
        return FinetunedClassifier(network, {label: index for index, label in enumerate(classes)})

    def load_pretrained_network(self, class_count: int) -> Transformer:
        """Return the network with the weights of `model`, before any fine-tuning."""
        from blindrun_baselines.neural.transformer import load_transformer

        return load_transformer(
            self.model, class_count, max_tokens=self.max_tokens, use_pretrained_classifier=not self.epochs
        )
