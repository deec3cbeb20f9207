"""The table reader for CSV, TSV, JSON Lines, xlsx, Parquet and Arrow. It tolerates what common tools write."""

import re
from pathlib import Path

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_archive, is_columnar, is_workbook, read_first_bytes
from blindrun_tasks.formats.compression import COMPRESSED_SUFFIXES, find_decompressor, open_decompressed
from blindrun_tasks.formats.tables.delimited import read_delimited
from blindrun_tasks.formats.tables.documents import NPY_MAGIC, read_json_document, read_numpy_array
from blindrun_tasks.formats.tables.json_lines import read_json_lines
from blindrun_tasks.formats.tables.model import Column, Table, TableSchema
from blindrun_tasks.formats.tables.text import open_table_text
from blindrun_tasks.formats.tables.uniform import read_uniform_json_lines

__all__ = [
    "TABLE_SUFFIXES",
    "Column",
    "Table",
    "TableSchema",
    "has_table_suffix",
    "is_binary_table",
    "read_table",
    "split_table_name",
]

TABLE_SUFFIXES = (
    ".jsonl",
    ".ndjson",
    ".csv",
    ".tsv",
    ".xlsx",
    ".json",
    ".txt",
    ".parquet",
    ".arrow",
    ".npy",
    *COMPRESSED_SUFFIXES,
)
_JSON_START = re.compile(r"""^\s*(\{\s*["'}]|\[\s*[{\[\]])""", re.MULTILINE)
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n")


def split_table_name(path: Path) -> tuple[str, str]:
    """Return the stem and the lower-case suffix of `path`, without a compressor's suffix: a.csv.gz gives a and .csv."""
    if path.suffix.lower() in COMPRESSED_SUFFIXES:
        path = Path(path.stem)
    return path.stem, path.suffix.lower()


def has_table_suffix(path: Path) -> bool:
    """Return whether `path` is named like a table, such as a.csv or a.csv.gz, but not a.tar.gz."""
    return split_table_name(path)[1] in TABLE_SUFFIXES


def is_binary_table(path: Path) -> bool:
    """Return whether the content of `path` is a workbook, Parquet, Arrow, a NumPy array or compressed."""
    start = read_first_bytes(path)
    return (
        is_workbook(path) or is_columnar(start) or start.startswith(NPY_MAGIC) or find_decompressor(start) is not None
    )


def read_table(path: Path, schema: TableSchema) -> Table:
    """Read the columns of `schema` from `path` as text.

    The format is detected from the content, since stored files lose their names.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    with open_decompressed(path, schema.max_bytes) as plain_path:
        table = _read_plain_table(plain_path, schema)
    if not table.rows:
        raise InputError(f"{quote_value(path.name)} has no rows of data.")
    return table


def _read_plain_table(path: Path, schema: TableSchema) -> Table:
    start = read_first_bytes(path)
    if is_workbook(path):
        from blindrun_tasks.formats.tables.workbook import read_workbook

        return read_workbook(path, schema)
    if is_columnar(start):
        from blindrun_tasks.formats.tables.columnar import read_columnar

        return read_columnar(path, schema)
    if start.startswith(NPY_MAGIC):
        return read_numpy_array(path, schema).select_columns(schema)
    if _LFS_POINTER.match(start):
        raise InputError(
            f"{quote_value(path.name)} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository."
        )
    if is_archive(path) or start.startswith(_XLS_MAGIC) or find_decompressor(start):
        raise InputError(
            f"{quote_value(path.name)} is not a table that can be read. Save it as CSV, JSON Lines, Parquet or xlsx."
        )
    with open_table_text(path, schema.encoding, schema.errors, has_encoding_option=True) as file:
        if document := read_json_document(path.name, file, schema):
            return document.select_columns(schema)
        # In a file with a JSON suffix, a first line that is not JSON is an error, and does not imply another format.
        find = _JSON_START.search if "json" in split_table_name(path)[1] else _JSON_START.match
        reader = read_json_lines if find(file.read(4096)) else read_delimited
        if reader is read_json_lines and (table := read_uniform_json_lines(path.name, file, schema, reader)):
            return table
        file.seek(0)
        return reader(path.name, file, schema)
