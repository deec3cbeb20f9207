"""The table reader's types: `Column` and `TableSchema` describe what to read, and `Table` holds the result."""

import re
import sys
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.normalisation import normalise_text
from blindrun_tasks.errors import HeaderError, InputError
from blindrun_tasks.formats.tables.cells import (
    Cells,
    LazyColumns,
    convert_to_list,
    find_empty_cells,
    select_cells,
    strip_cells,
)

HEADER_SEARCH_ROWS = 50
MAX_COLUMNS = 1000
MAX_LINES = 20_000_000
MAX_TABLE_BYTES = 4 << 30
EXTRA_PREFIX = "extra "  # of the keys of the columns that `TableSchema.select_extra` adds
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)")
_WORD = re.compile(r"(?<![^\W_])-\d+|[^\W_]+")


@dataclass(frozen=True)
class Column:
    """A column to read: its `key` in the `Table`, and the header names that identify it."""

    key: str
    names: tuple[str, ...] = ()  # in order of preference; the key by default
    required: bool = True
    fallback_pattern: str = ""  # a glob over normalised names, used if none of `names` matches
    allows_lists: bool = False  # whether a JSON list is a valid value, which is returned as JSON text
    keeps_floats: bool = False  # leaves JSON floats unconverted, since formatting is slower than parsing

    def find_indices(self, header: Sequence[str]) -> list[int]:
        """Return the indices of the cells of `header` that match this column's most preferred name."""
        normalised_header = [_normalise_column_name(name) for name in header]
        for name in self.names or (self.key,):
            if indices := [index for index, cell in enumerate(header) if cell.strip() == name]:
                return indices
            if indices := [
                index for index, cell in enumerate(normalised_header) if cell and cell == _normalise_column_name(name)
            ]:
                return indices
        return [
            index for index, cell in enumerate(normalised_header) if cell and fnmatchcase(cell, self.fallback_pattern)
        ]


@dataclass(frozen=True)
class TableSchema:
    """The columns to read from a table, and the options and limits for reading it."""

    columns: Sequence[Column]
    headerless_keys: Sequence[str] = ()  # the columns' keys, in order, for a file that has no header
    encoding: str | None = None
    errors: str = "strict"
    sheet: str | None = None
    max_rows: int = sys.maxsize
    max_bytes: int = MAX_TABLE_BYTES  # of a compressed or columnar file, once decompressed
    keeps_whitespace: bool = False  # of delimited text, a cell's leading spaces and CR LF, which offsets count
    requires_full_rows: bool = False  # rejects a row that ends before a column with `allows_lists`
    header_may_be_value: bool = False  # in a table of one column, where it otherwise counts as repeated
    # Given the header's other names, returns those to read as well. A JSON value of any type is accepted in these.
    select_extra: Callable[[Sequence[str]], Iterable[str]] | None = None
    min_column_count: int = 0  # named cells in a header; under a wrong separator, a whole line is one cell

    def is_header(self, row: Sequence[str]) -> bool:
        if len(row) > MAX_COLUMNS or sum(map(bool, row)) < self.min_column_count:
            return False
        return all(column.find_indices(row) for column in self.columns if column.required)

    def locate_columns(self, file_name: str, header: Sequence[str]) -> dict[str, int]:
        """Return the index in `header` of each column that it has, by key.

        Raise InputError for a missing required column or an ambiguous one.
        """
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{quote_value(file_name)} has more than {MAX_COLUMNS:,} columns. Remove the unused ones.")
        column_indices = {}
        for column in self.columns:
            matches = column.find_indices(header)
            expected_name = quote_value((column.names or (column.key,))[0])
            if len(matches) > 1:
                matching_names = format_examples([header[index] for index in matches])
                raise InputError(
                    f"{quote_value(file_name)} has several columns that could be {expected_name}: {matching_names}. "
                    "Keep one."
                )
            if matches:
                column_indices[column.key] = matches[0]
            elif column.required:
                header_names = format_examples([name for name in header if name], 12) or "nothing"
                raise HeaderError(
                    f"{quote_value(file_name)} has no column {expected_name}. Its header has {header_names}."
                )
        if self.select_extra:
            other_indices = {
                name: index for index, name in enumerate(header) if name and index not in column_indices.values()
            }
            column_indices |= {
                EXTRA_PREFIX + name: other_indices[name] for name in self.select_extra(list(other_indices))
            }
        return column_indices

    def check_row_count(self, file_name: str, row_count: int) -> None:
        if row_count > self.max_rows:
            raise InputError(f"{quote_value(file_name)} has more than {self.max_rows:,} rows, far more than expected.")


