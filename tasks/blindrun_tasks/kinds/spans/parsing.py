"""Parsing character spans as people and their tools write them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.data.literals import is_literal, parse_literal
from blindrun_tasks.data.target_cells import (
    LabelIndex,
    convert_number,
    get_cells,
    parse_cells,
    reject_missing_lists,
)
from blindrun_tasks.errors import CellError, InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.spec import TrackSpec

MAX_OFFSET = 10_000_000  # no cell, and so no text, is longer
MAX_SPAN_COUNT = 2_000_000  # in one file and track
_LABEL_KEYS = ("label", "entity_group", "entity", "labels", "type")
_OUTSIDE_LABEL = "O"
_FORMAT_HINT = "Write a list of [start, end] or [start, end, label], or a flat list of character offsets."

type Span = list[Any]  # [start, end] or [start, end, label]


def parse_targets(
    table: Table, column_keys: Sequence[str], *, labels: Sequence[str] = (), positive: str | None = None
) -> list[list[Span]]:
    """Return each row's distinct spans, sorted. Either all spans have a label, or none has."""
    if len(column_keys) != 1:
        names = format_examples([table.header_names.get(key, key) for key in column_keys])
        raise InputError(f"Spans are read from one column; got {names}. {_FORMAT_HINT}")
    parser, cells = _SpanParser(LabelIndex(labels)), get_cells(table, column_keys[0])
    targets = parse_cells(table, cells, parser.parse_cell)
    reject_missing_lists(table, cells, targets, "span")
    if sum(map(len, targets)) > MAX_SPAN_COUNT:
        raise _create_count_error()
    if parser.even_lists and not parser.has_offsets:
        table.reject_rows(
            [row for row, cell in enumerate(cells) if cell in parser.even_lists],
            "a flat list that could be character offsets, or the start and the end of each span,",
            "Write each span as a list of its own: [[3, 10]].",
        )
    if parser.index.labels and parser.has_unlabelled_span:
        table.reject_rows(
            [row for row, spans in enumerate(targets) if any(len(span) == 2 for span in spans)],
            "a span without a label",
            f"Write [start, end, label]. The labels are {format_examples(parser.index.labels, 20)}.",
        )
    return targets


def parse_predictions(table: Table, column_keys: Sequence[str], track: TrackSpec) -> list[list[Span]]:
    """Return each row's spans. On a track without labels they may have one, which is ignored."""
    predictions = parse_targets(table, column_keys, labels=track.labels)
    if not track.labels and len(labels := _collect_labels(predictions)) > 1:
        raise InputError(
            f"{quote_value(table.name)} has spans with the labels {format_examples(labels)}, and this track has none. "
            "The predictions could be all of the spans, or those of one label. Write only those, as [start, end]."
        )
    return predictions


def _collect_labels(targets: Sequence[list[Span]]) -> list[str]:
    return sorted({span[2] for spans in targets for span in spans if len(span) > 2})


def _create_count_error() -> InputError:
    return InputError(f"A file may have {MAX_SPAN_COUNT:,} spans for a track at most. Merge adjacent spans.")


