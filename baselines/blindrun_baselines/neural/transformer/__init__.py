"""A pretrained encoder for fine-tuning: the interface `Transformer`, and the selection of its implementation."""

from transformers import AutoConfig

from blindrun_baselines.neural.hardware import use_seed
from blindrun_baselines.neural.pretrained import handle_model_loading
from blindrun_baselines.neural.transformer.base import Transformer, TransformerOptions, Weights
from blindrun_baselines.neural.transformer.library import LibraryTransformer
from blindrun_baselines.neural.transformer.packed import MASKED_LM_HEADS, PackedTransformer

__all__ = ["Transformer", "Weights", "load_transformer"]


def load_transformer(
    model: str,
    class_count: int,
    *,
    max_tokens: int,
    seed: int = 0,
    mean_pooled: bool = False,
    use_pretrained_classifier: bool = False,
) -> Transformer:
    """Load the encoder `model` on the device, with a classifier for `class_count` labels that `seed` initialises.

    With `mean_pooled`, the classifier is a linear layer on the mean of the last states. With
    `use_pretrained_classifier`, it is the checkpoint's.
    """
    options = TransformerOptions(model, class_count, max_tokens, mean_pooled, use_pretrained_classifier)
    with handle_model_loading(model), use_seed(seed):
        config = AutoConfig.from_pretrained(model)
        implementation = PackedTransformer if config.model_type in MASKED_LM_HEADS else LibraryTransformer
        return implementation(config, options)