@dataclass
class Table:
    name: str
    columns: MutableMapping[str, list[str]]  # `get_cells` is faster for a large file
    rows: Sequence[int]  # each row's number in the file, as an editor or a spreadsheet shows it
    warnings: list[str] = field(default_factory=list)
    header_names: dict[str, str] = field(default_factory=dict)  # by column key; empty if the file has no header
    # By column key, the names of the class indices in a Hugging Face `ClassLabel` column.
    class_names: dict[str, list[str]] = field(default_factory=dict)

    @property
    def extra_columns(self) -> LazyColumns:
        """The columns that `TableSchema.select_extra` added, by their names in the file."""
        keys = (key for key in self.columns if key.startswith(EXTRA_PREFIX))
        return LazyColumns({key.removeprefix(EXTRA_PREFIX): self.get_cells(key) for key in keys})

    def get_cells(self, key: str) -> Cells:
        """Return the column `key` as it is stored, for the functions in `cells`. A missing column has no cells."""
        return (self.columns.data if isinstance(self.columns, LazyColumns) else self.columns).get(key, ())

    def select_rows(self, indices: Sequence[int]) -> Table:
        """Return a table with only the rows at `indices`."""
        columns = LazyColumns({key: select_cells(self.get_cells(key), indices) for key in self.columns})
        rows = [self.rows[index] for index in indices]
        return Table(self.name, columns, rows, header_names=self.header_names, class_names=self.class_names)

    def reject_rows(
        self, indices: Iterable[int], problem: str, hint: str, error_class: type[InputError] = InputError
    ) -> None:
        """Raise `error_class` with a message that names the rows at `indices`, unless there are none."""
        if rows := [self.rows[index] for index in indices]:
            location = f"{format_count(len(rows), 'row')} (row {format_examples(rows)})"
            raise error_class(t"{quote_value(self.name)} has {problem} in {location}. {hint}")

    def get_required_cells(self, key: str) -> list[str]:
        """Return the stripped cells of the column `key`. Raise InputError if any is empty."""
        return convert_to_list(self.strip_required_cells(key))

    def strip_required_cells(self, key: str) -> Cells:
        """Return what `get_required_cells` does, without converting a Series to a list."""
        if key not in self.columns:
            raise KeyError(key)
        cells = strip_cells(self.get_cells(key))
        self.reject_rows(find_empty_cells(cells), f"no {key}", "Fill it in, or remove the row.")
        return cells


def format_cell(value: object) -> str:
    """Return `value`, a JSON value or a spreadsheet cell, as a CSV file would have it."""
    if isinstance(value, float) and value.is_integer():
        # Beyond 15 digits a float has lost precision, and must not be mistaken for an exact id.
        return str(int(value)) if abs(value) < 1e15 else f"{value:.16e}"
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def split_name(name: str) -> list[str]:
    """Return the lower-case words and numbers of a column's `name`, such as `predLabel`, `prob_-1` or `p1`."""
    return _WORD.findall(normalise_text(_WORD_BOUNDARY.sub(" ", name[:200])))


def _normalise_column_name(name: str) -> str:
    return re.sub(r"[\W_]+", " ", normalise_text(name[:200])).strip()
