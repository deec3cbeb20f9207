"""Inferring the positive label of a binary task."""

import re
from collections.abc import Sequence

from blindrun_tasks.core.normalisation import normalise_spelling

_NEGATIVE_AND_POSITIVE = (("0", "1"), ("-1", "1"), ("no", "yes"), ("negative", "positive"), ("neg", "pos"))


def infer_positive_label(labels: Sequence[str]) -> str | None:
    """Return the positive one of two `labels` if their spelling identifies it, or else None.

    It never guesses: a wrong positive label would invert the ROC curve.
    """
    for negative, label in (labels, labels[::-1]) if len(labels) == 2 else ():
        keys = normalise_spelling(negative), normalise_spelling(label)
        if keys in _NEGATIVE_AND_POSITIVE or re.fullmatch(rf"no[nt]?[-_ ]?{re.escape(keys[1])}", keys[0]):
            return label
    return None


def resolve_positive_label(labels: Sequence[str], positive: str | None) -> str | None:
    """Return the one of `labels` that `positive` names, or else the inferred positive label.

    `positive` may be a comma-separated list with a label for each track.
    """
    candidates = [positive, *positive.split(",")] if positive else []
    return next((label for label in candidates if label in labels), None) or infer_positive_label(labels)
