"""Reading the labels and scores that a transformers text-classification pipeline returns."""

import json
import re
from dataclasses import replace

import numpy as np

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.formats.tables.cells import encode_cells, parse_numbers
from blindrun_tasks.formats.tables.model import EXTRA_PREFIX, format_cell
from blindrun_tasks.spec import TrackSpec

_DEFAULT_LABEL = re.compile(r"LABEL_(\d+)")  # of a model without `id2label`
_NESTED_OUTPUT = re.compile(r"""\[*\s*\{\s*["'](label|score)["']""")
_MAX_OUTPUT_CHARACTERS = 100_000


def is_pipeline_output(cell: str) -> bool:
    return bool(_DEFAULT_LABEL.fullmatch(cell) or _NESTED_OUTPUT.match(cell))


def resolve_pipeline_outputs(table: Table, track: TrackSpec, key: str = "label") -> Table:
    """Return `table` with the labels of `track` in place of any outputs of a pipeline in the column `key`."""
    first_cell = str(table.get_cells(key)[0]) if table.rows else ""
    if first_cell in track.labels or not is_pipeline_output(first_cell):
        return table
    columns = dict(table.columns)
    if _NESTED_OUTPUT.match(first_cell):
        columns |= _unpack_outputs(table, track, key)
    spellings = encode_cells(columns[key])[0]
    labels = {spelling: _resolve_label(table, spelling, track) for spelling in spellings}
    columns[key] = [labels[cell] for cell in columns[key]]
    # A pipeline's score is the probability of the row's own label. Of two labels, that is never under 0.5.
    scores = parse_numbers(columns.get("score", []))
    if len(track.labels) == 2 and len(scores) and np.all((scores >= 0.5) & (scores <= 1)):
        columns[f"{EXTRA_PREFIX}confidence"] = columns.pop("score")
    return replace(table, columns=columns)


def _resolve_label(table: Table, spelling: str, track: TrackSpec) -> str:
    if spelling in track.labels or not (match := _DEFAULT_LABEL.fullmatch(spelling)):
        return spelling
    if set(track.labels) != set(map(str, range(len(track.labels)))):
        raise InputError(
            f"{quote_value(table.name)} has the label {quote_value(spelling)}, a model's class index, which could "
            f"mean any of {format_examples(track.labels, 20)}. Write the label itself, or set the model's id2label."
        )
    return match[1]


def _unpack_outputs(table: Table, track: TrackSpec, key: str) -> dict[str, list[str]]:
    """Return the best label of each output in `table`, and the positive class's score if every output has it."""
    outputs = list(map(_parse_output, table.columns[key]))
    invalid_rows = (row for row, output in enumerate(outputs) if not output)
    table.reject_rows(invalid_rows, "a prediction that is not a label with its score", "Write a label in each row.")
    best_labels = [max(output, key=output.__getitem__) for output in outputs]
    columns = {key: best_labels}
    spellings = {spelling for output in outputs for spelling in output}
    positive = next(
        (spelling for spelling in spellings if _resolve_label(table, spelling, track) == track.positive), ""
    )
    if all(len(output) > 1 and positive in output for output in outputs):
        columns[f"{EXTRA_PREFIX}score_positive"] = [repr(output[positive]) for output in outputs]
    elif "score" not in table.columns:
        confidences = (output[label] for output, label in zip(outputs, best_labels, strict=True))
        columns[f"{EXTRA_PREFIX}confidence"] = list(map(repr, confidences))
    return columns


def _parse_output(cell: str) -> dict[str, float]:
    """Return each label's score in `cell`, which is JSON or what pandas writes for a list. Return {} if invalid."""
    try:
        value = (
            json.loads(cell.replace("'", '"') if '"' not in cell else cell)
            if len(cell) <= _MAX_OUTPUT_CHARACTERS
            else []
        )
        entries = [value] if isinstance(value, dict) else value[0] if isinstance(value[0], list) else value
        return {format_cell(entry["label"]): float(entry["score"]) for entry in entries}
    except ValueError, TypeError, LookupError, RecursionError, OverflowError:
        return {}
