"""Reading a table that is one JSON value other than an array of records, or a NumPy array.

The JSON layouts are pandas's orients, an object keyed by id, and any of these inside a wrapping object.
"""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from tokenize import TokenError
from typing import Any, TextIO

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables.json_lines import check_json_size, is_too_deep
from blindrun_tasks.formats.tables.model import MAX_COLUMNS, MAX_LINES, TableSchema, split_name
from blindrun_tasks.formats.tables.raw_table import RawTable, format_value, is_id_name, is_numbering
from blindrun_tasks.formats.tables.text import MAX_LINE_CHARACTERS

NPY_MAGIC = b"\x93NUMPY"
INDEX_NAME = "index"  # of an object's keys, unless they are the ids
_FIELD_WORDS = frozenset({"text", "label", "labels", "score", "pred", "preds", "prediction", "predictions", "track"})
_WRAPPER_WORDS = frozenset(
    {"data", "predictions", "preds", "results", "rows", "records", "items", "examples", "answers", "outputs", "labels"}
)
_MAX_WRAPPER_KEYS = 20
_MAX_KEYS_PER_ROW = 10

type _Layout = tuple[list[str] | None, list[Sequence[Any]]]  # the header, if there is one, and the columns


def read_json_document(file_name: str, file: TextIO, schema: TableSchema) -> RawTable | None:
    """Return the table in `file` if it is one JSON value. Return None for JSON Lines, records and invalid JSON."""
    start = file.read(1 << 16).lstrip()
    file.seek(0)
    first_line, _, rest = start.partition("\n")
    is_json_lines = first_line.rstrip().endswith("}") and rest.lstrip().startswith("{")
    if not start.startswith(("{", "[")) or is_json_lines or (start[0] == "[" and start[1:].lstrip().startswith("{")):
        return None
    text = file.read(MAX_LINE_CHARACTERS + 1)
    file.seek(0)
    if "\n{" not in text:  # Parsing takes far more memory than the text, so the keys are counted first.
        schema.check_row_count(file_name, text.count('":') // _MAX_KEYS_PER_ROW)
    try:
        value = json.loads(check_json_size(file_name, text), object_pairs_hook=_Object)
    except ValueError, RecursionError, InputError:
        return None
    if not value or is_too_deep(value) or not (layout := _parse_value(file_name, value, schema)):
        return None
    header, columns = layout
    if not columns or not columns[0]:
        raise InputError(f"{quote_value(file_name)} has no rows of data.")
    if len(set(map(len, columns))) > 1:
        raise InputError(f"{quote_value(file_name)} has columns of different lengths. Give each one value per row.")
    return RawTable(file_name, header, columns, range(1, len(columns[0]) + 1))


def read_numpy_array(path: Path, schema: TableSchema) -> RawTable:
    """Return the table in the .npy file `path`: a vector, a matrix or a structured array."""
    import numpy as np

    name = quote_value(path.name)
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        fields = array.dtype.names
        if array.ndim not in ((1,) if fields else (1, 2)) or not array.size or not array.itemsize:
            raise InputError(f"{name} has an array of shape {array.shape}. Save one with a row for each item.")
        schema.check_row_count(path.name, len(array))
        if array.size > MAX_LINES or array.size > MAX_COLUMNS * len(array):
            raise InputError(f"{name} has more than {MAX_LINES:,} values or {MAX_COLUMNS:,} columns.")
        vectors = [array[field] for field in fields] if fields else list(array.reshape(len(array), -1).T)
        if any(vector.dtype.kind not in "biufUS" or vector.size > MAX_LINES for vector in vectors):
            raise ValueError(array.dtype)
        columns = [(vector.astype(str) if vector.dtype.kind == "S" else vector).tolist() for vector in vectors]
    except ValueError, EOFError, OverflowError, SyntaxError, TypeError, SystemError, TokenError:
        raise InputError(
            f"{name} is not a complete array of numbers or strings. Pickled objects are not read: "
            "save array.astype(str)."
        ) from None
    header = list(fields) if fields else ["0"] if len(columns) == 1 else None
    return RawTable(path.name, header, columns, range(1, len(array) + 1))


class _Object(dict[str, Any]):
    """A JSON object that remembers repeated keys, which are repeated ids in an object keyed by id."""

    __slots__ = ("repeated_pairs",)

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated_pairs = pairs if len(pairs) > len(self) else None

    def get_pairs(self) -> Iterable[tuple[str, Any]]:
        return self.repeated_pairs or self.items()


def _parse_value(file_name: str, value: Any, schema: TableSchema) -> _Layout | None:
    """Return the layout of the JSON `value`, or None if it is a single record."""
    if isinstance(value, list):
        return _parse_rows(file_name, value)
    if isinstance(data := value.get("data"), list) and (value.keys() & {"columns", "index"}):
        return _parse_split_orient(file_name, value, data, schema)
    if (key := _find_wrapped_key(file_name, value, schema)) is not None:
        return _parse_value(file_name, value[key], schema)
    has_field_keys = len(value) <= MAX_COLUMNS and _has_field_name(value, schema)
    if all(isinstance(child, dict) for child in value.values()):
        first = next(iter(value.values()))
        if has_field_keys or (
            len(value) < len(first)
            and not _has_field_name(first, schema)
            and len(value) <= 20
            and all(child.keys() == first.keys() for child in value.values())
        ):
            keys = list(dict.fromkeys(key for child in value.values() for key in child))
            _check_cell_count(file_name, len(keys), len(value))
            keys = [key for key, _ in first.get_pairs()] if first.repeated_pairs else keys
            columns: list[Sequence[Any]] = [[child.get(key) for key in keys] for child in value.values()]
            return _add_index(keys, (list(value), columns), schema)
    elif has_field_keys:
        is_column_lists = all(isinstance(child, list) for child in value.values())
        return (list(value), list(value.values())) if is_column_lists else None
    keys, children = map(list, zip(*value.get_pairs(), strict=True))
    is_records = all(isinstance(child, dict) for child in children)
    return _add_index(keys, _parse_rows(file_name, children) if is_records else (["0"], [children]), schema)


def _find_wrapped_key(file_name: str, value: dict[str, Any], schema: TableSchema) -> str | None:
    """Return the key of the table in `value`, if that only wraps one, as in {"model": "a", "predictions": [...]}."""
    if len(value) > _MAX_WRAPPER_KEYS or any(map(is_id_name, value)):
        return None
    # A key with a digit may be an id, whose value is an item's list of spans or scores.
    tables = {
        key: child
        for key, child in value.items()
        if child and isinstance(child, list | dict) and not any(map(str.isdigit, key))
    }
    keys = [key for key in tables if not _WRAPPER_WORDS.isdisjoint(split_name(key))]
    records = [key for key, child in tables.items() if isinstance(child, list) and _is_records(child, schema)]
    if len(records) > 1:
        raise InputError(f"{quote_value(file_name)} has several tables: {format_examples(records)}. Keep one.")
    if len(records) == 1:
        return records[0]
    # {"label": {...}, "score": {...}} is a table by column, and not a wrapper.
    lengths = [len(child) for child in value.values() if isinstance(child, list | dict)]
    return keys[0] if len(keys) == 1 and lengths.count(len(tables[keys[0]])) == 1 else None


def _is_records(values: list[Any], schema: TableSchema) -> bool:
    return isinstance(values[0], dict) and _has_field_name(values[0], schema)


def _has_field_name(names: Iterable[str], schema: TableSchema) -> bool:
    """Return whether one of `names` is a column's name. A name with a digit may be an id, such as `text_17`."""
    names = [name for name in islice(names, MAX_COLUMNS) if not name.isdigit()]
    words = (name for name in names if not any(map(str.isdigit, name)))
    return any(column.find_indices(names) for column in schema.columns if not column.fallback_pattern) or any(
        is_id_name(name) or not _FIELD_WORDS.isdisjoint(split_name(name)) for name in words
    )


def _parse_rows(file_name: str, rows: list[Any]) -> _Layout:
    """Return the layout of `rows`, which are objects, arrays of one length, or single values."""
    if all(isinstance(row, dict) for row in rows):
        header = list(dict.fromkeys(key for row in rows for key in row))
        _check_cell_count(file_name, len(rows), len(header))
        return header, [[row.get(name) for row in rows] for name in header]
    is_matrix = all(isinstance(row, list) and len(row) == len(rows[0]) > 1 for row in rows)
    if is_matrix and not isinstance(rows[0][0], list | dict):
        _check_cell_count(file_name, len(rows), len(rows[0]))
        return None, list(zip(*rows, strict=True))
    return ["0"], [rows]


def _parse_split_orient(file_name: str, value: dict[str, Any], data: list[Any], schema: TableSchema) -> _Layout:
    names, index = value.get("columns"), value.get("index")
    layout: _Layout = [format_value(value.get("name")) or "0"], [data]
    if isinstance(names, list):
        if not all(isinstance(row, list) and len(row) == len(names) for row in data):
            raise InputError(f"{quote_value(file_name)} must have one value for each of its 'columns' in every row.")
        layout = list(map(format_value, names)), list(zip(*data, strict=True))
    return _add_index(index, layout, schema) if isinstance(index, list) else layout


def _add_index(keys: list[Any], layout: _Layout, schema: TableSchema) -> _Layout:
    """Return `layout` with `keys` as its first column: the ids, unless it has ids or they number the rows."""
    header, columns = layout[0] or [], layout[1]
    id_column = next((column for column in schema.columns if column.key == "id"), None)
    has_ids = bool(id_column and id_column.find_indices(header)) or any(
        is_id_name(name) and len(set(map(format_value, cells))) == len(cells)
        for name, cells in zip(header, columns, strict=True)
    )
    if has_ids or "id" in header or is_numbering(keys):
        return layout if INDEX_NAME in header else ([INDEX_NAME, *header], [keys, *columns])
    return None if header == ["0"] else ["id", *header], [keys, *columns]


def _check_cell_count(file_name: str, row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_LINES:
        raise InputError(
            f"{quote_value(file_name)} has more than {MAX_COLUMNS:,} columns or {MAX_LINES:,} cells. "
            "Remove the unused columns."
        )
