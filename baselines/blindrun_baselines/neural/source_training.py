"""The first stage of cross-lingual transfer: fine-tuning a transformer on the source-language texts, with caching."""

from collections.abc import Sequence
from typing import NamedTuple

from blindrun_baselines.neural.finetuning import create_finetuning_schedule, train_classifier
from blindrun_baselines.neural.pretrained import compute_cache_key
from blindrun_baselines.neural.transformer import Transformer, Weights
from blindrun_baselines.reuse import cache_stage


class SourceStage(NamedTuple):
    cache_key: str
    weights: Weights


def train_source_stage(
    network: Transformer,
    examples: Sequence[tuple[str, str]],
    classes: Sequence[str],
    *,
    model: str,
    max_tokens: int,
    epochs: int,
    learning_rate: float,
    batch_size: int,
    seed: int,
    use_cache: bool = True,
) -> SourceStage:
    """Fine-tune `network`, freshly loaded with `model`, `max_tokens` and `seed`, on the (text, label) `examples`.

    With `use_cache`, equal arguments are trained once inside `reusing`. A cache hit leaves `network` untrained, so the
    caller must set the returned weights.
    """
    texts, labels = [text for text, _ in examples], [label for _, label in examples]

    def compute_weights() -> Weights:
        if examples and epochs:
            class_indices = {label: index for index, label in enumerate(classes)}
            schedule = create_finetuning_schedule(epochs, batch_size, learning_rate)
            targets = [class_indices[label] for label in labels]
            train_classifier(network, network.tokenise(texts), targets, schedule, seed=seed)
        return network.get_trained_weights()

    settings = (max_tokens, epochs, learning_rate, batch_size, seed)
    cache_key = "finetune-" + compute_cache_key(model, settings, list(classes), texts, labels)
    return SourceStage(cache_key, cache_stage(cache_key, compute_weights) if use_cache else compute_weights())
