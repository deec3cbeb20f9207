"""A value as a ZIP archive: `value.json`, and a NumPy `.npy` entry for each array.

In `value.json`, null, booleans, numbers, strings and lists stand for themselves. An object has a `type`, which is
a name in the registry, and that type's fields. Three more types are the archive's own:

- `array`: the entry `<index>.npy`.
- `scalar-list`: a list of NumPy numbers of one dtype, as one array.
- `table`: a list of values of one type, as one list for each field, which is smaller and quicker to read.
"""

import json
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from blindrun_baselines.serialisation.registry import build_table, build_value, describe_table, describe_value
from blindrun_baselines.serialisation.stored_type import Fields, UnsupportedValueError
from blindrun_tasks.formats.writers import write_atomically

VALUE_ENTRY = "value.json"
JSON_SCALARS = {type(None), bool, int, float, str}


def write_archive(path: Path, value: Any) -> None:
    """Write `value` to `path` atomically, or raise UnsupportedValueError."""
    encoder = _Encoder()
    try:
        document = json.dumps(encoder.encode(value), ensure_ascii=False, check_circular=False, separators=(",", ":"))
    except RecursionError:
        raise UnsupportedValueError("a value that contains itself") from None
    with write_atomically(path) as temporary_path, ZipFile(temporary_path, "w") as archive:
        # Texts can contain unpaired surrogates, which json.loads accepts in this form.
        archive.writestr(VALUE_ENTRY, document.encode(errors="surrogatepass"))
        for index, array in encoder.arrays.values():
            with archive.open(f"{index}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def read_archive(path: Path, expected_class: type | None = None) -> Any:
    """Return the value in the archive at `path`. `expected_class` decides among custom system classes of one name."""
    arrays: dict[int, np.ndarray] = {}

    def read_array(index: int) -> np.ndarray:
        if index not in arrays:
            with archive.open(f"{index}.npy") as entry:
                arrays[index] = np.lib.format.read_array(entry, allow_pickle=False)
                if entry.read(1):  # the checksum is verified at the end of the entry
                    raise ValueError(f"{index}.npy is longer than its header states")
        return arrays[index]

    def decode_object(fields: Fields) -> Any:
        match type_name := fields.pop("type"):
            case "array":
                return read_array(fields["index"])
            case "scalar-list":
                return list(fields["array"])
            case "table":
                columns = dict(zip(fields["field_names"], fields["columns"], strict=True))
                return build_table(fields["item_type"], columns, expected_class)
        return build_value(type_name, fields, expected_class)

    with ZipFile(path) as archive:
        return json.loads(archive.read(VALUE_ENTRY), object_hook=decode_object)


class _Encoder:
    def __init__(self) -> None:
        self.arrays: dict[int, tuple[int, np.ndarray]] = {}  # by id(), so that a shared array is stored once

    def encode(self, value: Any) -> Any:
        cls = type(value)
        if cls in JSON_SCALARS:
            return value
        if cls is list:
            return self._encode_list(value)
        if cls is np.ndarray and not value.dtype.hasobject:
            return {"type": "array", "index": self.arrays.setdefault(id(value), (len(self.arrays), value))[0]}
        type_name, fields = describe_value(value)
        return {"type": type_name} | {name: self.encode(field) for name, field in fields.items()}

    def _encode_list(self, items: list[Any]) -> Any:
        classes = set(map(type, items))
        if classes <= JSON_SCALARS:
            return items
        if len(classes) == 1 and len(items) > 1 and not classes & {list, np.ndarray}:
            if isinstance(items[0], np.number):
                return {"type": "scalar-list", "array": self.encode(np.array(items))}
            if table := describe_table(items):
                item_type, columns = table
                layout = {"type": "table", "item_type": item_type, "field_names": list(columns)}
                return layout | {"columns": [self._encode_list(column) for column in columns.values()]}
        return [self.encode(item) for item in items]
