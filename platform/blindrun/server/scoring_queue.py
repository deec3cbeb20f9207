"""The order in which the scoring threads take runs. It is only a cache: the sweeper refills it from the database."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager


class ScoringQueue:
    """Runs in groups, which are served round-robin and have at most one run in progress each."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._pending: dict[Hashable, dict[int, None]] = {}  # each group's run ids, as an ordered set
        self._active_groups: set[Hashable] = set()

    def add_run(self, run_id: int, group: Hashable) -> None:
        """Queue `run_id`, unless it is waiting already. A run in progress is queued again: its truth may be new."""
        with self._changed:
            self._pending.setdefault(group, {})[run_id] = None
            self._changed.notify()

    @contextmanager
    def take_run(self, timeout_s: float) -> Iterator[int | None]:
        """Yield the next run's id, or None after `timeout_s`. Its group gets no other run until the block ends."""
        with self._changed:
            group = self._changed.wait_for(self._find_ready_group, timeout_s)
            if group is not None:
                self._active_groups.add(group)
                run_id = next(iter(self._pending[group]))
                del self._pending[group][run_id]
        if group is None:
            yield None
            return
        try:
            yield run_id
        finally:
            with self._changed:
                self._active_groups.remove(group)
                if run_ids := self._pending.pop(group):
                    self._pending[group] = run_ids
                    self._changed.notify()

    def _find_ready_group(self) -> Hashable:
        return next((group for group in self._pending if group not in self._active_groups), None)