@dataclass
class _SpanParser:
    """Parses the cells of one column, and records what decides how its flat lists are read."""

    index: LabelIndex
    span_count: int = 0
    has_unlabelled_span: bool = False
    has_offsets: bool = False  # some flat list cannot be starts and ends
    even_lists: set[str] = field(default_factory=set)  # the cells with a flat list that can

    def parse_cell(self, cell: str) -> list[Span]:
        value = parse_literal(cell if is_literal(cell) else f"[{cell}]")
        entries = value if isinstance(value, list) else _transpose_fields(value)
        if len(entries) == 1 and isinstance(entries[0], list) and all(isinstance(e, list | dict) for e in entries[0]):
            entries = entries[0]  # a batch of one item
        if not entries:
            return []
        if any(isinstance(entry, list | dict) for entry in entries):
            spans = self._parse_entries(entries)
        elif len(entries) == 3 and isinstance(entries[2], str) and math.isnan(convert_number(entries[2])):
            spans = self._parse_entries([entries])
        else:
            spans = self._parse_offsets(cell, entries)
        self.span_count += len(spans)
        if self.span_count > MAX_SPAN_COUNT:
            raise _create_count_error()
        return [list(span) for span in sorted(set(spans))]

    def _parse_offsets(self, cell: str, entries: list[Any]) -> list[tuple[Any, ...]]:
        counts = Counter(map(_convert_offset, entries))
        if len(counts) < len(entries) <= 2 * max(counts.values()):
            raise CellError(
                "a flat list that could be a mask with a tag for each token, or repeated character offsets",
                "Convert a mask to [start, end] in characters, or list each offset once.",
                cell,
            )
        offsets = sorted(counts)
        starts = [offset for previous, offset in pairwise([-2, *offsets]) if offset > previous + 1]
        ends = [offset + 1 for offset, following in pairwise([*offsets, math.inf]) if following > offset + 1]
        bounds = list(zip(starts, ends, strict=True))
        if len(entries) % 2 or any(end - start > 2 for start, end in bounds):
            self.has_offsets = True
        else:
            self.even_lists.add(cell)
        return [self._create_span(start, end, None) for start, end in bounds]

    def _parse_entries(self, entries: list[Any]) -> list[tuple[Any, ...]]:
        spans: list[tuple[Any, ...]] = []
        next_token_index = None
        for entry in entries:
            if isinstance(entry, list) and len(entry) in (2, 3):
                spans.append(self._create_span(entry[0], entry[1], entry[2] if len(entry) == 3 else None))
                continue
            if not (isinstance(entry, dict) and entry.keys() >= {"start", "end"}):
                raise CellError("a value that is not a span", _FORMAT_HINT, entry)
            label = next((entry[key] for key in _LABEL_KEYS if key in entry), None)
            label = label[0] if isinstance(label, list) and len(label) == 1 else label
            if label == _OUTSIDE_LABEL and self.index.find_label(label) is None:
                continue
            # Without an aggregation strategy, a pipeline returns each token with a BIO tag.
            prefix = label[:2] if "entity" in entry and isinstance(label, str) and label[:2] in ("B-", "I-") else ""
            span = self._create_span(entry["start"], entry["end"], label[2:] if prefix and label else label)
            token_index = convert_number(entry.get("index"))
            if prefix == "I-" and token_index == next_token_index and spans[-1][2:] == span[2:]:
                span = self._create_span(spans.pop()[0], span[1], span[2])
            spans.append(span)
            next_token_index = token_index + 1
        return spans

    def _create_span(self, start: object, end: object, label: object) -> tuple[Any, ...]:
        bounds = _convert_offset(start), _convert_offset(end)
        if bounds[0] >= bounds[1]:
            hint = "A span is [start, end] with start < end: the character at `end` is excluded."
            raise CellError("a reversed or empty span", hint, list(bounds))
        if label is not None:
            return *bounds, self.index.resolve_label(label)
        if self.index.is_fixed and len(self.index.labels) == 1:
            return *bounds, self.index.labels[0]
        self.has_unlabelled_span = True
        return bounds


def _transpose_fields(value: Any) -> list[Any]:
    """Return the spans in `value`: one, or several if it has a list for each field, as Hugging Face stores them."""
    if not (isinstance(value, dict) and isinstance(value.get("start"), list)):
        return [value]
    if not all(isinstance(cells, list) and len(cells) == len(value["start"]) for cells in value.values()):
        return [value]
    return [dict(zip(value, cells, strict=True)) for cells in zip(*value.values(), strict=True)]


def _convert_offset(value: object) -> int:
    number = value if type(value) is int else convert_number(value)
    if not (0 <= number <= MAX_OFFSET and number == int(number)):
        hint = f"An offset is a whole number from 0 to {MAX_OFFSET:,}. {_FORMAT_HINT}"
        raise CellError("an invalid character offset", hint, str(value))
    return int(number)
