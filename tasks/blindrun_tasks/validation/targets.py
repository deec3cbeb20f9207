"""Validation of the targets that are not one class, and detection of their copies in the inputs."""

import json
from collections import Counter
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from blindrun_tasks.data.truth import encode_labels
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.validation.public_data_leaks import split_words

SPANS_FIELD = "spans"
SPAN_OFFSETS_HINT = "Offsets count characters from 0, not bytes or tokens, and a span's end is excluded."
_MIN_COPY_COUNT = 5
_MAX_SAMPLE_SIZE = 200
_ROUNDING_TOLERANCE = 0.03  # of a probability, before and after normalisation


def read_target_values(table: Table, track: TrackSpec) -> list[Any]:
    """Return the JSON value of the target of `track` in each row of `table`. Raise InputError for an invalid one."""
    target = track.kind_declaration.target
    if target.reader is None:
        return [track.labels[index] for index in encode_labels(table, track, target.field).tolist()]
    if parse_targets := getattr(resolve_name(target.reader.partition(":")[0]), "parse_targets", None):
        return parse_targets(table, [target.field], labels=track.labels, positive=track.positive)
    resolve_name(target.reader)(table, track)
    return list(table.columns[target.field])


def check_span_offsets(table: Table, span_lists: Sequence[Sequence[Sequence[Any]]], texts: Sequence[str]) -> None:
    """Raise InputError for the rows of `table` whose `span_lists` exceed their `texts`."""
    invalid_rows = (
        row
        for row, (spans, text) in enumerate(zip(span_lists, texts, strict=True))
        if any(span[1] > len(text) for span in spans)
    )
    table.reject_rows(invalid_rows, "a span that ends outside its text", SPAN_OFFSETS_HINT)


def is_plain_target(value: Any, target: Any) -> bool:
    """Return whether the JSON `value` needs no parsing to give `target`. A label may be written as an integer."""
    if isinstance(target, dict):
        return (
            isinstance(value, dict)
            and value.keys() <= target.keys()
            and all(type(number) in (int, float) for number in value.values())
            and all(abs(value.get(label, 0) - target[label]) <= _ROUNDING_TOLERANCE for label in target)
        )
    if isinstance(target, list):
        return value == target or (
            isinstance(value, list) and set(map(_build_element_key, value)) == set(map(_build_element_key, target))
        )
    return type(value) in (int, float)


def _build_element_key(element: Any) -> str:
    """Return a comparison key for a label or a span, in which a label may be an integer."""
    return repr([*element[:2], *map(str, element[2:])]) if isinstance(element, list) else str(element)


def is_target_copy(cells: Sequence[Any], values: Sequence[Any], texts: Sequence[str], track: TrackSpec) -> bool:
    """Return whether most of an input field's `cells` repeat the target `values`, or the spans' parts of `texts`.

    The rows with the most frequent target do not count, since a constant field would match them.
    """
    keys = list(map(_build_key, values))
    most_frequent = [key for key, count in Counter(keys).most_common(1) if count > 1]
    rows = [row for row, key in enumerate(keys) if key not in most_frequent]
    rows = rows[:: len(rows) // _MAX_SAMPLE_SIZE + 1]
    field = track.kind_declaration.target.field

    def is_copy(row: int) -> bool:
        cell = cells[row] if isinstance(cells[row], str) else json.dumps(cells[row])
        if field == SPANS_FIELD:
            words = set(split_words(" ".join(texts[row][span[0] : span[1]] for span in values[row])))
            if words and words == set(split_words(cell)) != set(split_words(texts[row])):
                return True
        try:
            return _build_key(read_target_values(Table(field, {field: [cell]}, [1]), track)[0]) == keys[row]
        except InputError:
            return False

    copy_count = sum(map(is_copy, rows))
    return copy_count >= _MIN_COPY_COUNT and copy_count > 0.9 * len(rows)


def _build_key(value: Any) -> str:
    """Return a comparison key for a target's `value`, which ignores the order of a list."""
    return json.dumps(sorted(map(str, value)) if isinstance(value, list) else value, sort_keys=True)
