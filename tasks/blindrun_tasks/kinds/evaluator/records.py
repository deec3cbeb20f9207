"""Splitting an evaluator's files into records that each belong to one item. The files may be untrusted.

A table's records keep their bytes and their order, so that the evaluator parses a subset as it parses the whole file.
"""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import list_visible_files
from blindrun_tasks.spec.evaluator import ItemFilesSpec

MAX_LINES = 5_000_000
_BYTE_ORDER_MARK = "\ufeff"
_INTEGER = re.compile(r"\+?([0-9]++)(?:\.0*+)?")


class Record(NamedTuple):
    text: str
    item_id: str | None = None  # None for a header or a blank line, which every subset has
    group: str = ""


@dataclass(frozen=True)
class ItemFile:
    name: str  # the relative path
    records: list[Record]  # with `by: file`, one without text
    is_json_document: bool = False  # the first and last records are brackets, and each other starts with a comma


def read_item_files(directory: Path, spec: ItemFilesSpec, group: str | None = None) -> list[ItemFile]:
    """Return the files in `directory` that `spec` matches. Raise InputError if there is none or one is malformed."""
    pattern = re.compile("(?:.*/)?" + "([^/]*)".join(map(re.escape, spec.files.split("*"))), re.DOTALL)
    names = [path.relative_to(directory).as_posix() for path in list_visible_files(directory)]
    files = []
    for match in filter(None, map(pattern.fullmatch, names)):
        name = match.string
        try:
            if "\n" in name:
                raise InputError("Its name has a line break.")
            if spec.by == "file":
                files.append(ItemFile(name, [Record("", _get_file_id(match, spec))]))
            else:
                files.append(_read_item_file(directory, name, spec, group))
        except InputError as error:
            raise InputError(f"{quote_value(name)} cannot be split into items. {error}") from None
    if not files:
        raise InputError(f"Expected a file named {quote_value(spec.files)}; got {format_examples(names) or 'none'}.")
    return files


def _get_file_id(match: re.Match[str], spec: ItemFilesSpec) -> str:
    """Return the part of a file's name that the last `*` of `spec.files` matched, without the extension."""
    if "*" not in spec.files or spec.files.endswith("*"):
        return PurePosixPath((match.groups() or (match.string,))[-1]).stem
    return match.groups()[-1]


def normalise_item_id(item_id: str) -> str:
    """Return a key that is equal for the spellings of `item_id` that an evaluator may equate, such as 7, 07 and 7.0."""
    return match[1].lstrip("0") if (match := _INTEGER.fullmatch(item_id)) else item_id.casefold()


def _read_item_file(directory: Path, name: str, spec: ItemFilesSpec, group: str | None) -> ItemFile:
    content = (directory / name).read_bytes()
    if b"\0" in content[:4096] or (b"\n" not in content and b"\r" in content.rstrip()):
        raise InputError("Expected uncompressed UTF-8 text with LF or CRLF line ends.")
    if content.count(b"\n") > MAX_LINES:
        raise InputError(f"It has more than {MAX_LINES:,} lines.")
    text = content.decode(errors="surrogateescape")
    id_column = spec.column if spec.by == "column" else None
    suffix = PurePosixPath(name).suffix.lower()
    is_json = suffix in (".json", ".jsonl", ".ndjson") or text.lstrip(f"{_BYTE_ORDER_MARK} \t\r\n").startswith('{"')
    lines = re.findall(r"[^\n]*+\n|[^\n]++", text)
    if is_json and (id_column or group or suffix == ".json"):
        if records := _split_json_document(text, id_column, group, is_json_file=suffix == ".json"):
            return ItemFile(name, records, is_json_document=True)
        return ItemFile(name, [_parse_json_line(line, id_column, group) for line in lines])
    if id_column or group:
        return ItemFile(name, list(_split_table(lines, suffix, spec, id_column, group)))
    # A blank line can be an item, such as an empty translation, unless only blank lines follow it.
    item_range = range(spec.header, len(text.rstrip().split("\n")) if text.strip() else 0)
    return ItemFile(name, [Record(line, "" if index in item_range else None) for index, line in enumerate(lines)])


def _load_json(text: str) -> Any:
    try:
        return json.loads(text.lstrip(_BYTE_ORDER_MARK))
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not valid JSON: {error}.") from None


def _parse_json_line(line: str, id_column: str | None, group: str | None) -> Record:
    return _create_json_record(line, _load_json(line), id_column, group) if line.strip() else Record(line)


