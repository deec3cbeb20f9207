"""Validation of the target in a training line. The line's field states the target's type."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

CLASS_FIELD = "label"

type Span = tuple[int, int] | tuple[int, int, str]


class TargetFormat(NamedTuple):
    """`parse` takes a JSON value whose integers are strings, and raises ValueError or TypeError if it is invalid."""

    parse: Callable[[Any], Any]
    description: str


def _require_type[T](value: Any, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        raise TypeError(f"expected a {expected_type.__name__}")
    return value


def _parse_class(value: Any) -> str:
    return _require_type(value, str)


def _parse_labels(value: Any) -> list[str]:
    return [_parse_class(label) for label in _require_type(value, list)]


def _parse_span(value: Any) -> Span:
    start, end, *labels = _require_type(value, list)
    if not 0 <= int(start) <= int(end) or len(labels) > 1:
        raise ValueError("expected [start, end] or [start, end, label]")
    return (int(start), int(end), _parse_class(labels[0])) if labels else (int(start), int(end))


def _parse_spans(value: Any) -> list[Span]:
    """Return the spans in `value`, which lists spans or single character offsets."""
    return [
        _parse_span([span, int(span) + 1] if isinstance(span, str) else span) for span in _require_type(value, list)
    ]


def _parse_number(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(number := float(value)):
        raise ValueError("expected a finite number")
    return number


def _parse_distribution(value: Any) -> dict[str, float]:
    weights = {label: _parse_number(weight) for label, weight in _require_type(value, dict).items()}
    if min(weights.values()) < 0 or not 0 < (total := sum(weights.values())) < math.inf:
        raise ValueError("expected non-negative weights with a positive sum")
    return {label: weight / total for label, weight in weights.items()}


# By field. In a line with several of these fields, the first valid one is the target and the others are context.
TARGET_FORMATS = {
    CLASS_FIELD: TargetFormat(_parse_class, "a string"),
    "labels": TargetFormat(_parse_labels, "a list of strings"),
    "spans": TargetFormat(_parse_spans, "a list of [start, end] or [start, end, label]"),
    "distribution": TargetFormat(_parse_distribution, "an object that maps labels to probabilities"),
    "value": TargetFormat(_parse_number, "a finite number"),
}
