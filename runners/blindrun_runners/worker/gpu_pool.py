"""Allocation of a worker's GPUs to its concurrent runs."""

import threading


class GpuPool:
    """A thread-safe pool of GPU UUIDs, each of which is allocated to at most one run."""

    def __init__(self, uuids: list[str]) -> None:
        self.size = len(uuids)
        self._free = list(uuids)
        self._lock = threading.Lock()

    @property
    def free_count(self) -> int:
        return len(self._free)

    def acquire(self, count: int) -> tuple[str, ...]:
        with self._lock:
            if count > len(self._free):
                raise ValueError(f"Requested {count} GPUs, but only {len(self._free)} are free.")
            acquired, self._free = self._free[:count], self._free[count:]
        return tuple(acquired)

    def release(self, uuids: tuple[str, ...]) -> None:
        with self._lock:
            self._free += uuids
