"""Reading Parquet and Arrow IPC files. This module imports polars, so it is imported only for such a file."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import read_first_bytes
from blindrun_tasks.formats.tables.cells import Cells, LazyColumns
from blindrun_tasks.formats.tables.model import MAX_LINES, Table, TableSchema, format_cell
from blindrun_tasks.formats.tables.panics import discard_stderr, is_panic
from blindrun_tasks.formats.tables.parquet_footer import estimate_decoded_bytes

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_MAX_ARROW_SCHEMA_BYTES = 4 << 20


def read_columnar(path: Path, schema: TableSchema) -> Table:
    """Read the columns of `schema` from the Parquet or Arrow file at `path`. Lists and structs become JSON text."""
    with _translate_errors(path.name):
        source, metadata = _scan_file(path, schema)
        row_count = source.select(pl.len()).collect().item()
        schema.check_row_count(path.name, row_count)
        if row_count > MAX_LINES:
            raise InputError(f"{quote_value(path.name)} has more than {MAX_LINES:,} rows, the maximum for a table.")
        source = source.with_columns(_build_range_indexes(metadata, row_count))
        header = [name for name in source.collect_schema() if not _UNNAMED_INDEX.fullmatch(name)]
        names = {key: header[index] for key, index in schema.locate_columns(path.name, header).items()}
        # By position, since polars reads some names as patterns.
        positions = {name: position for position, name in enumerate(source.collect_schema())}
        frame = source.select(
            pl.nth(positions[name]).alias(str(index)) for index, name in enumerate(names.values())
        ).collect()
        # A dictionary-encoded string is stored once, and copied for each use only when it is formatted.
        _check_size(path.name, sum(map(_count_text_bytes, frame)), schema)
        float_keys = {column.key for column in schema.columns if column.keeps_floats}
        columns = {
            key: _format_column(column, keeps_floats=key in float_keys)
            for key, column in zip(names, frame, strict=True)
        }
    features = _find_metadata(metadata, "info").get("features")
    class_names = {
        key: labels
        for key, name in names.items()
        if isinstance(features, dict) and (labels := _find_class_names(features.get(name)))
    }
    rows = range(1, row_count + 1)
    return Table(path.name, LazyColumns(columns), rows, header_names=names, class_names=class_names)


@contextmanager
def _translate_errors(file_name: str) -> Iterator[None]:
    try:
        with discard_stderr():
            yield
    except BaseException as error:
        is_invalid = isinstance(error, pl.exceptions.PolarsError | ValueError | OverflowError | OSError)
        if getattr(error, "errno", None) or not (is_invalid or is_panic(error)):
            raise
        raise InputError(
            f"{quote_value(file_name)} is a damaged or unsupported Parquet or Arrow file. Save it again, or as CSV."
        ) from None


def _scan_file(path: Path, schema: TableSchema) -> tuple[pl.LazyFrame, str]:
    """Return the rows of `path`, and a text that contains the JSON objects in its schema's metadata."""
    start = read_first_bytes(path)
    # polars gets open files, since it would expand a path as a glob, a URL or a partition.
    with path.open("rb") as file:
        if start.startswith(b"PAR1"):
            _check_size(path.name, estimate_decoded_bytes(path), schema)
            metadata = pl.read_parquet_metadata(file)
            file.seek(0)
            return pl.scan_parquet(file), metadata.get("pandas", "") + metadata.get("huggingface", "")
        _check_size(path.name, path.stat().st_size, schema)
        frame = pl.read_ipc(file) if start.startswith(b"ARROW1") else pl.read_ipc_stream(file)
        # polars does not expose the metadata of an Arrow schema, which is the first message.
        file.seek(0)
        return frame.lazy(), file.read(_MAX_ARROW_SCHEMA_BYTES).decode(errors="replace")


def _check_size(file_name: str, byte_count: int, schema: TableSchema) -> None:
    if byte_count > schema.max_bytes:
        raise InputError(
            f"{quote_value(file_name)} decompresses to more than {schema.max_bytes:,} bytes. Remove what is not needed."
        )


def _count_text_bytes(column: pl.Series) -> int:
    """Return the total length of the strings, byte strings and field names in `column`, at any depth."""
    if isinstance(column.dtype, pl.List | pl.Array):
        return _count_text_bytes(column.explode(empty_as_null=False))
    if isinstance(column.dtype, pl.Struct):
        return sum(
            len(field.name) * len(field) + _count_text_bytes(field.alias("")) for field in column.struct.unnest()
        )
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        return int(column.cat.len_bytes().cast(pl.Int64).sum())
    return int(column.cast(pl.Binary).bin.size().cast(pl.Int64).sum()) if column.dtype in (pl.String, pl.Binary) else 0


def _format_column(column: pl.Series, *, keeps_floats: bool) -> Cells:
    """Return the cells of `column` as a CSV file would have them."""
    if column.dtype.is_float():
        # Through text, a 32-bit 0.1 stays 0.1. NaN is the missing value of pandas.
        column = (column if column.dtype == pl.Float64 else column.cast(str).cast(float)).fill_nan(None)
        if keeps_floats:
            return column
    elif column.dtype.is_integer() or column.dtype in (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Null):
        return column.cast(str).fill_null("")
    return list(map(_format_value, column.to_list()))


def _format_value(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_format_value)
    return value.decode(errors="replace") if isinstance(value, bytes) else format_cell(value)


def _find_metadata(metadata: str, key: str) -> Any:
    """Return the value of `key` in the JSON object in `metadata` that starts with it, or an empty dictionary."""
    if (offset := metadata.find(f'{{"{key}":')) >= 0:
        with suppress(ValueError, RecursionError):
            value = json.JSONDecoder().raw_decode(metadata, offset)[0][key]
            return dict(enumerate(value)) if isinstance(value, list) else value if isinstance(value, dict) else {}
    return {}


def _build_range_indexes(metadata: str, row_count: int) -> Iterator[pl.Expr]:
    """Yield a column for a named RangeIndex, such as `id`, which pandas stores in the metadata alone."""
    match _find_metadata(metadata, "index_columns").get(0):
        case {"kind": "range", "name": str(name), "start": int(start), "stop": int(stop), "step": int(step)}:
            if step and len(range(start, stop, step)) == row_count:
                yield pl.int_range(start, stop, step).alias(name)


def _find_class_names(feature: object) -> list[str]:
    """Return the names of a Hugging Face `ClassLabel` feature, or of a list of one."""
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            return list(map(str, names))
        case {"feature": element} | [element]:
            return _find_class_names(element)
    return []
