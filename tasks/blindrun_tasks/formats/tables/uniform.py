"""Reading large CSV and JSON Lines files with polars, if all of their lines have the same structure.

Such a file needs none of the general readers' tolerances. For any other, these functions return None, so that every
message and every irregular row comes from the general readers.
"""

import json
import re
from collections.abc import Callable, Mapping
from io import StringIO
from typing import TYPE_CHECKING, TextIO

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables.cells import LazyColumns
from blindrun_tasks.formats.tables.grid import Header
from blindrun_tasks.formats.tables.model import Table, TableSchema

if TYPE_CHECKING:
    import polars as pl

BLOCK_CHARACTERS = 4 << 20  # a file of less than one block is parsed sooner than polars is imported
_MAX_OVERHANG_CHARACTERS = 1 << 16  # of the line that ends a block, so that no cell or row is over its limit
_SAMPLE_CHARACTERS = 1 << 16
_JSON_PUNCTUATION = b'{[":\n'
_UNSAFE_ESCAPE = re.compile(rb'\\(?:"|u[dD])')  # polars reads a lone surrogate as NUL


def read_uniform_delimited(
    file_name: str, file: TextIO, separator: str, header: Header, schema: TableSchema
) -> Table | None:
    """Return the table in `file` if each line is one full row, without quotes or padding."""
    if header.rows_before_data > 1 or separator == " " or not header.cells[-1].strip():
        return None
    column_indices, delimiter = schema.locate_columns(file_name, header.cells), separator.encode()
    names = [str(index) for index in range(len(header.cells))]

    def parse_block(block: bytes) -> pl.DataFrame | None:
        import polars as pl

        if b" " in block and (block.startswith(b" ") or b"\n " in block or delimiter + b" " in block):
            return None
        frame = pl.read_csv(
            # With a header, polars cannot mistake the first cell for a byte order mark or a compressed stream.
            f"{separator.join(names)}\n".encode() + block,
            separator=separator,
            columns=sorted(set(column_indices.values())),
            infer_schema=False,
            empty_string_is_null=False,
        )
        is_blank = pl.all_horizontal(pl.all() == "")
        is_header = pl.all_horizontal(pl.col(name) == header.cells[int(name)] for name in frame.columns)
        return None if frame.select((is_blank | is_header).any()).item() else frame

    file.seek(0)
    if header.rows_before_data:
        file.readline()
    skeleton = delimiter * (len(names) - 1) + b"\n"
    frame = _read_blocks(file, parse_block, delimiter + b'"\n', skeleton, schema) if column_indices else None
    if frame is None:
        return None
    table = _build_table(
        file_name, frame, {key: names[index] for key, index in column_indices.items()}, header.rows_before_data
    )
    if header.rows_before_data:
        table.header_names = {key: header.cells[index] for key, index in column_indices.items()}
    return table


def read_uniform_json_lines(
    file_name: str, file: TextIO, schema: TableSchema, read_sample: Callable[[str, TextIO, TableSchema], Table]
) -> Table | None:
    """Return the table in `file` if each line is a flat object with the same fields, of the same types.

    `read_sample` is the general reader, which chooses the columns from the first lines.
    """
    file.seek(0)
    start = file.read(BLOCK_CHARACTERS)
    lines = start[:_SAMPLE_CHARACTERS].split("\n")[:-1]
    if len(start) < BLOCK_CHARACTERS or not lines or "[" in lines[0] or lines[0].count("{") != 1:
        return None
    try:
        record = json.loads(lines[0])
        sample = read_sample(file_name, StringIO("\n".join(lines)), schema)
    except ValueError, InputError:
        return None
    fields = sample.header_names
    float_fields = {fields[key] for key, cells in sample.columns.items() if float in map(type, cells) and key in fields}
    # The general reader formats the floats of any other column that is read.
    float_fields |= {name for name, value in record.items() if type(value) is float and name not in fields.values()}
    if not isinstance(record, dict) or fields.keys() != sample.columns.keys() or set(fields.values()) - set(record):
        return None
    types = {name: float if name in float_fields else type(value) for name, value in record.items()}
    if not set(types.values()) <= {str, int, bool, float} or any(
        types[name] is float and name not in float_fields for name in fields.values()
    ):
        return None

    def parse_block(block: bytes) -> pl.DataFrame | None:
        import polars as pl

        if b"\\" in block and _UNSAFE_ESCAPE.search(block):
            return None
        frame = pl.read_ndjson(block, schema=pl.Schema(types))
        if any(column.has_nulls() for column in frame):
            return None
        texts = (frame[name] if name in float_fields else frame[name].cast(str) for name in set(fields.values()))
        return pl.DataFrame(sorted(texts, key=lambda column: column.name))

    file.seek(0)
    # polars checks the numbers and booleans, so equal punctuation leaves no room for another field or type.
    skeleton = b"{" + b"".join(b'"":""' if type(value) is str else b'"":' for value in record.values()) + b"\n"
    frame = _read_blocks(file, parse_block, _JSON_PUNCTUATION, skeleton, schema) if fields else None
    if frame is None:
        return None
    table = _build_table(file_name, frame, fields, 0)
    table.header_names, table.warnings = fields, sample.warnings
    return table


def _read_blocks(
    file: TextIO,
    parse_block: Callable[[bytes], pl.DataFrame | None],
    punctuation: bytes,
    skeleton: bytes,
    schema: TableSchema,
) -> pl.DataFrame | None:
    """Parse the rest of `file` in blocks of whole lines. The `punctuation` of each line must spell `skeleton`."""
    other_bytes = bytes(set(range(256)) - set(punctuation))
    frames: list[pl.DataFrame] = []
    row_count = 0
    while text := file.read(BLOCK_CHARACTERS):
        is_last = len(text) < BLOCK_CHARACTERS
        text = text.rstrip("\n") if is_last else text + file.readline()
        if (is_last and not frames) or len(text) > BLOCK_CHARACTERS + _MAX_OVERHANG_CHARACTERS:
            return None
        block = text.encode(errors="surrogatepass") + (b"" if text.endswith("\n") else b"\n")
        skeletons = block.translate(None, other_bytes)
        line_count = len(skeletons) // len(skeleton)
        if skeletons != skeleton * line_count or (row_count := row_count + line_count) > schema.max_rows:
            return None
        import polars as pl

        try:
            frame = parse_block(block)
        except pl.exceptions.PolarsError:
            return None
        if frame is None or len(frame) != line_count:
            return None
        frames.append(frame)
    return pl.concat(frames) if frames else None


def _build_table(file_name: str, frame: pl.DataFrame, names: Mapping[str, str], rows_before_data: int) -> Table:
    rows = range(rows_before_data + 1, rows_before_data + len(frame) + 1)
    return Table(file_name, LazyColumns({key: frame[name] for key, name in names.items()}), rows)
