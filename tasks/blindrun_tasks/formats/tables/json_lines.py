"""Reading JSON Lines, or one JSON array of objects."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TextIO

from pydantic_core import from_json

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError, NestedCellError
from blindrun_tasks.formats.archives import read_first_bytes
from blindrun_tasks.formats.tables.model import EXTRA_PREFIX, Table, TableSchema, format_cell
from blindrun_tasks.formats.tables.text import MAX_LINE_CHARACTERS, open_table_text

MAX_JSON_BRACKETS = 3_000_000  # each costs up to 200 bytes once parsed
MAX_JSON_NESTING = 200  # pydantic's parser stops there
_TOO_DEEP_MESSAGE = f"it is nested too deeply, over {MAX_JSON_NESTING} levels"
_FIRST_CHUNK_CHARACTERS = 1 << 18  # the first chunk must have every required field
_CHUNK_CHARACTERS = 1 << 15  # small enough to stay in the processor's cache

Chunk = tuple[Sequence[int], list[dict[str, Any]]]


def read_json_lines(file_name: str, file: TextIO, schema: TableSchema) -> Table:
    is_array = file.read(4096).lstrip().startswith("[")
    file.seek(0)
    table_rows: list[int] = []
    table = Table(file_name, {}, table_rows)
    float_keys = {column.key for column in schema.columns if column.keeps_floats}
    list_keys = {column.key for column in schema.columns if column.allows_lists}
    header: list[str] = []
    for line_numbers, objects in [_read_array(file_name, file)] if is_array else iter_json_chunks(file_name, file):
        if not objects:
            continue
        first_index = len(table.rows)
        schema.check_row_count(file_name, first_index + len(objects))
        if len(fields := set(header).union(*objects)) > len(header) or not header:
            header = sorted(fields)
            column_indices = schema.locate_columns(file_name, header)
            table.header_names = {key: header[index] for key, index in column_indices.items()}
        table_rows += line_numbers
        for key, index in column_indices.items():
            if key not in table.columns:
                table.columns[key] = [""] * first_index
            if key.startswith(EXTRA_PREFIX):
                table.columns[key] += _read_extra_cells(header[index], objects)
                continue
            rows = _serialise_lists(objects, header[index]) if key in list_keys else objects
            table.columns[key] += _read_cells(table, first_index, header[index], rows, keeps_floats=key in float_keys)
        for column in table.columns.values():
            column += [""] * (len(table.rows) - len(column))
    return table


def iter_input_chunks(path: Path) -> Iterator[Chunk]:
    """Yield chunks as `iter_json_chunks` does, from an input file at `path`.

    Submissions read it with a plain JSON parser, so it must be UTF-8 without a byte order mark.
    """
    if read_first_bytes(path).startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{path.name} has a byte order mark, which breaks JSON parsers. Save it as plain UTF-8.")
    with open_table_text(path, "utf-8") as file:
        yield from iter_json_chunks(path.name, file)


def iter_json_chunks(file_name: str, file: TextIO) -> Iterator[Chunk]:
    """Yield the line numbers and parsed objects of `file`, in chunks of bounded size."""
    first_line_number = 1
    while lines := file.readlines(_CHUNK_CHARACTERS if first_line_number > 1 else _FIRST_CHUNK_CHARACTERS):
        line_numbers: Sequence[int] = range(first_line_number, first_line_number + len(lines))
        first_line_number += len(lines)
        try:
            objects = from_json(check_json_size(file_name, "[" + ",".join(lines) + "]"), cache_strings="keys")
        except ValueError, TypeError:
            objects = []
        if len(objects) != len(lines) or set(map(type, objects)) != {dict}:
            non_blank_lines = {
                line_number: line for line_number, line in zip(line_numbers, lines, strict=True) if line.strip()
            }
            line_numbers, objects = (
                list(non_blank_lines),
                [_parse_json(file_name, line, line_number, dict) for line_number, line in non_blank_lines.items()],
            )
        yield line_numbers, objects


def _read_array(file_name: str, file: TextIO) -> Chunk:
    objects = _parse_json(file_name, check_json_size(file_name, file.read(MAX_LINE_CHARACTERS + 1)), 1, list)
    if not all(isinstance(value, dict) for value in objects):
        raise InputError(f"{quote_value(file_name)} must hold one JSON object, with named fields, for each row.")
    return range(1, len(objects) + 1), objects


def check_json_size(file_name: str, text: str) -> str:
    """Return `text`. Raise InputError if it is too long, or has too many lists and objects, to parse."""
    if len(text) > MAX_LINE_CHARACTERS or (
        len(text) > MAX_JSON_BRACKETS and text.count("[") + text.count("{") > MAX_JSON_BRACKETS
    ):
        raise InputError(
            f"{quote_value(file_name)} has a JSON value of over {MAX_LINE_CHARACTERS >> 20} MB, or of over "
            f"{MAX_JSON_BRACKETS:,} lists and objects. Write one row per line."
        )
    return text


def _parse_json(file_name: str, text: str, line_number: int, expected_type: type) -> Any:
    try:
        value = json.loads(text.lstrip("\ufeff").rstrip(), strict=False)
    except json.JSONDecodeError as error:
        line_number, cause = line_number + error.lineno - 1, error.msg
    except RecursionError:
        cause = _TOO_DEEP_MESSAGE
    except ValueError:
        cause = "a number is too long"
    else:
        if isinstance(value, expected_type) and not is_too_deep(value):
            return value
        cause = _TOO_DEEP_MESSAGE if isinstance(value, expected_type) else "it is not an object"
    raise InputError(
        f"Line {line_number} of {quote_value(file_name)} is not valid JSON Lines: {cause}. "
        "Write one JSON object per line."
    )


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_NESTING):
        children = chain.from_iterable(node.values() if type(node) is dict else node for node in level)
        if not (level := [node for node in children if type(node) in (list, dict)]):
            return False
    return True


def _serialise_lists(objects: list[dict[str, Any]], field: str) -> list[dict[str, Any]]:
    return [
        {field: json.dumps(record[field])} if isinstance(record.get(field), list | dict) else record
        for record in objects
    ]


def _read_extra_cells(field: str, objects: list[dict[str, Any]]) -> list[Any]:
    """Return the values of `field`, with floats as they are and a placeholder for each list or object."""
    values: list[Any] = list(map(dict.get, objects, repeat(field), repeat("")))
    if set(map(type, values)) <= {float, str}:
        return values
    return ["[…]" if isinstance(value, list | dict) else format_cell(value) for value in values]


def _read_cells(
    table: Table, first_index: int, field: str, objects: list[dict[str, Any]], *, keeps_floats: bool
) -> list[Any]:
    """Return the values of `field` as text. `first_index` is the index in `table` of the first of `objects`."""
    values: list[Any] = list(map(dict.get, objects, repeat(field), repeat("")))
    types = set(map(type, values))
    if types == {str} or (keeps_floats and types <= {float, str}):
        return values
    if types == {int}:
        return list(map(str, values))
    if types & {list, dict}:
        nested = (index for index, value in enumerate(values, first_index) if isinstance(value, list | dict))
        table.reject_rows(
            nested, f"a list or an object as {quote_value(field)}", "Provide a single value.", NestedCellError
        )
    return list(map(format_cell, values))
