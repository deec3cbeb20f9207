"""Parsing numbers as people and their tools write them."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

import numpy as np

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.data.literals import is_literal, parse_literal
from blindrun_tasks.data.target_cells import (
    convert_number,
    get_cells,
    parse_cells,
    unwrap_batch,
)
from blindrun_tasks.errors import CellError, InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.spec import TrackSpec

MAX_MAGNITUDE = 1e15  # so that no sum of squares overflows
_THOUSANDS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2},\d{3}")


def parse_targets(
    table: Table, column_keys: Sequence[str], *, labels: Sequence[str] = (), positive: str | None = None
) -> list[float]:
    """Return each row's number. Several columns are annotators' ratings, and give the mean of those present."""
    columns = [get_cells(table, key) for key in column_keys]
    with suppress(ValueError):  # the fast path for plain numbers
        numbers = np.fromiter(map(float, columns[0]), float)
        if len(columns) == 1 and (np.abs(numbers) <= MAX_MAGNITUDE).all() and "_" not in "".join(columns[0]):
            return list(numbers.tolist())
    comma_cells = [cell for cells in columns for cell in cells if "," in cell and not is_literal(cell)]
    if comma_cells and all(map(_THOUSANDS.fullmatch, comma_cells)):
        raise InputError(
            f"{quote_value(table.name)} has numbers whose comma could be a decimal comma or a thousands separator: "
            f"{format_examples(comma_cells, 3)}. Write them with a decimal point and no separator."
        )
    if len(columns) == 1:
        return parse_cells(table, columns[0], _parse_cell)
    return parse_cells(
        table, zip(*columns, strict=True), lambda row: fmean(map(_parse_cell, [*filter(None, row)] or [""]))
    )


def parse_predictions(table: Table, column_keys: Sequence[str], track: TrackSpec) -> list[float]:
    return parse_targets(table, column_keys)


def _parse_cell(cell: str) -> float:
    if not cell:
        raise CellError("no value", "Fill it in, or remove the row.")
    number = convert_number(cell)
    if math.isnan(number) and is_literal(cell) and not cell.startswith("("):  # Accountants write -3 as (3).
        value = unwrap_batch(parse_literal(cell))
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        # A pipeline names the only output of a regression head LABEL_0.
        is_head_output = isinstance(value, dict) and value.get("label") == "LABEL_0"
        number = convert_number(value.get("score") if is_head_output else value)
    if not abs(number) <= MAX_MAGNITUDE:
        raise CellError("a value that is not a finite number", f"Write one number within ±{MAX_MAGNITUDE:.0e}.", cell)
    return number
