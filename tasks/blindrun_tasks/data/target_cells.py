"""What the parsers of labels, spans, distributions and values share.

Every error here depends on the parsed file and task.yaml alone, never on the truth.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.normalisation import (
    expand_scientific_notation,
    find_duplicates,
    normalise_cell,
    normalise_label,
    normalise_spelling,
    parse_number,
)
from blindrun_tasks.data.prediction_scores import SCORE_WORDS
from blindrun_tasks.errors import CellError, InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.formats.tables.model import format_cell, split_name
from blindrun_tasks.spec import MAX_LABELS

SEPARATORS = "|;,"  # between the labels or votes in a cell; the rarer in a label's name, the earlier
_MAX_LABEL_LENGTH = 200
_MAX_CACHED_SPELLINGS = 10_000
_MAX_INVALID_CELLS = 1000
_PIPELINE_LABEL = re.compile(r"LABEL_(\d+)")
_INTEGER = re.compile(r"-?\d{1,18}")
_COLUMN_WORDS = SCORE_WORDS | {"y", "is", "pred", "predicted", "prediction", "label", "class", "count", "votes"}


class LabelIndex:
    """Maps the spellings of labels to the track's `labels`. If there are none, it collects the labels that it sees."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels, self.is_fixed = list(labels), bool(labels)
        self._by_key = {normalise_label(label): label for label in labels}
        loose_keys = [normalise_spelling(label) for label in labels]
        self._by_loose_key = dict(zip(loose_keys, labels, strict=True)) | dict.fromkeys(find_duplicates(loose_keys))
        self._by_spelling = {label: label for label in labels}

    def find_label(self, value: object) -> str | None:
        """Return the label that the JSON `value` spells, or None."""
        if isinstance(value, list | dict):
            return None
        spelling = format_cell(value)
        if (label := self._by_spelling.get(spelling)) is None:
            label = self._by_key.get(normalise_label(spelling))
            if label is None and self.is_fixed:
                number = match[1] if (match := _PIPELINE_LABEL.fullmatch(spelling)) else spelling
                label = self._by_loose_key.get(normalise_spelling(expand_scientific_notation(number)))
            if label is not None and len(self._by_spelling) < _MAX_CACHED_SPELLINGS:
                self._by_spelling[spelling] = label
        return label

    def resolve_label(self, value: object) -> str:
        """Return the label that the JSON `value` spells. Raise CellError if it is unknown and cannot be added."""
        if (label := self.find_label(value)) is not None:
            return label
        if self.is_fixed:
            raise CellError("an unknown label", f"The labels are {format_examples(self.labels, 20)}.", value)
        label = "" if isinstance(value, list | dict) else normalise_cell(format_cell(value))
        if not 0 < len(label) <= _MAX_LABEL_LENGTH or label.lower() == "nan":
            raise CellError("an invalid label", f"A label is a name of 1 to {_MAX_LABEL_LENGTH} characters.", value)
        if len(self.labels) == MAX_LABELS:
            raise CellError(f"a label beyond the first {MAX_LABELS:,}", "Check that this is the right column.", value)
        self.labels.append(label)
        self._by_key[normalise_label(label)] = label
        return label

    def find_column_label(self, name: str) -> str | None:
        """Return the label that the column `name` is for, as `hate`, `p_hate` and `hate_pred` are for `hate`."""
        words = split_name(name)
        return self.find_label(name) or self.find_label(" ".join(word for word in words if word not in _COLUMN_WORDS))

    def resolve_columns(self, table: Table, column_keys: Sequence[str]) -> list[str]:
        """Return the label of each of `column_keys`. Raise InputError for an unknown or repeated one."""
        names = [table.header_names.get(key, key) for key in column_keys]
        try:
            labels = [(self.is_fixed and self.find_column_label(name)) or self.resolve_label(name) for name in names]
        except CellError as error:
            column = quote_value(error.value)
            raise InputError(
                f"{quote_value(table.name)} has {error.problem} as the column {column}. {error.hint}"
            ) from None
        if duplicates := find_duplicates(labels):
            columns = format_examples(
                [name for name, label in zip(names, labels, strict=True) if label == duplicates[0]]
            )
            raise InputError(
                f"{quote_value(table.name)} has several columns for the label {quote_value(duplicates[0])}: "
                f"{columns}. Keep one."
            )
        return labels

    def name_vector(self, values: list[Any]) -> dict[str, Any]:
        """Return `values`, one for each label, by label. Raise CellError unless their order is certain."""
        hint = "Write an object with the labels as its keys, or a column for each label."
        if len(values) != len(self.labels):
            raise CellError(f"a list of numbers that has not one for each of {len(self.labels)} labels", hint, values)
        if self.labels != sort_labels(self.labels):
            other_order = "numerical" if _are_integers(self.labels) else "alphabetical"
            orders = f"the task's order ({format_examples(self.labels)}) or in {other_order} order"
            raise CellError(f"a list of numbers that could be in {orders}", hint, values)
        return dict(zip(self.labels, values, strict=True))


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Return `labels` in numerical order if all are integers, and otherwise in alphabetical order."""
    labels = sorted(labels)
    return sorted(labels, key=int) if _are_integers(labels) else labels


def _are_integers(labels: Iterable[str]) -> bool:
    return all(map(_INTEGER.fullmatch, labels))


def get_cells(table: Table, key: str) -> list[str]:
    """Return the stripped cells of the column `key`, as text."""
    return [cell.strip() if type(cell) is str else format_cell(cell) for cell in table.columns[key]]


def get_row_cells(table: Table, column_keys: Sequence[str]) -> Iterable[tuple[str, ...]]:
    """Return the stripped cells of `column_keys` in each row."""
    return zip(*(get_cells(table, key) for key in column_keys), strict=True)


def parse_cells[Cell: Hashable, Value](
    table: Table, cells: Iterable[Cell], parse: Callable[[Cell], Value]
) -> list[Value]:
    """Return `parse` of each of `cells`, which has one for each row of `table`. Equal cells are parsed once.

    Raise InputError for the first CellError, with the rows that have the same problem.
    """
    values: list[Value] = []
    cache: dict[Cell, Value] = {}
    errors: dict[int, CellError] = {}
    for index, cell in enumerate(cells):
        try:
            if cell not in cache:
                cache[cell] = parse(cell)
            values.append(cache[cell])
        except CellError as error:
            errors[index] = error.with_traceback(None)
            if len(errors) == _MAX_INVALID_CELLS:
                break
    if errors:
        first = next(iter(errors.values()))
        matches = {index: error.value for index, error in errors.items() if error.problem == first.problem}
        examples = dict.fromkeys(str(value)[:100] for value in matches.values() if value is not None)
        problem = f"{first.problem} ({format_examples(examples, 3)})" if examples else first.problem
        suffix = " Later rows were not checked." if len(errors) == _MAX_INVALID_CELLS else ""
        table.reject_rows(list(matches), problem, first.hint + suffix)
    return values


def reject_missing_lists(table: Table, cells: Sequence[str], targets: Sequence[list[Any]], noun: str) -> None:
    """Raise InputError for empty `cells` if another cell states an empty target, as `[]` does.

    `targets` are the parsed cells, which are lists of `noun`.
    """
    if "" in cells and any(cell and not target for cell, target in zip(cells, targets, strict=True)):
        table.reject_rows(
            (row for row, cell in enumerate(cells) if not cell),
            f"an empty or missing value instead of its {noun}s",
            f"Other rows state that they have no {noun}, so it could mean no {noun}, or a missing result. "
            f"Write [] for no {noun}.",
        )


def convert_number(value: object) -> float:
    """Return the JSON `value` as a number, or NaN if it is none. A string may have a decimal comma."""
    if isinstance(value, str):
        return math.nan if "_" in value else parse_number(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300:
        return float(value)
    return math.nan


def unwrap_batch(value: Any) -> Any:
    """Return `value` without the outer list of a batch of one item, which transformers pipelines add."""
    return value[0] if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) else value


def find_label_scores(value: Any) -> list[tuple[Any, Any]] | None:
    """Return the (label, score) pairs in an object keyed by label or in a pipeline's output, or else None."""
    if isinstance(value, dict) and value.keys() != {"label", "score"}:
        labels, scores = value.get("labels"), value.get("scores")  # of the zero-shot pipeline
        if isinstance(labels, list) and isinstance(scores, list) and len(labels) == len(scores):
            return list(zip(labels, scores, strict=True))
        return list(value.items())
    entries = [value] if isinstance(value, dict) else value
    if not (isinstance(entries, list) and entries):
        return None
    if all(isinstance(entry, dict) and entry.keys() >= {"label", "score"} for entry in entries):
        return [(entry["label"], entry["score"]) for entry in entries]
    return None


def resolve_label_scores(pairs: list[tuple[Any, Any]], index: LabelIndex) -> dict[str, Any]:
    """Return the scores in `pairs` by label. Raise CellError for an unknown or repeated label."""
    scores = {index.resolve_label(label): score for label, score in pairs}
    if len(scores) < len(pairs):
        raise CellError("several scores for one label", "Give each label once.")
    return scores


def find_distinct_values[Value](values: Sequence[Value]) -> tuple[list[Value], np.ndarray]:
    """Return the distinct objects among `values`, which `parse_cells` shares, and each value's index among them."""
    _, first_indices, indices = np.unique(
        np.fromiter(map(id, values), np.uintp, len(values)), return_index=True, return_inverse=True
    )
    return [values[index] for index in first_indices.tolist()], indices
