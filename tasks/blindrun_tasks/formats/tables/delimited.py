"""Reading delimited text, such as CSV and TSV. The separator is the one that yields the expected header."""

import csv
import re
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import chain, islice
from typing import Literal, TextIO

from blindrun_tasks.core.formatting import escape_unprintable, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables.grid import Header, assume_header, build_table, find_header
from blindrun_tasks.formats.tables.model import HEADER_SEARCH_ROWS, MAX_COLUMNS, Table, TableSchema
from blindrun_tasks.formats.tables.uniform import read_uniform_delimited

SEPARATORS = ("\t", ",", ";", "|", " ")
MAX_CELL_CHARACTERS = 10_000_000
MAX_ROW_CHARACTERS = 20_000_000
_BLOCK_CHARACTERS = 1 << 15
_HEADER_CHARACTERS = 20_000
_NON_DECIMAL_COMMA = re.compile(r"(?<!\d),|,(?!\d)")

csv.field_size_limit(max(MAX_CELL_CHARACTERS, csv.field_size_limit()))


def read_delimited(file_name: str, file: TextIO, schema: TableSchema) -> Table:
    separator, header = _find_header(file_name, file, schema)
    if table := read_uniform_delimited(file_name, file, separator, header, schema):
        return table
    try:
        table = build_table(file_name, _iter_rows(file_name, file, separator, schema, quoting=True), header, schema)
    except InputError:
        if not _count_regular_lines(file, separator, header, schema):
            raise
    else:
        # In a tab-separated file without quoting, two unmatched quotes merge the rows between them into one cell.
        if separator != "\t" or _count_regular_lines(file, separator, header, schema) <= len(table.rows):
            return table
    table = build_table(file_name, _iter_rows(file_name, file, separator, schema, quoting=False), header, schema)
    table.warnings.append(f"{quote_value(file_name)}: its quotes do not pair up, so they are read as part of the text.")
    return table


def _find_header(file_name: str, file: TextIO, schema: TableSchema) -> tuple[str, Header]:
    """Return the separator and the header of `file`."""
    lines = [line[:_HEADER_CHARACTERS] for line in islice(file, HEADER_SEARCH_ROWS)]
    samples = [list(csv.reader(lines, delimiter=separator, skipinitialspace=True)) for separator in SEPARATORS]
    for separator, sample in zip(SEPARATORS, samples, strict=True):
        # Any sentence has words that could be column names, so with spaces the header must come first.
        if header := find_header(sample[:1] if separator == " " else sample, schema):
            return separator, header
    samples = _adjust_headerless_samples(lines, samples) if schema.headerless_keys else samples[:-1]
    separator_index, header = assume_header(file_name, samples, schema)
    return SEPARATORS[separator_index], header


def _adjust_headerless_samples(lines: list[str], samples: list[list[list[str]]]) -> list[list[list[str]]]:
    """Return `samples`, the rows of `lines` under each separator, so that the right separator gives one width."""
    is_truncated = len(lines) == HEADER_SEARCH_ROWS  # possibly inside a quoted cell
    samples = [sample[: max(1, len(sample) - is_truncated)] for sample in samples]
    lines = [line for line in lines if line.strip()]
    if len({line.count("\t") for line in lines}) == 1 and "\t" in lines[0] and any('"' in line for line in lines):
        samples[SEPARATORS.index("\t")] = [line.rstrip("\n").split("\t") for line in lines]  # Quotes may be unpaired.
    if lines and all(";" in line and not _NON_DECIMAL_COMMA.search(line) for line in lines):
        samples[SEPARATORS.index(",")] = []
    return samples


def _iter_rows(
    file_name: str, file: TextIO, separator: str, schema: TableSchema, *, quoting: bool
) -> Iterator[list[str]]:
    """Yield the rows of `file`.

    Each cell takes memory, even an empty one, so a row's length is limited before parsing, and its width afterwards.
    """
    quoting_mode: Literal[0, 3] = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    parsed_line_count = pending_length = 0

    def iter_blocks() -> Iterator[list[str]]:
        nonlocal pending_length
        while lines := file.readlines(_BLOCK_CHARACTERS):
            pending_length += len("".join(lines))
            if pending_length > MAX_ROW_CHARACTERS:
                raise InputError(
                    f"{quote_value(file_name)} has a row of over {MAX_ROW_CHARACTERS:,} characters. Shorten it."
                )
            yield lines

    file.seek(0)
    skips_spaces = True
    if schema.keeps_whitespace and isinstance(file, TextIOWrapper):
        file.reconfigure(newline="")
        first_line = file.readline(_HEADER_CHARACTERS)
        skips_spaces = separator == " " or first_line.count(f"{separator} ") == first_line.count(separator)  # padding
        file.seek(0)
    lines = chain.from_iterable(iter_blocks())
    reader = csv.reader(lines, delimiter=separator, quoting=quoting_mode, skipinitialspace=skips_spaces, strict=True)
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                raise InputError(
                    f"Line {parsed_line_count + 1} of {quote_value(file_name)} has more than {MAX_COLUMNS:,} columns. "
                    "Remove the unused ones, and put double quotes around a cell that holds the separator."
                )
            parsed_line_count, pending_length = reader.line_num, 0
            yield row if skips_spaces or any(map(str.strip, row)) else []
    except csv.Error as error:
        hint = 'Close the quote, and write a quote inside a quoted cell as "".'
        if "limit" in str(error):
            hint = f"A cell may hold {MAX_CELL_CHARACTERS:,} characters."
        cause = escape_unprintable(str(error))
        raise InputError(
            f"{quote_value(file_name)} cannot be read from line {parsed_line_count + 1} on: {cause}. {hint}"
        ) from None


def _count_regular_lines(file: TextIO, separator: str, header: Header, schema: TableSchema) -> int:
    """Return the number of data lines if, ignoring quotes, each is one complete row.

    Return 0 otherwise, or if the header has quotes.
    """
    file.seek(0)
    row_count = 0
    for line_number, line in enumerate(file, 1):
        if line_number == header.rows_before_data and '"' in line:
            return 0
        if line_number <= header.rows_before_data or not line.strip(f" \r\n{separator}"):
            continue
        if line.count(separator) != len(header.cells) - 1:
            return 0
        row_count += not line.startswith(header.cells[0]) or line.rstrip("\r\n").split(separator) != header.cells
        if row_count > schema.max_rows:
            break
    return row_count
