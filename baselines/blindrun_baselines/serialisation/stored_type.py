"""The mapping between a stable type name in a saved file and a class in the code."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

type Fields = dict[str, Any]


class UnsupportedValueError(TypeError):
    """A value that format 2 cannot store. The message describes the value."""


@dataclass(frozen=True)
class StoredType:
    """`get_fields(value)` returns what is stored of an instance, and `build(cls, fields)` restores the instance.

    Only `name` is written to a file. `path` is `module:name`, and is imported when a file needs it.
    """

    name: str
    path: str
    get_fields: Callable[[Any], Fields]
    build: Callable[[Any, Fields], Any]
    attribute_names: dict[str, str] | None = None  # by stored name, if the fields are plain attributes

    @cached_property
    def cls(self) -> Any:
        return resolve_name(self.path)


def get_if_imported(path: str) -> Any:
    """Return the object at `path` (`module:name`), or None if its module has not been imported."""
    module, _, name = path.partition(":")
    return getattr(sys.modules.get(module), name, None)


def read_attributes(instance: object, attribute_names: dict[str, str]) -> Fields:
    """Return the attributes of `instance` by stored name. `attribute_names` maps stored names to attribute names."""
    return {name: getattr(instance, attribute) for name, attribute in attribute_names.items()}


def declare_record(name: str, path: str, /, **attribute_names: str) -> StoredType:
    """Declare a class that consists of its attributes. Each keyword is a stored name, and its value the attribute."""

    def build(cls: Any, fields: Fields) -> Any:
        attributes = {attribute: fields[name] for name, attribute in attribute_names.items()}
        if issubclass(cls, tuple):
            return cls(**attributes)
        instance = object.__new__(cls)
        vars(instance).update(attributes)
        return instance

    return StoredType(name, path, lambda instance: read_attributes(instance, attribute_names), build, attribute_names)
