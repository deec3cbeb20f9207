"""Converts between a value and its stored form: a type name and fields. Only the types listed here are stored."""

from functools import lru_cache, partial
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any

from blindrun_baselines.serialisation.baseline_types import BASELINE_CONSTANTS, BASELINE_TYPES
from blindrun_baselines.serialisation.data_types import DATA_CONSTANTS, DATA_TYPES
from blindrun_baselines.serialisation.estimator_types import ESTIMATOR_TYPES
from blindrun_baselines.serialisation.stored_type import Fields, StoredType, UnsupportedValueError, get_if_imported
from blindrun_baselines.serialisation.system_types import SYSTEM_PATH, build_system, get_system_fields
from blindrun_baselines.serialisation.torch_types import TORCH_TYPES

STORED_TYPES = {stored.name: stored for stored in (*DATA_TYPES, *ESTIMATOR_TYPES, *TORCH_TYPES, *BASELINE_TYPES)}
CONSTANTS = DATA_CONSTANTS | BASELINE_CONSTANTS


def describe_value(value: Any) -> tuple[str, Fields]:
    """Return the stored type name and the fields of `value`, or raise UnsupportedValueError."""
    cls: type = type(value)
    if stored_type := _find_stored_type(cls):
        return stored_type.name, stored_type.get_fields(value)
    if isinstance(value, get_if_imported(SYSTEM_PATH) or ()):
        return "system", get_system_fields(value)
    for name, path in CONSTANTS.items():
        if get_if_imported(path) is value:
            return "constant", {"name": name}
    if callable(value) and hasattr(value, "__qualname__"):
        raise UnsupportedValueError(f"the function or class {value.__qualname__}")
    raise UnsupportedValueError(f"an instance of {cls.__module__}.{cls.__qualname__}")


def build_value(type_name: str, fields: Fields, expected_class: type | None = None) -> Any:
    """Invert `describe_value`. `expected_class` decides among custom system classes of one name."""
    if stored_type := STORED_TYPES.get(type_name):
        return stored_type.build(stored_type.cls, fields)
    if type_name == "system":
        return build_system(fields, expected_class)
    if type_name == "constant":
        return resolve_name(CONSTANTS[fields["name"]])
    raise ValueError(f"unknown type {type_name!r}, which a later Blindrun may have written")


def describe_table(items: list[Any]) -> tuple[str, dict[str, list[Any]]] | None:
    """Return the type name of `items`, which are of one class, and a column for each field; None if fields differ."""
    cls: type = type(items[0])
    stored_type = _find_stored_type(cls)
    if stored_type and (attribute_names := stored_type.attribute_names):
        return stored_type.name, {name: list(map(attrgetter(key), items)) for name, key in attribute_names.items()}
    type_names, rows = zip(*map(describe_value, items), strict=True)
    if any(row.keys() != rows[0].keys() for row in rows):
        return None
    return type_names[0], {name: [row[name] for row in rows] for name in rows[0]}


def build_table(type_name: str, columns: dict[str, list[Any]], expected_class: type | None = None) -> list[Any]:
    """Invert `describe_table`. `expected_class` is as for `build_value`."""
    stored_type = STORED_TYPES.get(type_name)
    if stored_type and stored_type.attribute_names and issubclass(cls := stored_type.cls, tuple):
        # A network has millions of edges, so named tuples are built without a Python call for each.
        by_attribute = {attribute: columns[name] for name, attribute in stored_type.attribute_names.items()}
        rows = zip(*(by_attribute[attribute] for attribute in stored_type.cls._fields), strict=True)
        return list(map(partial(tuple.__new__, cls), rows))
    rows = zip(*columns.values(), strict=True)
    return [build_value(type_name, dict(zip(columns, row, strict=True)), expected_class) for row in rows]


@lru_cache(maxsize=256)
def _find_stored_type(cls: type) -> StoredType | None:
    """Return the stored type of exactly `cls`, or None.

    A subclass does not match, because its behaviour would be lost.
    """
    return next((stored for stored in STORED_TYPES.values() if get_if_imported(stored.path) is cls), None)
