"""Statistical tests for label leaks through the order, the ids or a field of the inputs."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import count, repeat

import numpy as np

# z-score thresholds. `prepare` repairs the data above SUSPICIOUS_Z_SCORE, which costs nothing; validation rejects the
# bundle only above CERTAIN_Z_SCORE.
SUSPICIOUS_Z_SCORE = 3.3
CERTAIN_Z_SCORE = 5.0
_MIN_LEAK_KAPPA = 0.05  # Cohen's kappa between adjacent labels
_MIN_FIELD_LEAK_KAPPA = 0.7  # a field may correlate with the label, as a domain does, but not reach 92% accuracy
_MAX_SAMPLE_SIZE = 50_000
# A target has many secondary partitions, some with rare classes, so their order must differ more from a shuffled one.
_SECONDARY_Z_FACTOR = 2
_DIGITS = re.compile(r"(\d+)")


def select_independent_rows(groups: Sequence[Hashable], labels: Sequence[Hashable]) -> list[int]:
    """Return the indices of the rows to test. A group whose items all have one label contributes only its first row."""
    if len(set(groups)) == len(groups):
        return list(range(len(groups)))
    first_rows: dict[Hashable, int] = {}
    mixed_groups = {
        group for row, group in enumerate(groups) if labels[first_rows.setdefault(group, row)] != labels[row]
    }
    return [row for row, group in enumerate(groups) if group in mixed_groups or first_rows[group] == row]


def has_order_leak(labels: Sequence[Hashable], threshold: float, secondary: Sequence[np.ndarray] = ()) -> bool:
    """Return whether adjacent `labels` agree more, or less, often than in a shuffled list, at the z-score `threshold`.

    `secondary`, here and below, is `TargetClasses.secondary`.
    """
    return _has_leaking_order([np.arange(len(labels))], labels, threshold, secondary)


def has_id_leak(
    ids: Sequence[str], labels: Sequence[Hashable], threshold: float, secondary: Sequence[np.ndarray] = ()
) -> bool:
    """Return whether `ids` that are similar in value, suffix or letters tend to share a label.

    Pass independent rows.
    """
    step = len(ids) // _MAX_SAMPLE_SIZE | 1
    ids, labels, secondary = ids[::step], labels[::step], [classes[::step] for classes in secondary]
    letters, sort_keys = _compute_sort_keys(ids)
    if is_label_determined(letters, labels):
        return True
    return _has_leaking_order(list(map(_sort_indices, sort_keys)), labels, threshold, secondary)


def has_field_leak(
    values: Sequence[object], labels: Sequence[Hashable], threshold: float, secondary: Sequence[np.ndarray] = ()
) -> bool:
    """Return whether a field's `values` almost determine `labels`: by value, numeric order, prefix or suffix."""
    step = len(values) // _MAX_SAMPLE_SIZE | 1
    texts, labels = list(map(str, values[::step])), labels[::step]
    distinct = sorted(set(texts))
    if len(distinct) < 2:
        return False
    partitions = [_encode_labels(labels), *(classes[::step] for classes in secondary)]
    if any(is_label_determined(texts, classes.tolist()) for classes in partitions):
        return True
    # Shuffle first, so that equal values do not keep the file's order, which `has_order_leak` tests separately.
    rows = _sort_indices([_hash_text(str(row)) for row in range(len(texts))])
    text_indices = np.fromiter(map(dict(zip(distinct, count(), strict=False)).get, texts), np.int64, len(texts))[rows]
    numeric_order = _sort_indices(list(map(_parse_number_or_zero, distinct)))
    for text_order in (numeric_order, *map(_sort_indices, _compute_sort_keys(distinct)[1])):
        order = rows[text_order.argsort()[text_indices].argsort(kind="stable")]
        if any(_has_adjacency_excess(classes[order], threshold, _MIN_FIELD_LEAK_KAPPA) for classes in partitions):
            return True
    return False


def _has_leaking_order(
    orders: Sequence[np.ndarray], labels: Sequence[Hashable], threshold: float, secondary: Sequence[np.ndarray]
) -> bool:
    tests = [(_encode_labels(labels), threshold), *zip(secondary, repeat(_SECONDARY_Z_FACTOR * threshold))]
    return any(
        _has_adjacency_excess(classes[order], z_score, _MIN_LEAK_KAPPA)
        for order in orders
        for classes, z_score in tests
    )


def _has_adjacency_excess(classes: np.ndarray, threshold: float, min_kappa: float) -> bool:
    """Return whether the agreement of adjacent `classes` differs from that in a shuffled list.

    The difference must exceed both the z-score `threshold` and the effect size `min_kappa`.
    """
    size = len(classes)
    if size < 4:
        return False
    counts = np.bincount(classes)
    expected_agreement = (counts * (counts - 1)).sum() / (size * (size - 1))
    squares, cubes = (((counts / size) ** power).sum() for power in (2, 3))
    excess = abs((classes[1:] == classes[:-1]).sum() - expected_agreement * (size - 1))
    deviation = math.sqrt(max(size * (squares + squares**2 - 2 * cubes), 0))
    # With rare labels the count is far from normal, so a few coincidental pairs must not exceed the threshold.
    return bool(excess > max(threshold * deviation, threshold, min_kappa * size * (1 - expected_agreement)))


def _compute_sort_keys(texts: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Return `texts` without their digits, and keys that sort them by numeric value, by suffix and by letters."""
    parts = _DIGITS.split("".join([text.replace("\0", "\1") + "\0" for text in texts]))
    letters = "".join(parts[::2]).split("\0")[:-1]
    parts[1::2] = map(str.zfill, parts[1::2], repeat(24))
    by_letters = [f"{key}\0{_hash_text(text)}" for key, text in zip(letters, texts, strict=True)]
    return letters, ["".join(parts).split("\0")[:-1], [text[::-1] for text in texts], by_letters]


def _sort_indices(keys: Sequence[str] | Sequence[float]) -> np.ndarray:
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def _encode_labels(labels: Sequence[Hashable]) -> np.ndarray:
    indices = {label: index for index, label in enumerate(set(labels))}
    return np.fromiter(map(indices.__getitem__, labels), np.int64, len(labels))


def is_label_determined(values: Sequence[Hashable], labels: Sequence[Hashable]) -> bool:
    """Return whether `values`, with few distinct ones, determine every one of `labels`, at p < 0.001."""
    label_by_value: dict[Hashable, Hashable] = {}
    if any(label_by_value.setdefault(value, label) != label for value, label in zip(values, labels, strict=True)):
        return False
    distinct_count, counts = len(label_by_value), Counter(labels)
    if len(counts) < 2 or distinct_count > len(values) / 4:
        return False
    return (len(labels) - distinct_count) * math.log(max(counts.values()) / len(labels)) < math.log(0.001)


def _parse_number_or_zero(text: str) -> float:
    try:
        return 0 if math.isnan(number := float(text)) else number
    except ValueError:
        return 0


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
