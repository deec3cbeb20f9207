"""Extracting texts from a file of unknown format, which only the task's evaluator parses."""

import csv
import html
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

_XML_TEXT = re.compile(r"<!\[CDATA\[((?:[^\]]++|\](?!\]>))*+)|>([^<]++)")
_BLANK_LINE = re.compile(r"\n\s*\n")
_SAMPLE_ROW_COUNT = 200
_MIN_REGULAR_FRACTION = 0.9


def extract_texts(content: str) -> list[str]:
    """Return the strings of JSON or JSON Lines, the text nodes of XML, the cells of a table, or else the lines."""
    content = content.strip()
    if content.startswith(("{", "[")) and (strings := _extract_json_strings(content)):
        return strings
    if content.startswith("<") and "</" in content:
        return [data or html.unescape(text) for data, text in _XML_TEXT.findall(content)]
    return extract_token_sentences(content) or _extract_cells(content) or content.split("\n")


def extract_token_sentences(content: str) -> list[str]:
    """Return the sentences of a CoNLL file, which has a token on each line. Any other `content` gives none."""
    start = content[:20_000].split("\n")[:-1]
    widths = Counter(len(line.split()) for line in start if not line.startswith("# "))
    blank_count = widths.pop(0, 0)
    if not 0 < 2 * blank_count < widths.total() or max(widths.values()) < _MIN_REGULAR_FRACTION * widths.total():
        return []
    sentences = []
    for block in _BLANK_LINE.split(content):
        rows = [cells for line in block.split("\n") if (cells := line.split()) and not line.startswith("# ")]
        is_numbered = all(len(cells) > 1 and cells[0][0].isdigit() for cells in rows)
        sentences.append(" ".join(cells[is_numbered] for cells in rows))
    return sentences


def _extract_json_strings(content: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        return list(_walk_strings(json.loads(content, strict=False)))
    strings: list[str] = []
    for line in content.split("\n"):
        with suppress(ValueError, RecursionError):
            strings += _walk_strings(json.loads(line, strict=False))
    if not strings and content.count('"') > 1:  # one JSON value, truncated at the size limit
        return re.findall(r'"((?:[^"\\\n]|\\.)*+)"?', content)
    return strings


def _walk_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list) and value and all(isinstance(token, str) and " " not in token for token in value):
        yield " ".join(value)  # a tokenised text
    elif isinstance(value, list | dict):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _walk_strings(child)


def _extract_cells(content: str) -> list[str]:
    """Return the cells under the first dialect in which nearly all rows have the same number of them, two or more."""
    lines = content.splitlines(keepends=True)
    for delimiter in "\t,;|":
        for quotechar in ('"', None):
            with suppress(csv.Error):
                rows = csv.reader(lines, delimiter=delimiter, quotechar=quotechar, strict=True)
                sample = list(islice(filter(None, rows), _SAMPLE_ROW_COUNT))
                for width, count in Counter(map(len, sample)).most_common(1):
                    if width > 1 and count >= _MIN_REGULAR_FRACTION * len(sample) and not all(map(_is_prose, sample)):
                        return [cell for row in (*sample, *rows) for cell in row]
    return []


def _is_prose(row: list[str]) -> bool:
    """Return whether `row` is a sentence that was split at its punctuation."""
    return " " in row[0] and row[-1].startswith(" ")
