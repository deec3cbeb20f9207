"""Reading all columns of a table whose header is missing, or does not have the expected names."""

import csv
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from blindrun_tasks.errors import HeaderError, InputError
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.formats.tables.raw_table import RawTable
from blindrun_tasks.formats.tables.text import open_table_text

_POSITION_KEYS = [f"cell at position {number}" for number in range(1, 51)]
_MAX_HEADER_CHARACTERS = 20_000


def read_raw_table(path: Path, schema: TableSchema) -> RawTable:
    """Read every column of `path`, with the encoding, sheet and limits of `schema`."""
    schema = replace(
        schema, columns=[], headerless_keys=(), select_extra=None, min_column_count=TableSchema.min_column_count
    )
    with suppress(InputError), open_table_text(path, schema.encoding, schema.errors) as file:
        first_line, second_line = (file.readline(_MAX_HEADER_CHARACTERS) for _ in range(2))
        if header_line := _repair_header_line(first_line, second_line):
            with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
                with (copy := Path(directory, path.name)).open("w", encoding="utf-8") as output:
                    output.write(header_line + second_line)
                    shutil.copyfileobj(file, output)
                return _read_by_position(copy, replace(schema, encoding=None)).promote_first_row()
    try:
        return _read_by_position(path, schema)
    except HeaderError:
        return _read_by_name(path, schema)


def _read_by_position(path: Path, schema: TableSchema) -> RawTable:
    columns = [Column(key, required=index == 0, allows_lists=True) for index, key in enumerate(_POSITION_KEYS)]
    table = read_table(path, replace(schema, columns=columns, headerless_keys=_POSITION_KEYS))
    return RawTable(
        table.name, None, [table.columns[key] for key in _POSITION_KEYS if key in table.columns], table.rows
    )


def _read_by_name(path: Path, schema: TableSchema) -> RawTable:
    """Read a format that names its columns, such as JSON or Parquet, or text with a single column."""
    names = list(
        read_table(path, replace(schema, select_extra=lambda names: names[: len(_POSITION_KEYS)])).extra_columns
    )
    columns = [Column(name, (name.strip(),), allows_lists=True) for name in names]
    table = read_table(path, replace(schema, columns=columns, header_may_be_value=True))
    return RawTable(table.name, names, [table.columns[name] for name in names], table.rows)


def _repair_header_line(first_line: str, second_line: str) -> str | None:
    """Return `first_line` with one cell for each column, if it is a header that NumPy or R wrote, or else None.

    `numpy.savetxt` starts it with "# ", and R's `write.table` has no cell above the row names.
    """
    if first_line.startswith("# "):
        return first_line[2:]
    if first_line.startswith(("{", "[")):
        return None
    for separator in "\t,; ":
        with suppress(csv.Error):
            header, row = (next(csv.reader([line], delimiter=separator), []) for line in (first_line, second_line))
            if len(row) > 1:
                has_row_names = len(row) == len(header) + 1 and (
                    first_line[0] == second_line[0] == '"' or row[0] == "1"
                )
                return f'""{separator}{first_line}' if has_row_names else None
    return None
