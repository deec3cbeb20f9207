"""The stored types of Python, NumPy and SciPy."""

import re
from typing import Any

import numpy as np

from blindrun_baselines.serialisation.stored_type import Fields, StoredType, UnsupportedValueError


def _get_items(collection: Any) -> Fields:
    return {"items": list(collection)}


def _build_collection(cls: Any, fields: Fields) -> Any:
    return cls(fields["items"])


def _get_entries(mapping: Any) -> Fields:
    return {"keys": list(mapping), "values": list(mapping.values())}


def _build_dict(fields: Fields) -> dict[Any, Any]:
    return dict(zip(fields["keys"], fields["values"], strict=True))


def _get_object_array(array: np.ndarray) -> Fields:
    if array.dtype != object:
        raise UnsupportedValueError(f"an array of dtype {array.dtype}")
    return {"shape": list(array.shape), "items": list(array.flat)}


def _get_sparse_fields(matrix: Any) -> Fields:
    return {"shape": list(matrix.shape), "data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}


def _build_sparse(cls: Any, fields: Fields) -> Any:
    matrix = cls((fields["data"], fields["indices"], fields["indptr"]), shape=tuple(fields["shape"]))
    matrix.check_format()  # SciPy's compiled code does not check indices
    return matrix


def _declare_scalar(dtype: str, path: str) -> StoredType:
    return StoredType(dtype, path, lambda scalar: {"value": scalar.item()}, lambda cls, fields: cls(fields["value"]))


NUMERIC_DTYPES = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)]
NUMERIC_DTYPES.remove("float8")

DATA_TYPES = [
    StoredType("tuple", "builtins:tuple", _get_items, _build_collection),
    StoredType("set", "builtins:set", _get_items, _build_collection),
    StoredType("frozen-set", "builtins:frozenset", _get_items, _build_collection),
    StoredType("dict", "builtins:dict", _get_entries, lambda _, fields: _build_dict(fields)),
    StoredType("ordered-dict", "collections:OrderedDict", _get_entries, lambda cls, fields: cls(_build_dict(fields))),
    StoredType("counter", "collections:Counter", _get_entries, lambda cls, fields: cls(_build_dict(fields))),
    StoredType(
        "default-dict",
        "collections:defaultdict",
        lambda mapping: _get_entries(mapping) | {"factory": mapping.default_factory},
        lambda cls, fields: cls(fields["factory"], _build_dict(fields)),
    ),
    StoredType(
        "bytes",
        "builtins:bytes",
        lambda data: {"data": np.frombuffer(data, np.uint8)},
        lambda _, fields: fields["data"].tobytes(),
    ),
    StoredType("path", "pathlib:PosixPath", lambda path: {"path": str(path)}, lambda cls, fields: cls(fields["path"])),
    StoredType(
        "regex",
        "re:Pattern",
        lambda regex: {"pattern": regex.pattern, "flags": regex.flags},
        lambda _, fields: re.compile(fields["pattern"], fields["flags"]),
    ),
    StoredType(
        "object-array",  # an array of any other dtype is an entry of the archive
        "numpy:ndarray",
        _get_object_array,
        lambda _, fields: np.fromiter(fields["items"], object).reshape(fields["shape"]),
    ),
    *(_declare_scalar(dtype, f"numpy:{dtype}") for dtype in NUMERIC_DTYPES),
    _declare_scalar("array-bool", "numpy:bool"),
    _declare_scalar("array-string", "numpy:str_"),
    *(
        StoredType(f"{layout}-{kind}", f"scipy.sparse:{layout}_{kind}", _get_sparse_fields, _build_sparse)
        for layout in ("csr", "csc")
        for kind in ("matrix", "array")
    ),
]

# Classes that are themselves stored, as the factory of a defaultdict or as a `dtype` parameter.
DATA_CONSTANTS = {
    **{name: f"builtins:{name}" for name in ("int", "float", "str", "list", "set", "dict")},
    **{dtype: f"numpy:{dtype}" for dtype in NUMERIC_DTYPES},
    "counter": "collections:Counter",
}
