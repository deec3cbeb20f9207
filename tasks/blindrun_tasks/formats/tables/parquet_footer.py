"""Estimating from a Parquet file's footer how much memory decoding it takes, which polars does not report."""

from io import SEEK_END, BytesIO
from pathlib import Path
from typing import Any

_MAX_FOOTER_BYTES = 16 << 20
_BYTES_PER_VALUE = 8
# Field ids in parquet.thrift.
_ROW_GROUPS, _COLUMN_CHUNKS, _CHUNK_METADATA, _VALUE_COUNT, _UNCOMPRESSED_SIZE = 4, 1, 3, 5, 6


def estimate_decoded_bytes(path: Path) -> int:
    """Return the size that the footer of `path` declares for its values. Raise ValueError if it is invalid."""
    with path.open("rb") as file:
        size = file.seek(0, SEEK_END)
        file.seek(max(0, size - 8))
        if (footer_size := int.from_bytes(file.read(4), "little")) > min(size - 8, _MAX_FOOTER_BYTES):
            raise ValueError(f"The footer cannot have {footer_size} bytes.")
        file.seek(size - 8 - footer_size)
        footer = BytesIO(file.read(footer_size))
    try:
        groups = _read_struct(footer)[_ROW_GROUPS]
        chunks = [chunk[_CHUNK_METADATA] for group in groups for chunk in group[_COLUMN_CHUNKS]]
        return sum(max(chunk[_UNCOMPRESSED_SIZE], _BYTES_PER_VALUE * chunk[_VALUE_COUNT], 0) for chunk in chunks)
    except LookupError, TypeError, RecursionError, OverflowError:
        raise ValueError("The footer is not valid Thrift.") from None


def _read_struct(stream: BytesIO) -> dict[int, Any]:
    """Return the fields, by id, of a struct in Thrift's compact protocol."""
    fields, field_id = {}, 0
    while prefix := stream.read(1)[0]:
        field_id = field_id + (prefix >> 4) if prefix >> 4 else _read_varint(stream) >> 1
        # A boolean field has its value in its type.
        fields[field_id] = None if prefix & 15 in (1, 2) else _read_value(stream, prefix & 15)
    return fields


def _read_value(stream: BytesIO, value_type: int) -> Any:
    match value_type:
        case 1 | 2 | 3:  # boolean or byte
            return stream.read(1)[0]
        case 4 | 5 | 6:  # zigzag-encoded integer
            return ((number := _read_varint(stream)) >> 1) ^ -(number & 1)
        case 7:  # double
            return stream.read(8)[7]
        case 8:  # binary
            return stream.read(_read_varint(stream))
        case 9 | 10:  # list or set
            prefix = stream.read(1)[0]
            length = _read_varint(stream) if prefix >> 4 == 15 else prefix >> 4
            return [_read_value(stream, prefix & 15) for _ in range(length)]
        case 12:
            return _read_struct(stream)
    raise ValueError(f"Parquet has no Thrift type {value_type}.")


def _read_varint(stream: BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        number |= ((byte := stream.read(1)[0]) & 127) << shift
        if byte < 128:
            return number
    raise ValueError("A varint has more than 10 bytes.")
