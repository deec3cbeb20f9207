"""An unpickler that imports nothing and calls nothing that a file names: it only records what the file describes."""

import pickle
from collections.abc import Callable
from typing import IO, Any, ClassVar, Self


class RejectedGlobalError(pickle.UnpicklingError):
    """A pickle names a class or function outside the allowlist. The message is its path."""


class Placeholder:
    """Stands for an object in a pickle. The subclass stands for the class or function at `path` that made it."""

    path: ClassVar[str]
    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        placeholder = super().__new__(cls)
        placeholder.arguments, placeholder.entries = arguments, {}
        return placeholder

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value


class RestrictedUnpickler(pickle.Unpickler):
    """Loads built-in containers and scalars as themselves, and all else as placeholders.

    `is_allowed(path)` decides which classes and functions the file may name, as `module.name`.
    """

    def __init__(self, file: IO[bytes], is_allowed: Callable[[str], bool]) -> None:
        super().__init__(file)
        self.is_allowed = is_allowed

    def find_class(self, module: str, name: str) -> type[Placeholder]:
        if not self.is_allowed(path := f"{module}.{name}"):
            raise RejectedGlobalError(path)
        return type("Placeholder", (Placeholder,), {"path": path})

    def persistent_load(self, persistent_id: Any) -> Any:
        return persistent_id
