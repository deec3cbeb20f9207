"""Parsing a cell that holds a list or an object: JSON, or the `repr` of a Python, numpy or torch value.

`ast.literal_eval` rejects numpy's forms, and its memory use on an untrusted cell is not bounded.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from blindrun_tasks.core.normalisation import parse_number
from blindrun_tasks.errors import CellError

MAX_LITERAL_CHARACTERS = 2_000_000
_MAX_DEPTH = 10
_CONSTRUCTOR = r"(?:(?:np|numpy)\.\w++|array|tensor|list|set|frozenset|c)\("
_START = re.compile(rf"\s*+(?:[\[({{]|{_CONSTRUCTOR})")
_TOKEN = re.compile(
    rf"""\s*+(?:
        (?P<string>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")
      | (?P<keyword>(?:dtype|device|shape|grad_fn)=(?:\([^()]*+\)|[^,()]*+))
      | (?P<constructor>{_CONSTRUCTOR})
      | (?P<atom>[^\[\](){{}},:'"]++)
      | (?P<symbol>\S)
    )""",
    re.VERBOSE | re.DOTALL,
)
_CLOSING_BRACKETS = {"[": "]", "(": ")", "{": "}"}
_SYNTAX_ERROR = ("a malformed list or object", "Write it as JSON.")


def is_literal(cell: str) -> bool:
    """Return whether `cell` starts like a list, a tuple, a set, an object or a call such as `array(`."""
    return _START.match(cell) is not None


def parse_literal(cell: str) -> Any:
    """Return the value in `cell`, with tuples, sets and arrays as lists. Raise CellError if it is malformed.

    Outside JSON, an unquoted scalar is returned as a string, except that `None` is None.
    """
    if len(cell) > MAX_LITERAL_CHARACTERS:
        raise CellError(f"a value of over {MAX_LITERAL_CHARACTERS:,} characters", "Shorten it.", cell)
    try:
        return from_json(cell)
    except ValueError, TypeError:
        pass
    try:
        values = _parse_elements(_TOKEN.finditer(cell.strip()), None, 0)
    except CellError as error:
        raise CellError(error.problem, error.hint, cell) from None
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def _parse_elements(tokens: Iterator[re.Match[str]], closing: str | None, depth: int) -> list[Any] | dict[str, Any]:
    """Consume `tokens` up to the bracket `closing`, or to their end if it is None, and return the elements."""
    if depth > _MAX_DEPTH:
        raise CellError(f"a value nested over {_MAX_DEPTH} levels deep", "Write a flat list.")
    values: list[Any] = []
    colon_indices: list[int] = []
    for token in tokens:
        group = token.lastgroup or ""
        text = token[group]
        if group == "string":
            values.append(_unescape_string(text[1:-1]))
        elif group == "atom":
            values += _split_atom(text.rstrip())
        elif group == "constructor":
            arguments = _parse_elements(tokens, ")", depth + 1)
            values.append(arguments[0] if isinstance(arguments, list) and len(arguments) == 1 else arguments)
        elif text in _CLOSING_BRACKETS:
            values.append(_parse_elements(tokens, _CLOSING_BRACKETS[text], depth + 1))
        elif text == ":" and closing == "}":
            colon_indices.append(len(values))
        elif text == closing:
            return _build_object(values, colon_indices) if colon_indices else values
        elif group != "keyword" and text != ",":
            raise CellError(*_SYNTAX_ERROR)
    if closing is not None:
        raise CellError(*_SYNTAX_ERROR)
    return values


def _build_object(values: list[Any], colon_indices: list[int]) -> dict[str, Any]:
    keys = values[::2]
    if len(values) % 2 or colon_indices != list(range(1, len(values), 2)) or set(map(type, keys)) != {str}:
        raise CellError(*_SYNTAX_ERROR)
    return dict(zip(keys, values[1::2], strict=True))


def _split_atom(text: str) -> list[str | None]:
    """Return the unquoted `text` as one element, or as several if it is numpy's space-separated scalars."""
    words = text.split()
    if "..." in words:
        raise CellError("a list that was abbreviated with '...'", "Convert arrays with `.tolist()` before writing.")
    if len(words) > 1 and all(word in ("True", "False", "nan") or not math.isnan(parse_number(word)) for word in words):
        return list(words)
    return [None if text in ("None", "null") else text]


def _unescape_string(text: str) -> str:
    if "\\" not in text:
        return text
    return re.sub(r"\\(?:x([\da-f]{2})|u([\da-f]{4})|(.))", _unescape_match, text, flags=re.DOTALL)


def _unescape_match(match: re.Match[str]) -> str:
    if code := match[1] or match[2]:
        return chr(int(code, 16))
    return {"n": "\n", "r": "\r", "t": "\t"}.get(match[3], match[3])
