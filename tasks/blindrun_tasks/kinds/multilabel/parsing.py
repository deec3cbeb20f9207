"""Parsing sets of labels as people and their tools write them."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

from blindrun_tasks.core.normalisation import normalise_label
from blindrun_tasks.data.literals import is_literal, parse_literal
from blindrun_tasks.data.target_cells import (
    SEPARATORS,
    LabelIndex,
    convert_number,
    find_label_scores,
    get_cells,
    parse_cells,
    reject_missing_lists,
    resolve_label_scores,
    unwrap_batch,
)
from blindrun_tasks.errors import CellError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.spec import TrackSpec

_THRESHOLD = 0.5
_FLAGS = {"1": 1.0, "yes": 1.0, "y": 1.0, "x": 1.0, "0": 0.0, "no": 0.0, "n": 0.0}


def parse_targets(
    table: Table, column_keys: Sequence[str], *, labels: Sequence[str] = (), positive: str | None = None
) -> list[list[str]]:
    """Return each row's labels, from one column of lists or separated labels, or from a 0/1 column for each label."""
    return _parse_table(table, column_keys, LabelIndex(labels), allows_probabilities=False)


def parse_predictions(table: Table, column_keys: Sequence[str], track: TrackSpec) -> list[list[str]]:
    """Return each row's labels. A label with a probability is predicted if that is 0.5 or more."""
    return _parse_table(table, column_keys, LabelIndex(track.labels), allows_probabilities=True)


def _parse_table(
    table: Table, column_keys: Sequence[str], index: LabelIndex, *, allows_probabilities: bool
) -> list[list[str]]:
    is_set = partial(_is_set, allows_probabilities=allows_probabilities)
    if len(column_keys) > 1:
        labels = index.resolve_columns(table, column_keys)
        columns = [_parse_flag_column(table, key, is_set) for key in column_keys]
        return parse_cells(table, zip(*columns, strict=True), lambda flags: list(compress(labels, flags)))
    cells = get_cells(table, column_keys[0])
    split = _create_splitter(cells, index)

    def parse_cell(cell: str) -> list[str]:
        if is_literal(cell) and index.find_label(cell) is None:
            return _parse_value(unwrap_batch(parse_literal(cell)), index, is_set)
        return list(dict.fromkeys(map(index.resolve_label, split(cell))))

    targets = parse_cells(table, cells, parse_cell)
    reject_missing_lists(table, cells, targets, "label")
    return targets


def _parse_flag_column(table: Table, key: str, is_set: Callable[[object], bool]) -> list[bool]:
    """Return whether each cell of `key` is set. An empty cell is 0, unless the column has other values than 1."""
    cells = get_cells(table, key)
    has_only_ones = all(_convert_flag(cell) == 1 for cell in set(cells) if cell)
    return parse_cells(table, cells, lambda cell: bool(cell) if has_only_ones else is_set(cell))


def _convert_flag(value: object) -> float:
    number = float(value) if isinstance(value, bool) else convert_number(value)
    return _FLAGS.get(normalise_label(value), number) if isinstance(value, str) and math.isnan(number) else number


def _is_set(value: object, *, allows_probabilities: bool) -> bool:
    number = _convert_flag(value)
    if allows_probabilities and not 0 <= number <= 1:
        raise CellError("a value that is not a probability", "Give each label 0, 1 or a number between them.", value)
    if not allows_probabilities and number not in (0, 1):
        raise CellError("a value other than 0 or 1", "Give each label 0 or 1, or set a threshold for fractions.", value)
    return number >= _THRESHOLD


def _create_splitter(cells: Sequence[str], index: LabelIndex) -> Callable[[str], list[str]]:
    """Return a function that splits one of `cells` into the spellings of its labels.

    The column has one separator, so a name may contain another. A part is split further only into known labels.
    """
    plain_cells = [cell for cell in set(cells) if not is_literal(cell)]
    separator = next((mark for mark in SEPARATORS if any(mark in cell for cell in plain_cells)), ",")
    pattern = re.compile(rf"[{SEPARATORS}\s]" if index.is_fixed else f"[{SEPARATORS}]")
    seen_parts = () if index.is_fixed else (part for cell in plain_cells for part in cell.split(separator))
    seen_keys = set(map(normalise_label, seen_parts))

    def is_known(part: str) -> bool:
        return index.find_label(part) is not None if index.is_fixed else normalise_label(part) in seen_keys

    def split_part(part: str) -> list[str]:
        if index.is_fixed and is_known(part):
            return [part]
        for pieces in (re.split(f"[{SEPARATORS}]", part), pattern.split(part)):
            if all(is_known(piece) for piece in pieces if piece.strip()):
                return pieces
        return [part]

    def split_cell(cell: str) -> list[str]:
        parts = dict.fromkeys(cell.split(separator))
        if len(parts) > 1 and index.is_fixed and is_known(cell):
            if all(map(is_known, parts)):
                raise CellError("a value that could be one label or several", "Write a JSON list.", cell)
            return [cell]
        return [piece for part in parts for piece in split_part(part) if piece.strip()]

    return split_cell


def _parse_value(value: Any, index: LabelIndex, is_set: Callable[[object], bool]) -> list[str]:
    if (pairs := find_label_scores(value)) is not None:
        scores = resolve_label_scores(pairs, index)
    elif isinstance(value, list) and _is_vector(value, index):
        scores = index.name_vector(value)
    else:
        return list(dict.fromkeys(map(index.resolve_label, value if isinstance(value, list) else [value])))
    labels = [label for label, score in scores.items() if is_set(score)]
    if len(scores) < len(index.labels) and any(0 < _convert_flag(score) < _THRESHOLD for score in scores.values()):
        raise CellError(
            f"scores below {_THRESHOLD} in a list of only some labels",
            f"The predicted labels could be all those listed, or those of {_THRESHOLD} or more. "
            "List only the predicted labels' names, or give a score to every label.",
        )
    return labels


def _is_vector(values: list[Any], index: LabelIndex) -> bool:
    """Return whether `values` has a flag or a probability for each label, in place of the labels' names."""
    if len(values) < 2 or not all(0 <= _convert_flag(value) <= 1 for value in values):
        return False
    if index.is_fixed and any(index.find_label(value) is None for value in values):
        return True
    if len(set(map(_convert_flag, values))) == len(values) or not all(convert_number(v) in (0, 1) for v in values):
        return False
    if index.is_fixed and len(values) == len(index.labels) > 2:
        return True
    raise CellError(
        "a list that could be repeated labels, or a 0 or 1 for each label",
        "List each label once, or use a column for each label.",
        values,
    )
