"""Reading a table without a header, whose columns are named by their positions, from 1 on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table, TableSchema
from blindrun_tasks.formats.tables.raw_reader import read_raw_table
from blindrun_tasks.formats.tables.raw_table import RawTable, is_id_name, is_numbering

_MIN_SENTENCE_WORDS = 3
_HEADER_NAMES = Column("name", ("text", "label", "tweet", "comment", "sentence", "class"))


def read_positional_table(path: Path, schema: TableSchema) -> Table:
    """Read `schema`, whose column names are numbers, from `path`. A header of numbers, as pandas writes, decides."""
    raw, warnings = read_raw_table(path, schema), []
    if raw.header is None and _is_numbered_header(raw):
        raw = raw.promote_first_row()
    elif raw.header is None or not all(name.isdigit() for name in raw.header):
        if raw.header is None and _has_named_header(raw):
            warnings.append(f"{quote_value(raw.name)}: skipped the first row, which is a header.")
            raw = raw.promote_first_row()
        has_ids = any(column.key == "id" and column.required for column in schema.columns)
        if not (schema.headerless_keys and has_ids and len(raw.columns) == 2):  # a truth of ids and labels
            raw = number_columns(raw)
    table = raw.select_columns(schema)
    table.warnings += warnings
    return table


def is_headerless(path: Path, schema: TableSchema) -> bool:
    """Return whether `path` is a table whose first row is evidently data."""
    try:
        raw = read_raw_table(path, schema)
    except InputError:
        return False
    return raw.header is None and has_data_in_first_row(raw)


def number_columns(raw: RawTable) -> RawTable:
    """Return `raw` with each column's position as its name."""
    return replace(raw, header=[str(number) for number in range(1, len(raw.columns) + 1)])


def has_data_cell(row: Sequence[str]) -> bool:
    """Return whether `row` has a number or a sentence, as a header rarely does."""
    return any(cell.strip().isdigit() or len(cell.split()) >= _MIN_SENTENCE_WORDS for cell in row)


def has_data_in_first_row(raw: RawTable) -> bool:
    """Return whether the first row of `raw` looks like data, and has a value that recurs, as a label does."""
    row = raw.first_row
    if _is_numbered_header(raw) or _HEADER_NAMES.find_indices(row) or not has_data_cell(row):
        return False
    is_recurring = [cell in cells[1:] for cell, cells in zip(row, raw.columns, strict=True) if cell]
    return any(is_recurring) and (not all(is_recurring) or any(map(str.isdigit, row)))  # A header may be repeated.


def _is_numbered_header(raw: RawTable) -> bool:
    return is_numbering(raw.first_row) or (not raw.first_row[0] and is_numbering(raw.first_row[1:]))


def _has_named_header(raw: RawTable) -> bool:
    """Return whether the first row of `raw` has the usual names, or single words that recur in no column."""
    row = raw.first_row
    is_single_words = all(" " not in cell and not cell[:1].isdigit() for cell in row)
    has_known_name = _HEADER_NAMES.find_indices(row) or (is_single_words and any(map(is_id_name, row)))
    has_sentences = any(" " in cell for cells in raw.columns for cell in cells[1:10])
    return bool(has_known_name or (is_single_words and has_sentences)) and not has_data_in_first_row(raw)
