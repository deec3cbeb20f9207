"""Conversion of spans from offsets into a table's cells to offsets into the trimmed texts that a bundle holds."""

from collections.abc import Sequence
from typing import Any

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.validation.targets import SPAN_OFFSETS_HINT, check_span_offsets

type Spans = list[list[Any]]


def align_spans(table: Table, span_lists: Sequence[Spans]) -> list[Spans]:
    """Return `span_lists`, one for each row of `table`, as offsets into the trimmed texts.

    Trimmed whitespace is removed from a span. Raise InputError for a span outside its text.
    """
    texts = table.columns["text"]
    check_span_offsets(table, span_lists, texts)
    _reject_converted_line_ends(table, span_lists)
    return [_trim_spans(spans, text) if spans else spans for spans, text in zip(span_lists, texts, strict=True)]


def report_split_words(table: Table, span_lists: Sequence[Spans]) -> list[str]:
    """Return a notice if most spans in the texts of `table` that have spaces start or end inside a word."""
    splits = [
        _count_split_words([span], text) > 0
        for spans, text in zip(span_lists, table.columns["text"], strict=True)
        if " " in text
        for span in spans
    ]
    if 2 * sum(splits) <= len(splits):
        return []
    return [
        f"In {quote_value(table.name)}, {sum(splits):,} of {len(splits):,} spans start or end inside a word. "
        f"Check them: {SPAN_OFFSETS_HINT}"
    ]


def _trim_spans(spans: Spans, text: str) -> Spans:
    shift, length = len(text) - len(text.lstrip()), len(text.strip())
    shifted = {(max(start - shift, 0), min(end - shift, length), *label) for start, end, *label in spans}
    return [list(span) for span in sorted(shifted) if span[0] < span[1]]


def _reject_converted_line_ends(table: Table, span_lists: Sequence[Spans]) -> None:
    """Raise InputError if the offsets fit the word boundaries better where CR LF is one character."""
    differences = {
        row: _count_split_words(spans, text) - _count_split_words(spans, text.replace("\r\n", "\n"))
        for row, (spans, text) in enumerate(zip(span_lists, table.columns["text"], strict=True))
        if "\r\n" in text
    }
    if sum(differences.values()) > 0:
        table.reject_rows(
            (row for row, difference in differences.items() if difference > 0),
            "offsets that seem to count the Windows line end in a text as one character instead of two",
            "Save the file with Unix line ends.",
        )


def _count_split_words(spans: Spans, text: str) -> int:
    """Return the number of starts and ends of `spans` that are inside a word of `text`, or beyond its end."""
    offsets = (offset for span in spans for offset in span[:2] if offset not in (0, len(text)))
    return sum(offset > len(text) or text[offset - 1 : offset + 1].isalnum() for offset in offsets)
