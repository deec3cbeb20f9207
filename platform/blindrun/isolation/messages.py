"""The values that the site and an isolated process exchange."""

from enum import Enum, auto
from typing import Any, NamedTuple


class ProcessLimits(NamedTuple):
    memory_mb: int
    cpu_s: int

    @property
    def timeout_s(self) -> int:
        """The wall-clock limit. A file cannot block a process, so only an overloaded machine or disk reaches it."""
        return 10 * self.cpu_s + 60


class Status(Enum):
    RETURNED = auto()  # with the pickled result
    RAISED = auto()  # with the pickled InputError or ImageError
    STORAGE_FAILED = auto()  # with the errno
    OUT_OF_MEMORY = auto()
    OUT_OF_TIME = auto()
    CRASHED = auto()  # with a traceback or an exit status, for the log


class Response(NamedTuple):
    status: Status
    value: Any = None
    retained_bytes: int = 0  # by how much the call grew the process's address space