def _create_json_record(text: str, value: Any, id_column: str | None, group: str | None) -> Record:
    def get_field(key: str | None) -> str:
        if key is None:
            return ""
        if isinstance(value, dict) and key in value:
            return "" if value[key] is None else str(value[key]).strip()
        if isinstance(value, list) and key.isdecimal() and 0 < int(key) <= len(value):
            return str(value[int(key) - 1]).strip()
        raise InputError(f"A record has no {quote_value(key)}.")

    return Record(text, get_field(id_column), get_field(group))


def _split_json_document(text: str, id_column: str | None, group: str | None, *, is_json_file: bool) -> list[Record]:
    """Return the records of a JSON array, or of an object whose keys are the ids. JSON Lines has none."""
    try:
        document = _load_json(text)
    except InputError:
        return []
    if isinstance(document, list) and (is_json_file or all(isinstance(value, dict) for value in document)):
        members = [(json.dumps(value), None, value) for value in document]
    elif isinstance(document, dict) and id_column not in document:
        members = [(f"{json.dumps(key)}: {json.dumps(value)}", key, value) for key, value in document.items()]
    else:
        return []
    records = [
        _create_json_record(f",{member}\n", value, id_column, group)
        if key is None
        else _create_json_record(f",{member}\n", value, None, group)._replace(item_id=key.strip())
        for member, key, value in members
    ]
    opening, closing = "[]" if isinstance(document, list) else "{}"
    return [Record(f"{opening}\n"), *records, Record(f"{closing}\n")]


def _split_table(
    lines: list[str], suffix: str, spec: ItemFilesSpec, id_column: str | None, group: str | None
) -> Iterator[Record]:
    columns = [column for column in (id_column, group) if column]
    awaits_header = spec.header or not all(column.isdecimal() for column in columns)
    indices = {column: int(column) - 1 for column in columns if column.isdecimal()}
    for row_number, (text, cells) in enumerate(_split_rows(lines, suffix, spec.delimiter), 1):
        if not any(cell.strip() for cell in cells):
            yield Record(text)
        elif awaits_header:
            awaits_header = False
            indices = {column: _find_column(cells, column) for column in columns if column not in indices} | indices
            yield Record(text)
        elif missing := [column for column in columns if not 0 <= indices[column] < len(cells)]:
            raise InputError(f"Row {row_number:,} has no column {quote_value(missing[0])}.")
        else:
            item_id, group_name = (cells[indices[column]].strip() if column else "" for column in (id_column, group))
            yield Record(text, item_id, group_name)


def _find_column(header: Sequence[str], column: str) -> int:
    for normalise in (str.strip, lambda name: name.strip().casefold()):
        if normalise(column) in (names := list(map(normalise, header))):
            return names.index(normalise(column))
    raise InputError(f"It has no column {quote_value(column)}. Its header has {format_examples(header)}.")


def _split_rows(lines: list[str], suffix: str, delimiter: str) -> list[tuple[str, list[str]]]:
    """Return the text and the cells of each row of `lines`. An empty `delimiter` is detected from the first row."""
    content_lines = [line.lstrip(_BYTE_ORDER_MARK) for line in lines]
    first_line = next(filter(str.strip, content_lines), "")
    candidates = ",;\t" if suffix == ".csv" else "\t,;"
    delimiter = delimiter or next((candidate for candidate in candidates if candidate in first_line), " ")
    # Tab-separated text often has quotes that are not markup. They are markup only if a row spans several lines.
    has_literal_quotes = delimiter == "\t" and len({line.count("\t") for line in lines if line.strip()}) == 1
    if len(delimiter) == 1 and delimiter != " " and not has_literal_quotes:
        try:
            return list(_iter_quoted_rows(lines, content_lines, delimiter))
        except csv.Error as error:
            if delimiter != "\t":
                raise InputError(f"Its quoting is invalid: {error}.") from None
    split_cells = partial(str.split, sep=None if delimiter == " " else delimiter)
    return [
        (line, [cell.strip().strip('"') for cell in split_cells(content)])
        for line, content in zip(lines, content_lines, strict=True)
    ]


def _iter_quoted_rows(lines: list[str], content_lines: list[str], delimiter: str) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), min(sum(map(len, lines)), 2**31 - 1)))
    reader, start = csv.reader(content_lines, delimiter=delimiter, strict=delimiter == "\t"), 0
    for cells in reader:
        yield "".join(lines[start : reader.line_num]), cells
        start = reader.line_num
