"""A stream with a read budget: zipfile and tarfile load whole member listings before the caller sees a member."""

import sys
from collections.abc import Callable
from typing import Any

from blindrun_tasks.errors import InputError


class LimitedStream:
    """A binary stream that raises InputError with `error_message` once reads cost more than `budget`.

    The owner may change `budget` at any time. None means unlimited.
    """

    def __init__(
        self, stream: Any, budget: int, error_message: str, compute_cost: Callable[[bytes], int] = len
    ) -> None:
        self.budget: int | None = budget
        self._stream, self._error_message, self._compute_cost = stream, error_message, compute_cost

    def read(self, size: int = -1) -> bytes:
        if self.budget is None:
            return self._stream.read(size)
        content: bytes = self._stream.read(min(size if size >= 0 else sys.maxsize, self.budget + 1))
        self.budget -= self._compute_cost(content)
        if self.budget < 0:
            raise InputError(self._error_message)
        return content

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
