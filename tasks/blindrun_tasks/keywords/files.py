"""Reading a list of keywords from lines, delimited values, a table's column, or JSON."""

import csv
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import HeaderError, InputError
from blindrun_tasks.formats.archives import is_workbook
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.formats.tables.raw_reader import read_raw_table
from blindrun_tasks.formats.tables.text import open_text
from blindrun_tasks.keywords.matching import deduplicate_keywords

KEYWORDS_FILE = "keywords.json"  # in a bias task's train/
MAX_FILE_BYTES = 4 << 20
MAX_KEYWORD_CHARACTERS = 100
_KEYWORD_COLUMN = Column("keyword", ("keyword", "keywords", "lemma"))
# These could be keywords themselves, so they count as a header only in the first row or in a table.
_AMBIGUOUS_KEYWORD_COLUMN = Column("keyword", ("word", "words", "term", "terms", "phrase", "phrases"))
_METADATA_COLUMN = Column("other", ("id", "rank", "score", "count", "weight", "frequency", "label", "category", "note"))
_COMMENT = re.compile(r"#+(\s.*)?|//.*|```.*|sep=.|[-=*_]{3,}|[^,;\t]*:")
_DECORATION = re.compile(r"^(?:[-*•–]|\d{1,3}[.)]|(?i:keywords?):)\s+|\s#\s.*")
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?%?")
_QUOTES = ('""', "''", "“”", "‘’", "„“", "«»")


def read_keywords(path: Path) -> list[str]:
    """Return the distinct keywords in `path`, in lower case."""
    name = quote_value(path.name)
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is not a file of at most {MAX_FILE_BYTES >> 20} MB. List the keywords, one per line.")
    keywords = deduplicate_keywords(map(_unquote, _read_values(path)))
    if not keywords:
        raise InputError(f"{name} has no keywords. List them, one per line.")
    if invalid_keywords := [
        keyword for keyword in keywords if len(keyword) > MAX_KEYWORD_CHARACTERS or "\0" in keyword
    ]:
        raise InputError(f"{name} has invalid keywords ({format_examples(invalid_keywords)}). List them, one per line.")
    return keywords


def _read_values(path: Path) -> list[str]:
    if not is_workbook(path):
        with open_text(path) as file:
            text = file.read().strip()
        with suppress(ValueError, RecursionError):
            if isinstance(values := json.loads(text), list) and all(isinstance(value, str) for value in values):
                return values
            if (keys := _get_keyword_keys(values)) is not None:
                return keys
        if not re.match(r"\[?\s*\{", text):
            return _parse_keyword_text(path.name, text)
    column = Column("keyword", _KEYWORD_COLUMN.names + _AMBIGUOUS_KEYWORD_COLUMN.names)
    try:
        return read_table(path, TableSchema([column], header_may_be_value=True)).columns["keyword"]
    except HeaderError:
        raw = read_raw_table(path, TableSchema([]))
        return _select_text_column(path.name, raw.columns, may_have_header=raw.header is None)


def _get_keyword_keys(value: object) -> list[str] | None:
    """Return the keywords of a JSON object: its keys, or its only list of words. Return None for a table."""
    if not isinstance(value, dict):
        return None
    word_lists = [words for words in value.values() if isinstance(words, list) and words and all(map(_is_word, words))]
    names = list(value)
    if indices := _KEYWORD_COLUMN.find_indices(names) or (
        len(names) <= 3 and _AMBIGUOUS_KEYWORD_COLUMN.find_indices(names)
    ):
        return words if (words := value[names[indices[0]]]) in word_lists else None
    if word_lists:
        raise InputError(
            f"The keywords could be the object's keys ({format_examples(names)}) or the words in its lists "
            f"({format_examples(word_lists[0])}). List them, one per line."
        )
    is_table = "data" in value and not value.keys().isdisjoint({"columns", "schema"})
    has_word_column = any(
        isinstance(child, dict) and all(map(str.isdigit, child)) and any(map(_is_word, child.values()))
        for child in value.values()
    )
    return None if is_table or has_word_column or not any(map(_is_word, names)) else names


def _is_word(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and not _NUMBER.fullmatch(value.strip())


def _select_text_column(file_name: str, columns: Sequence[Sequence[str]], *, may_have_header: bool) -> list[str]:
    """Return the only one of `columns` that is not numeric, without its header if a numeric column has one."""
    start = int(may_have_header and len(columns[0]) > 1)
    text_columns = [column for column in columns if any(map(_is_word, column[start:]))]
    if len(text_columns) != 1:
        raise InputError(
            f"{quote_value(file_name)} looks like a table, and it is unclear which column has the keywords. "
            "Name that column 'keyword', or list them one per line."
        )
    has_header = start and any(
        _is_word(column[0]) or not column[0] for column in columns if column is not text_columns[0]
    )
    return list(text_columns[0][bool(has_header) :])


def _parse_keyword_text(file_name: str, text: str) -> list[str]:
    """Return the keywords in `text`, a hand-typed list or a delimited table, without comments and list markers."""
    stripped = (line.strip(" \xa0") for line in text.removeprefix("[").removesuffix("]").splitlines())
    lines = [_DECORATION.sub("", line) for line in stripped if not _COMMENT.fullmatch(line)]
    separator = max("\t;,|", key=lambda candidate: sum(candidate in line for line in lines))
    cells = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines)
    rows = [row for row in cells if any(map(str.strip, row))]
    if len(rows) == 1 and _is_bare_header(rows[0]):
        return []
    for index, row in enumerate(rows[:5]):
        following_rows = rows[index + 1 :]
        is_table = bool(following_rows) and {len(other_row) for other_row in following_rows} == {len(row)}
        column_indices = _KEYWORD_COLUMN.find_indices(row)
        if not column_indices and is_table and (index == 0 or len(row) > 1):
            column_indices = _AMBIGUOUS_KEYWORD_COLUMN.find_indices(row)
        if column_indices and len(row) == 1:
            rows = following_rows
            break
        if column_indices and following_rows:
            return [
                other_row[column_indices[0]]
                for other_row in following_rows
                if len(other_row) > column_indices[0] and other_row != row
            ]
    columns = [column for column in zip(*rows, strict=False) if any(map(str.strip, column))]
    if len(rows) > 1 and len(columns) > 1 and len({len(row) for row in rows}) == 1:
        return _select_text_column(file_name, columns, may_have_header=True)
    return [cell for row in rows for cell in row]


def _is_bare_header(row: list[str]) -> bool:
    """Return whether `row` is the header of an empty table, and not keywords that include "keyword" or "word"."""
    keyword_indices = _KEYWORD_COLUMN.find_indices(row) or _AMBIGUOUS_KEYWORD_COLUMN.find_indices(row)
    return (
        len(row) > 1
        and bool(keyword_indices)
        and bool(_KEYWORD_COLUMN.find_indices(row[:1]) or _METADATA_COLUMN.find_indices(row))
    )


def _unquote(value: str) -> str:
    value = value.strip()
    return value[1:-1] if len(value) > 1 and value[0] + value[-1] in _QUOTES else value
