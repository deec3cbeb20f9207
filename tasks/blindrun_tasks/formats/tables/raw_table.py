"""A table's cells before any column is selected, and the selection of a schema's columns from them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import HeaderError, InputError, NestedCellError
from blindrun_tasks.formats.tables.model import EXTRA_PREFIX, Table, TableSchema, format_cell, split_name

_ID_WORDS = frozenset({"id", "ids", "idx", "uid", "guid", "uuid"})
_ZERO_FRACTION = re.compile(r"\.0+(e\+00)?$")


@dataclass(frozen=True)
class RawTable:
    """All columns of a file. A cell is text or a JSON value."""

    name: str
    header: list[str] | None  # None if the format does not say whether the first row is a header
    columns: list[Sequence[Any]]
    rows: Sequence[int]

    @property
    def first_row(self) -> list[str]:
        return [format_value(cells[0]).strip() for cells in self.columns]

    def promote_first_row(self) -> RawTable:
        """Return this table with its first row as the header."""
        if len(self.rows) < 2:
            raise InputError(f"{quote_value(self.name)} has no rows of data.")
        return replace(self, header=self.first_row, columns=[cells[1:] for cells in self.columns], rows=self.rows[1:])

    def select_columns(self, schema: TableSchema) -> Table:
        """Return the columns of `schema` as text. Without a header, they are named by `schema.headerless_keys`."""
        schema.check_row_count(self.name, len(self.rows))
        header = self.header or list(schema.headerless_keys[: len(self.columns)])
        if len(header) < len(self.columns):
            raise HeaderError(f"{quote_value(self.name)} has no header row.")
        indices = schema.locate_columns(self.name, header)
        columns = {key: list(map(format_value, self.columns[index])) for key, index in indices.items()}
        header_names = {key: header[index] for key, index in indices.items()} if self.header else {}
        table = Table(self.name, columns, list(self.rows), header_names=header_names)
        list_keys = {column.key for column in schema.columns if column.allows_lists}
        for key, index in indices.items():
            if key not in list_keys and not key.startswith(EXTRA_PREFIX):
                nested = [row for row, value in enumerate(self.columns[index]) if type(value) in (list, dict)]
                problem = f"a list or an object as {quote_value(header[index])}"
                table.reject_rows(nested, problem, "Provide a single value.", NestedCellError)
        return table


def format_value(value: object) -> str:
    """Return the JSON `value` as a cell: a list or an object as JSON text, and any other as a CSV file has it."""
    if type(value) is str:
        return value
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else format_cell(value)


def is_id_name(name: str) -> bool:
    """Return whether the column `name` denotes ids, such as `idx` or `textID`."""
    return not _ID_WORDS.isdisjoint(split_name(name))


def is_numbering(cells: Sequence[object], start: int = 0) -> bool:
    """Return whether `cells` are the consecutive integers from `start` on, as in a data frame's default index."""
    return all(
        (text := format_value(cell)) == str(number)
        or _ZERO_FRACTION.sub("", text) == str(number)
        or text == f"{number:.18e}"
        for number, cell in enumerate(cells, start)
    )
