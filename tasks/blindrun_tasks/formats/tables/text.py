"""Opening text files, with encoding detection and size limits."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import read_first_bytes
from blindrun_tasks.formats.tables.model import MAX_LINES, MAX_TABLE_BYTES

MAX_LINE_CHARACTERS = 64 << 20
_LEGACY_ENCODINGS = {
    "cp1252": "Excel on Windows",
    "mac_roman": "Excel on a Mac",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1256": "Arabic",
    "gb18030": "Chinese",
    "cp932": "Japanese",
}
_ERROR_MARK = "\udfff"  # no decoder returns a lone surrogate

codecs.register_error("blindrun-mark", lambda error: (_ERROR_MARK, getattr(error, "end", 0)))


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, errors: str = "strict", *, has_encoding_option: bool = False
) -> Iterator[TextIO]:
    """Open `path` as text, detecting UTF-8, UTF-16 or UTF-32. A legacy encoding must be named in `encoding`.

    With `has_encoding_option`, the error for an undecodable file suggests values for that option.
    """
    detected_encoding = json.detect_encoding(read_first_bytes(path))
    if encoding and _is_unambiguous_unicode(
        path, detected_encoding
    ):  # `encoding` is set once for all of a corpus's files.
        encoding = None
    try:
        with path.open(encoding=encoding or detected_encoding, errors=errors) as file:
            yield file
    except UnicodeError as error:
        problem = f"{quote_value(path.name)} is not {encoding or 'UTF-8'} text"
        if line_number := _find_undecodable_line(path, encoding or detected_encoding):
            problem += f": the first invalid byte is in line {line_number}"
        if not has_encoding_option:
            raise InputError(f"{problem}. Save it as UTF-8.") from None
        candidates = ", ".join(_list_possible_encodings(getattr(error, "object", b"")))
        raise InputError(
            t"{problem}. Save it as UTF-8 (in Excel, 'CSV UTF-8'). For a task's own data, you can set "
            t"{OptionRef('encoding')} instead, and check the texts that it gives: try {candidates}."
        ) from None


def _find_undecodable_line(path: Path, encoding: str) -> int | None:
    """Return the number of the first line of `path` that is invalid in `encoding`."""
    line_number = 1
    with suppress(UnicodeError), path.open(encoding=encoding, errors="blindrun-mark") as file:
        for block in iter(partial(file.read, 1 << 16), ""):
            valid_text, mark, _ = block.partition(_ERROR_MARK)
            line_number += valid_text.count("\n")
            if mark:
                return line_number
    return None


def _list_possible_encodings(content: bytes) -> Iterator[str]:
    """Yield a description of each common legacy encoding in which `content` is valid."""
    for encoding, description in _LEGACY_ENCODINGS.items():
        with suppress(UnicodeError):
            codecs.getincrementaldecoder(encoding)().decode(content)
            yield f"{encoding} ({description})"


def _is_unambiguous_unicode(path: Path, detected_encoding: str) -> bool:
    """Return whether `path` decodes as `detected_encoding`, and is more than plain ASCII."""
    is_unicode = detected_encoding != "utf-8"
    try:
        with path.open(encoding=detected_encoding) as file:
            for block in iter(partial(file.read, 1 << 16), ""):
                is_unicode = is_unicode or not block.isascii()
    except UnicodeError:
        return False
    return is_unicode


@contextmanager
def open_table_text(
    path: Path, encoding: str | None = None, errors: str = "strict", *, has_encoding_option: bool = False
) -> Iterator[TextIO]:
    """Open `path` as `open_text` does, within the limits for tables.

    A large file is scanned first, so that one over a limit is rejected before it is loaded into memory.
    """
    name, size = quote_value(path.name), path.stat().st_size
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{name} is larger than {MAX_TABLE_BYTES >> 30} GB, the maximum for a table.")
    with open_text(path, encoding, errors, has_encoding_option=has_encoding_option) as file:
        line_count = line_length = 0
        for block in iter(partial(file.read, 1 << 16), "") if size > MAX_LINES else ():
            newline_count = block.count("\n")
            line_count, line_length = (
                line_count + newline_count,
                line_length + (block.find("\n") if newline_count else len(block)),
            )
            if line_count > MAX_LINES:
                raise InputError(f"{name} has more than {MAX_LINES:,} lines, the maximum for a table.")
            if line_length > MAX_LINE_CHARACTERS:
                raise InputError(f"{name} has a line of over {MAX_LINE_CHARACTERS >> 20} MB. Write one row per line.")
            line_length = len(block) - 1 - block.rfind("\n") if newline_count else line_length
        file.seek(0)
        yield file
