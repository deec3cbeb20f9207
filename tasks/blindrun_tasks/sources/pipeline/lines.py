"""Reading of line-based files, in which quotes have no special meaning."""

from pathlib import Path

from blindrun_tasks.formats.tables.text import open_table_text
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.readers import validate_encoding


def read_lines(path: Path, options: Options) -> list[str]:
    """Return all lines of `path`, including blank ones.

    A carriage return ends a line only in a file without line feeds, since some tweets contain one.
    """
    with open_table_text(path, validate_encoding(options.encoding), has_encoding_option=True) as file:
        file.reconfigure(newline="")  # type: ignore[attr-defined]
        content = file.read().removeprefix("\ufeff")
    line_ending = "\n" if "\n" in content else "\r"
    return [line.rstrip("\r") for line in content.removesuffix(line_ending).split(line_ending)]


def strip_trailing_blank_lines(lines: list[str], min_count: int = 0) -> list[str]:
    """Return `lines` without trailing blank lines, but keep at least `min_count` lines."""
    end = len(lines)
    while end > min_count and not lines[end - 1].strip():
        end -= 1
    return lines[:end]
