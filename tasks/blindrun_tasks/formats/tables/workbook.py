"""Reading Excel workbooks (xlsx), with limits on the memory that parsing takes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import CORRUPT_ARCHIVE_ERRORS, MAX_WORKBOOK_PARTS, open_zip
from blindrun_tasks.formats.tables.grid import Header, assume_header, build_table, find_header
from blindrun_tasks.formats.tables.model import HEADER_SEARCH_ROWS, Table, TableSchema, format_cell
from blindrun_tasks.formats.tables.panics import discard_stderr, is_panic

MAX_UNPACKED_BYTES = 512 << 20
MAX_CELLS = 20_000_000
MAX_SHEETS = 200
_TAGS_PER_CELL = 5
_CELLS_PER_ROW = 20  # the cells allowed for each of `TableSchema.max_rows`
_PREFIX = rb"<(?:[^\s<>:]*+:)?"
_ROW_OR_CELL = re.compile(_PREFIX + rb"""(row|c)\b((?:\s++[\w:]++=(?:"[^"<]*+"|'[^'<]*+'))*?\s++r\s*+=)?""")
_SHARED_STRING = re.compile(_PREFIX + rb"si\b")
_VALUE = re.compile(_PREFIX + rb"v\b[^<>]*>([^<]*)")
_POSITION = re.compile(rb"""r(?<!\wr)\s*+=\s*+["']([A-Za-z]{0,9})0*(\d{1,18})""")


def read_workbook(path: Path, schema: TableSchema) -> Table:
    with _translate_errors(path.name):
        _check_size(path, schema)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet, header = _choose_sheet(path.name, workbook, schema)
        return build_table(path.name, _iter_rows(path.name, sheet), header, schema)


@contextmanager
def _translate_errors(file_name: str) -> Iterator[None]:
    try:
        with discard_stderr():
            yield
    except BaseException as error:
        if not (isinstance(error, (CalamineError, *CORRUPT_ARCHIVE_ERRORS)) or is_panic(error)):
            raise
        raise InputError(f"{quote_value(file_name)} is a damaged workbook. Save it again, or as CSV.") from None


def _choose_sheet(file_name: str, workbook: CalamineWorkbook, schema: TableSchema) -> tuple[CalamineSheet, Header]:
    """Return the sheet that matches `schema`, with its header.

    Only the first sheet stays in memory during the search, since many titles can refer to one large sheet.
    """
    titles = [
        title for title in workbook.sheet_names if not schema.sheet or title.casefold() == schema.sheet.casefold()
    ]
    if not titles:
        raise InputError(
            f"{quote_value(file_name)} has no sheet {quote_value(schema.sheet)}: "
            f"{format_examples(workbook.sheet_names)}."
        )
    if len(titles) > MAX_SHEETS:
        raise InputError(
            f"{quote_value(file_name)} has more than {MAX_SHEETS} sheets. Save the one that is needed as CSV."
        )
    load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    first_sheet, samples, cell_count = load_sheet(titles[0]), [], 0
    for sheet in chain([first_sheet], map(load_sheet, titles[1:])):
        if (cell_count := cell_count + sheet.height * sheet.width) > MAX_CELLS:
            raise _create_size_error(file_name)
        samples.append(list(islice(_iter_rows(file_name, sheet), HEADER_SEARCH_ROWS)))
    matches = [(index, header) for index, sample in enumerate(samples) if (header := find_header(sample, schema))]
    if len(matches) > 1:
        raise InputError(
            t"{quote_value(file_name)} has these columns on several sheets: "
            t"{format_examples([titles[index] for index, _ in matches])}. Keep one. For a task's own data, you can "
            t"name it with {OptionRef('sheet')}."
        )
    index, header = matches[0] if matches else assume_header(file_name, samples, schema)
    return load_sheet(titles[index]) if index else first_sheet, header


def _iter_rows(file_name: str, sheet: CalamineSheet) -> Iterator[list[str]]:
    row_number = 1
    try:
        for row in sheet.iter_rows() if sheet.start is not None else ():
            yield [format_cell(cell).strip() for cell in row]
            row_number += 1
    except BaseException as error:
        if not (isinstance(error, OverflowError | ValueError) or is_panic(error)):
            raise
        raise InputError(
            f"Row {row_number} of {quote_value(file_name)} has a date or duration that is out of range. "
            "Format that cell as a number or as text."
        ) from None


def _create_size_error(file_name: str) -> InputError:
    return InputError(
        f"{quote_value(file_name)} is too large a workbook, or has a cell far outside its table. Save it as CSV."
    )


def _check_size(path: Path, schema: TableSchema) -> None:
    """Raise InputError if parsing the workbook at `path` would take too much memory.

    calamine allocates the whole rectangle between a sheet's outermost cells, and copies a shared string for each use.
    """
    parts = []
    with open_zip(path, MAX_WORKBOOK_PARTS) as archive:
        if sum(info.file_size for info in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise _create_size_error(path.name)
        for info in archive.infolist():
            with archive.open(info) as part:
                parts.append(part.read(info.file_size))
    markup = [part for part in parts if b"sheetData" in part or _SHARED_STRING.search(part)]
    if sum(part.count(b"<") for part in markup) > _TAGS_PER_CELL * min(MAX_CELLS, _CELLS_PER_ROW * schema.max_rows):
        raise _create_size_error(path.name)
    sheets = [part for part in markup if b"sheetData" in part]
    if sum(map(_estimate_cell_count, sheets)) > MAX_CELLS:
        raise _create_size_error(path.name)
    for content in markup:
        lengths = [len(text) for text in _SHARED_STRING.split(content)[1:]]
        if lengths and sum(_estimate_copied_bytes(sheet, lengths) for sheet in sheets) > MAX_UNPACKED_BYTES:
            raise _create_size_error(path.name)


def _estimate_copied_bytes(sheet: bytes, lengths: list[int]) -> int:
    """Return an upper bound on the shared-string bytes that `sheet` uses: any value may be a string's index."""
    total, max_length = 0, max(lengths)
    for value in _VALUE.finditer(sheet):
        if value[1].isdigit() and len(value[1]) < 20:
            total += lengths[int(value[1])] if int(value[1]) < len(lengths) else 0
        else:
            total += lengths[0] if b"." in value[1] else max_length
    return total


def _estimate_cell_count(sheet: bytes) -> int:
    """Return an upper bound on the cells of `sheet`: a row or cell without a position follows the previous one."""
    height, last_column = 0, b""
    for position in _POSITION.finditer(sheet):
        height = max(height, int(position[2]))
        last_column = max(last_column, position[1].upper().rjust(9, b"@"))
    width = sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(last_column)))
    implicit_row_count = max_implicit_cell_count = implicit_cell_count = 0
    for tag in _ROW_OR_CELL.finditer(sheet):
        is_row, has_position = tag[1] == b"row", bool(tag[2])
        implicit_row_count += is_row and not has_position
        implicit_cell_count = 0 if is_row else implicit_cell_count + (not has_position)
        max_implicit_cell_count = max(max_implicit_cell_count, implicit_cell_count)
    return (height + implicit_row_count) * (width + max_implicit_cell_count)
