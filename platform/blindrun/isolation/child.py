"""The main loop of an isolated process: `python -m blindrun.isolation.child SOCKET_DESCRIPTOR`."""

import errno
import fcntl
import math
import os
import pickle
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from blindrun.isolation.messages import ProcessLimits, Response, Status
from blindrun_runners.errors import ImageError
from blindrun_tasks.errors import InputError

# A file can cause other errors of the operating system, such as ENAMETOOLONG or EINVAL.
STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.ESTALE, errno.ENFILE)
# macOS, where a demo may run, has no /proc and does not enforce RLIMIT_AS.
IS_LINUX = sys.platform == "linux"


def serve_requests(connection: Connection) -> None:
    """Execute each call that arrives on `connection`, until the parent closes it."""
    while True:
        call, limits, tempfile.tempdir = connection.recv()
        connection.send(Response(Status.RETURNED))  # The call's modules are imported: a later exit is due to its input.
        initial_bytes = _get_mapped_bytes()
        status, value = _execute_call(call, limits)
        connection.send(Response(status, value, _get_mapped_bytes() - initial_bytes))


def _execute_call(call: Callable[[], object], limits: ProcessLimits) -> tuple[Status, bytes | str | int | None]:
    try:
        with _apply_limits(limits):
            try:
                return Status.RETURNED, pickle.dumps(call())
            except (InputError, ImageError) as error:
                return Status.RAISED, pickle.dumps(error)
    except MemoryError:
        return Status.OUT_OF_MEMORY, None
    except BaseException as error:  # A panic in Rust is not an Exception.
        if isinstance(error, OSError) and error.errno in STORAGE_ERRNOS:
            return Status.STORAGE_FAILED, error.errno
        # Without the exception's message, which may quote hidden data.
        return Status.CRASHED, "".join(traceback.format_tb(error.__traceback__, limit=-20)) + type(error).__name__


@contextmanager
def _apply_limits(limits: ProcessLimits) -> Iterator[None]:
    """Allow `limits` on top of what this process has used, so that earlier calls and cached truths do not count."""
    soft_limits = {resource.RLIMIT_CPU: math.ceil(time.process_time()) + limits.cpu_s}
    if IS_LINUX:
        soft_limits[resource.RLIMIT_AS] = _get_mapped_bytes() + (limits.memory_mb << 20)
    previous = {name: resource.getrlimit(name) for name in soft_limits}
    for name, soft in soft_limits.items():
        hard = previous[name][1]
        resource.setrlimit(name, (soft if hard == resource.RLIM_INFINITY else min(soft, hard), hard))
    try:
        yield
    finally:
        for name, values in previous.items():
            resource.setrlimit(name, values)


def _get_mapped_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize() if IS_LINUX else 0


def _configure_process() -> None:
    if IS_LINUX:
        # The kernel sends SIGKILL when the parent's end of standard input closes, even while native code holds the
        # GIL. PR_SET_PDEATHSIG would also fire when the thread that started this process ends.
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
        Path("/proc/self/oom_score_adj").write_text("1000")
    for signal_number in (signal.SIGINT, signal.SIGXCPU):
        signal.signal(signal_number, signal.SIG_DFL)
    # A core dump, a warning or the message of a panic may contain hidden data.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())


if __name__ == "__main__":
    _configure_process()
    with suppress(EOFError, ConnectionError):
        serve_requests(Connection(int(sys.argv[1])))
