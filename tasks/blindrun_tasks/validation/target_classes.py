"""Classes derived from targets of any kind, so that the tests for label leaks apply to all of them."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from blindrun_tasks.declarations.kinds import Target

_BIN_COUNT = 5
_MAX_LABEL_COUNT = 100  # of the labels that are tested one by one, from the most frequent


@dataclass(frozen=True)
class TargetClasses:
    """Partitions of a track's items by their targets."""

    primary: Sequence[Hashable]  # each item's class
    secondary: Sequence[np.ndarray] = ()  # class indices for parts of the target, such as the presence of one label

    def select_rows(self, rows: Sequence[int]) -> Self:
        return type(self)([self.primary[row] for row in rows], [classes[rows] for classes in self.secondary])


def classify_targets(target: Target, values: Sequence[Any]) -> TargetClasses:
    """Return the classes of `values`, the JSON values of the field of `target`."""
    if target.is_class or not values:
        return TargetClasses(values)
    return _CLASSIFIERS.get(target.field, _classify_by_equality)(values)


def compute_quantile_bins(values: Sequence[float], bin_count: int = _BIN_COUNT) -> np.ndarray:
    """Return the index of the quantile bin of each of `values`.

    A value that fills half a bin, such as 0 in a zero-inflated score, does not share its bin with others.
    """
    _, value_indices, counts = np.unique(np.asarray(values, float), return_inverse=True, return_counts=True)
    bins = (np.cumsum(counts) - counts / 2) * bin_count // len(values)
    is_frequent = 2 * bin_count * counts >= len(values)
    starts_bin = (np.diff(bins) > 0) | is_frequent[1:] | is_frequent[:-1]
    return np.concatenate([[0], np.cumsum(starts_bin)])[value_indices]


def _classify_by_equality(values: Sequence[Any]) -> TargetClasses:
    return TargetClasses([json.dumps(value, sort_keys=True) for value in values])


def _classify_numbers(values: Sequence[float]) -> TargetClasses:
    return TargetClasses(compute_quantile_bins(values).tolist(), [compute_quantile_bins(values, 2)])


def _classify_label_lists(values: Sequence[Sequence[str]]) -> TargetClasses:
    rows_by_label = defaultdict(list)
    for row, labels in enumerate(values):
        for label in labels:
            rows_by_label[label].append(row)
    frequent_rows = sorted(rows_by_label.values(), key=len, reverse=True)[:_MAX_LABEL_COUNT]
    presence = [np.bincount(rows, minlength=len(values)).astype(bool) for rows in frequent_rows]
    label_counts = np.array(list(map(len, values)))
    return TargetClasses(list(map(frozenset, values)), [*presence, label_counts > 0, label_counts])


def _classify_spans(values: Sequence[Sequence[Sequence[Any]]]) -> TargetClasses:
    by_label = _classify_label_lists([[str(span[2:]) for span in spans] for spans in values])
    starts, ends = ([spans[0][side] if spans else -1 for spans in values] for side in (0, 1))
    lengths = [sum(span[1] - span[0] for span in spans) for spans in values]
    bins = [compute_quantile_bins(numbers, count) for numbers in (starts, ends, lengths) for count in (2, _BIN_COUNT)]
    return TargetClasses(by_label.primary, [*by_label.secondary, *bins])


def _classify_distributions(values: Sequence[dict[str, float]]) -> TargetClasses:
    labels = sorted(set().union(*values))[:_MAX_LABEL_COUNT]
    bins = [compute_quantile_bins([value.get(label, 0) for value in values], 2) for label in labels]
    agreement = compute_quantile_bins([max(value.values()) for value in values], 2)
    return TargetClasses([max(sorted(value), key=value.__getitem__) for value in values], [*bins, agreement])


_CLASSIFIERS: dict[str, Callable[[Sequence[Any]], TargetClasses]] = {
    "labels": _classify_label_lists,
    "spans": _classify_spans,
    "distribution": _classify_distributions,
    "value": _classify_numbers,
}
