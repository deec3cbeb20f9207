"""Formatting and escaping of user-supplied values for messages and spreadsheets."""

import unicodedata
from collections.abc import Collection
from itertools import islice

_MAX_QUOTED_LENGTH = 40
# Part of ordinary writing in Persian, Hebrew, French, Indic scripts and emoji, although `isprintable` rejects them.
_ORTHOGRAPHIC_CHARACTERS = frozenset("\u200c\u200d\u200e\u200f\xa0\u202f\u3000")


def quote_value(value: object) -> str:
    """Return the `repr` of `value`, truncated if it is a long string."""
    if isinstance(value, str) and len(value) > _MAX_QUOTED_LENGTH:
        value = value[:_MAX_QUOTED_LENGTH] + "…"
    return repr(value)


def format_examples(values: Collection[object], max_count: int = 5) -> str:
    """Return the first `max_count` of `values`, quoted and comma-separated, with an ellipsis if there are more."""
    return ", ".join(map(quote_value, islice(values, max_count))) + (", …" if len(values) > max_count else "")


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralised unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def escape_unprintable(text: str) -> str:
    """Return `text` with each non-printable character replaced by its escape sequence."""
    return "".join(
        character if character.isprintable() or character in _ORTHOGRAPHIC_CHARACTERS else repr(character)[1:-1]
        for character in text
    )


def escape_formula(cell: object) -> object:
    """Prevent formula injection: prefix `cell` with an apostrophe if it begins like a formula.

    A spreadsheet program evaluates such a cell even if it is quoted, or starts with spaces or control characters.
    """
    if not isinstance(cell, str):
        return cell
    characters = unicodedata.normalize("NFKC", cell)
    first = next((character for character in characters if unicodedata.category(character)[0] not in "CMZ"), "")
    return f"'{cell}" if first in ("=", "+", "-", "@") else cell
