"""Data augmentation. An augmenter is a callable that takes examples and a `Context`, and returns new examples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.user_code import load_object

if TYPE_CHECKING:
    from blindrun_baselines.neural.transformer import Transformer


class LabelledText(NamedTuple):
    text: str
    label: str


@dataclass(frozen=True, kw_only=True)
class Context:
    """The second argument of an augmenter. Its attribute names are public."""

    rng: np.random.Generator  # the only source of randomness, so that a seed reproduces the result
    lang: str = ""
    pool: Sequence[LabelledText] = ()  # the shots of every language
    classes: Sequence[str] = ()
    positive: str | None = None  # the positive one of `classes`, if the task has one
    pretrained: Callable[[], Transformer]  # loads the model without any fine-tuning


Augmenter = Callable[[Sequence[LabelledText], Context], Sequence[LabelledText]]


def augment_examples(
    examples: Sequence[LabelledText], augmenters: Sequence[Augmenter], context: Context
) -> list[LabelledText]:
    """Return `examples` and the examples that `augmenters` add.

    Each augmenter also receives the earlier ones' additions.
    """
    augmented = list(examples)
    for augmenter in augmenters:
        returned = augmenter(tuple(augmented), context)
        added = [
            _validate_example(example, context)
            for example in (returned if isinstance(returned, Iterable) else [returned])
        ]
        augmented += added
        context = replace(context, pool=[*context.pool, *added])
    return augmented


def load_augmenter(name: str) -> Augmenter:
    """Load the augmenter `name`, written as `file.py:name` or `module:name`. A class is instantiated."""
    try:
        augmenter = load_object(name)
        augmenter = augmenter() if isinstance(augmenter, type) else augmenter
    except Exception as error:
        raise BaselineError(f"Cannot load the augmenter {name!r} ({error!r}). Write it as file.py:name.") from None
    if not callable(augmenter):
        raise BaselineError(f"The augmenter {name!r} is not a function or a class. Write it as file.py:name.")
    return augmenter


def _validate_example(example: Any, context: Context) -> LabelledText:
    match example:
        case (str(text), str(label)) if label in context.classes:
            return LabelledText(text, label)
    raise BaselineError(
        f"An augmenter must return (text, label) pairs with a label in {[*context.classes]}; got {example!r:.80}."
    )
