"""Background loops that survive any exception and report whether they make progress."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

from django.db import close_old_connections

from blindrun.storage.pins import hold_pins

logger = logging.getLogger(__name__)


class Progress:
    """The time of a loop's last success. The loop is healthy until `timeout_s` has passed without another."""

    def __init__(self, name: str, timeout_s: float) -> None:
        self.name, self._timeout_s = name, timeout_s
        self.record_success()

    def record_success(self) -> None:
        self._succeeded_at = time.monotonic()

    @property
    def is_healthy(self) -> bool:
        return time.monotonic() - self._succeeded_at <= self._timeout_s


class BackgroundLoop(Progress):
    """A thread that calls `job`, waits `interval_s`, and repeats. It is unhealthy if dead, stuck or always failing."""

    def __init__(self, name: str, job: Callable[[], object], *, interval_s: float, timeout_s: float = 120) -> None:
        super().__init__(name, interval_s + timeout_s)
        self._job, self._interval_s = job, interval_s
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._repeat_job, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Wait for the current call of `job`, and end the thread."""
        self._stop_requested.set()
        self._thread.join()

    @property
    def is_healthy(self) -> bool:
        return self._thread.is_alive() and super().is_healthy

    def _repeat_job(self) -> None:
        delay_s = 0.0
        while not self._stop_requested.wait(delay_s):
            try:
                close_old_connections()
                with hold_pins():
                    self._job()
            except BaseException:  # A panic in a Rust extension is not an Exception.
                logger.exception("The background loop %s failed, and will run again.", self.name)
                delay_s = max(self._interval_s, 1)
            else:
                self.record_success()
                delay_s = self._interval_s


def get_loop_health(loops: Iterable[Progress]) -> dict[str, bool]:
    """Map each name to whether all of the `loops` with that name are healthy."""
    health: dict[str, bool] = {}
    for loop in loops:
        health[loop.name] = health.get(loop.name, True) and loop.is_healthy
    return health
