"""Finding the header in rows of cells and building a `Table` from them, for delimited text and worksheets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

from blindrun_tasks.core.formatting import format_count, quote_value
from blindrun_tasks.errors import HeaderError, InputError
from blindrun_tasks.formats.tables.model import Table, TableSchema

_CHUNK_ROWS = 256  # small enough to be freed before a garbage collection starts


@dataclass(frozen=True)
class Header:
    cells: list[str]
    rows_before_data: int
    title_row_count: int = 0


def find_header(sample: Sequence[list[str]], schema: TableSchema) -> Header | None:
    """Return the first row of `sample` that has the required columns of `schema`, or None."""
    for index, row in enumerate(sample):
        if schema.is_header(row):
            return Header(row, index + 1, title_row_count=sum(map(any, sample[:index])))
    return None


def assume_header(file_name: str, samples: Sequence[Sequence[list[str]]], schema: TableSchema) -> tuple[int, Header]:
    """Return the index of the one of `samples` to read without a header, and the header to assume for it.

    Each sample is the file's first rows under one separator or on one sheet. Raise InputError if none fits `schema`.
    """
    candidates = [
        candidate
        for sample in samples
        for candidate in _rate_as_headers([row for row in sample if any(row)][:5], schema)
    ]
    if not candidates:
        raise InputError(f"{quote_value(file_name)} is empty.")
    (match_count, *_), best_row = max(candidates, key=itemgetter(0))
    for index, sample in enumerate(() if match_count else samples):
        widths = {len(row) for row in sample if any(row)}
        if len(widths) == 1 and 2 <= min(widths) <= len(schema.headerless_keys):
            return index, Header(list(schema.headerless_keys[: min(widths)]), 0)
    schema.locate_columns(file_name, best_row)
    raise HeaderError(f"{quote_value(file_name)} has no header row.")


def _rate_as_headers(rows: list[list[str]], schema: TableSchema) -> Iterator[tuple[tuple[int, ...], list[str]]]:
    """Yield each of `rows` after a sort key for how likely it is to be the header.

    Under the wrong separator the rows differ in width, and a title row fills few cells.
    """
    filled_counts = [sum(map(bool, row)) for row in rows]
    for row, filled_count in zip(rows, filled_counts, strict=True):
        match_count = sum(bool(column.find_indices(row)) for column in schema.columns)
        same_width_count = sum(len(other_row) == len(row) for other_row in rows)
        yield (match_count, len(row) > 1, same_width_count, 2 * filled_count > max(filled_counts)), row


def build_table(file_name: str, records: Iterable[list[str]], header: Header, schema: TableSchema) -> Table:
    """Return a table with the columns of `schema` from `records`, without blank rows and repeated headers."""
    column_indices = schema.locate_columns(file_name, header.cells)
    named_width = max(index + 1 for index, cell in enumerate(header.cells) if cell.strip())
    repeated_row = None if named_width == 1 and schema.header_may_be_value else header.cells
    list_keys = [column.key for column in schema.columns if column.allows_lists and schema.requires_full_rows]
    min_width = max((column_indices[key] + 1 for key in list_keys if key in column_indices), default=0)
    table_rows: list[int] = []
    table = Table(file_name, {key: [] for key in column_indices}, table_rows)
    if header.rows_before_data:
        table.header_names = {key: header.cells[index] for key, index in column_indices.items()}
    remaining = islice(records, header.rows_before_data, None)
    first_row_number, repeat_count = header.rows_before_data + 1, 0
    while chunk := list(islice(remaining, _CHUNK_ROWS)):
        row_numbers: Sequence[int] = range(first_row_number, first_row_number + len(chunk))
        first_row_number += len(chunk)
        if set(map(len, chunk)) != {named_width} or not all(map(any, chunk)) or repeated_row in chunk:
            rows = {
                row_number: _resize_row(file_name, row_number, row, min_width, named_width, len(header.cells))
                for row_number, row in zip(row_numbers, chunk, strict=True)
                if any(row)
            }
            row_numbers = [row_number for row_number, row in rows.items() if row != repeated_row]
            repeat_count += len(rows) - len(row_numbers)
            chunk = [rows[row_number] for row_number in row_numbers]
        table_rows += row_numbers
        schema.check_row_count(file_name, len(table.rows))
        for key, index in column_indices.items():
            table.columns[key] += map(itemgetter(index), chunk)
    if header.title_row_count:
        table.warnings.append(
            f"{quote_value(file_name)}: skipped {format_count(header.title_row_count, 'row')} above the header."
        )
    if repeat_count:
        table.warnings.append(
            f"{quote_value(file_name)}: skipped {format_count(repeat_count, 'repeat')} of the header."
        )
    return table


def _resize_row(
    file_name: str, row_number: int, row: list[str], min_width: int, named_width: int, width: int
) -> list[str]:
    """Return `row` padded or truncated to `width`.

    Raise InputError if it has fewer than `min_width` cells, or a value beyond `named_width` cells.
    """
    if len(row) < min_width:
        raise InputError(
            f"Row {row_number} of {quote_value(file_name)} has {format_count(len(row), 'cell')} of {named_width}. "
            "It could be an item with an empty target, or a part of another row's text. "
            "Add the missing separators, or put double quotes around a text with a line break."
        )
    if any(cell.strip() for cell in row[named_width:]):
        error_class = HeaderError if row_number == 2 else InputError
        raise error_class(
            f"Row {row_number} of {quote_value(file_name)} has more cells than the header's {named_width}. "
            "Put double quotes around a cell that holds the separator, or name the extra column."
        )
    return row[:width] + [""] * (width - len(row))
