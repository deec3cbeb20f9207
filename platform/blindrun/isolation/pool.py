"""A pool of warm isolated processes. It starts one whenever none is idle, so callers bound the concurrency."""

import atexit
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from multiprocessing import Pipe
from pathlib import Path

from blindrun.isolation.messages import ProcessLimits, Response, Status

MAX_IDLE_S = 60
MAX_RETAINED_BYTES = 512 << 20
START_TIMEOUT_S = 120
EXTERNAL_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
# Not the site's settings, which contain its credentials.
INHERITED_VARIABLES = ("PYTHON", "LANG", "LC_", "LD_LIBRARY_PATH")
# RLIMIT_AS counts the stack and the allocator's arena of each thread, and the address space that jemalloc retains.
SINGLE_THREAD_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    "_RJEM_MALLOC_CONF": "background_thread:false,retain:false",
}


class IsolationError(OSError):
    """An isolated process failed for a reason other than its input: it did not start, was killed, or was blocked."""


class IsolatedProcess:
    """A new interpreter, not a fork: it shares no thread, lock or database connection with the site."""

    def __init__(self) -> None:
        self.cache_keys: list[Hashable] = []  # least recently used first
        self.retained_bytes = 0
        self.released_at = 0.0
        self._connection, child_connection = Pipe()
        environment = {name: value for name, value in os.environ.items() if name.startswith(INHERITED_VARIABLES)}
        environment |= {"PYTHONPATH": os.pathsep.join(sys.path), **SINGLE_THREAD_VARIABLES}
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "blindrun.isolation.child", str(child_connection.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[child_connection.fileno()],
                env=environment,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def execute_call(self, call: Callable[[], object], limits: ProcessLimits, temporary_directory: Path) -> Response:
        """Return the response to `call`, which must be picklable. Raise IsolationError if `call` is not at fault."""
        is_started = False
        try:
            self._connection.send((call, limits, str(temporary_directory)))
            self._receive_response(START_TIMEOUT_S)
            is_started = True
            response = self._receive_response(limits.timeout_s)
        except EOFError, ConnectionError:
            exit_status = self._process.wait()
            if not is_started or -exit_status in EXTERNAL_SIGNALS:
                raise IsolationError(f"An isolated process ended with exit status {exit_status}.") from None
            status = Status.OUT_OF_TIME if exit_status == -signal.SIGXCPU else Status.CRASHED
            return Response(status, f"exit status {exit_status}")
        except BaseException:
            self.stop()
            raise
        if response.status not in (Status.RETURNED, Status.RAISED):
            self.stop()
        return response

    def stop(self) -> None:
        self._process.kill()
        self._connection.close()
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()

    def _receive_response(self, timeout_s: float) -> Response:
        if not self._connection.poll(timeout_s):
            raise IsolationError(f"An isolated process did not respond within {timeout_s} s.")
        response: Response = self._connection.recv()
        return response


class ProcessPool:
    def __init__(self) -> None:
        self._reset_state()
        os.register_at_fork(after_in_child=self._reset_state)
        atexit.register(self.stop_idle_processes)

    def _reset_state(self) -> None:
        self._lock = threading.Lock()
        self._idle_processes: list[IsolatedProcess] = []

    @contextmanager
    def acquire_process(self, cache_key: Hashable = None) -> Iterator[IsolatedProcess]:
        """Yield a process for the caller's exclusive use, preferably one that has cached `cache_key`."""
        process = self._pop_idle_process(cache_key) or IsolatedProcess()
        try:
            yield process
        finally:
            self.stop_idle_processes(min_idle_s=MAX_IDLE_S)
            if process.is_alive and process.retained_bytes <= MAX_RETAINED_BYTES:
                process.released_at = time.monotonic()
                with self._lock:
                    self._idle_processes.append(process)
            else:
                process.stop()

    def stop_idle_processes(self, min_idle_s: float = 0) -> None:
        with self._lock:
            cutoff = time.monotonic() - min_idle_s
            expired = [process for process in self._idle_processes if process.released_at <= cutoff]
            self._idle_processes = [process for process in self._idle_processes if process not in expired]
        for process in expired:
            process.stop()

    def _pop_idle_process(self, cache_key: Hashable) -> IsolatedProcess | None:
        with self._lock:
            self._idle_processes.sort(key=lambda process: (cache_key in process.cache_keys, process.released_at))
            while self._idle_processes:
                if (process := self._idle_processes.pop()).is_alive:
                    return process
                process.stop()
        return None


pool = ProcessPool()
