"""Formatting of rows as Markdown and CSV, with user text escaped."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from blindrun_tasks.core.formatting import escape_formula

Row = Mapping[str, Any]


def format_markdown_table(rows: Sequence[Row]) -> str:
    return align_columns(
        [[escape_markdown(title), *(_format_cell(row.get(title)) for row in rows)] for title in _collect_titles(rows)]
    )


def align_columns(columns: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table from `columns` of escaped cells, each with its title first."""
    widths = [max(3, *map(len, column)) for column in columns]
    lines = [
        [cell.ljust(width) for cell, width in zip(line, widths, strict=True)] for line in zip(*columns, strict=True)
    ]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown's special characters escaped."""
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    return re.sub(r"[\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def format_csv(rows: Sequence[Row]) -> str:
    """Return `rows` as CSV with a byte order mark, and with spreadsheet formulas escaped."""
    buffer, titles = io.StringIO(), _collect_titles(rows)
    csv.writer(buffer).writerows(
        [map(escape_formula, titles), *(map(escape_formula, map(row.get, titles)) for row in rows)]
    )
    return "\ufeff" + buffer.getvalue()


def _collect_titles(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(title for row in rows for title in row))


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.2g}" if 0 < abs(cell) < 0.001 else f"{cell:.3f}"
    return "" if cell is None else escape_markdown(str(cell))
