"""Calling a function on an untrusted file in an isolated process.

A call returns its result, or raises the InputError or ImageError that it raised. Any other failure that the file can
cause raises UnreadableFileError. A failure of the site's storage, or a kill from outside, raises OSError.
"""

import fcntl
import logging
import os
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import cast

from django.conf import settings

from blindrun.core.errors import BusyError
from blindrun.isolation import operations
from blindrun.isolation.messages import ProcessLimits, Response, Status
from blindrun.isolation.pool import IsolatedProcess, IsolationError, pool
from blindrun.storage import blobs
from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.scoring import Truth
from blindrun_tasks.spec import TaskSpec

logger = logging.getLogger(__name__)

MAX_CACHED_TRUTHS = 8
LOCK_TIMEOUT_S = 2


class UnreadableFileError(PredictionError):
    """A file crashed its isolated process or exceeded a limit. The message quotes only the file's name."""


def get_prediction_limits() -> ProcessLimits:
    return ProcessLimits(settings.MAX_SCORING_MEMORY_MB, settings.MAX_SCORING_CPU_S)


def get_dataset_limits() -> ProcessLimits:
    return ProcessLimits(8 * settings.MAX_SCORING_MEMORY_MB, 30 * settings.MAX_SCORING_CPU_S)


def run_isolated[T](call: Callable[[], T], *, file_name: str, limits: ProcessLimits) -> T:
    """Return the result of `call`, a picklable function that needs no Django. Error messages name `file_name`."""
    with pool.acquire_process() as process:
        return _run_call(process, call, file_name, limits)


def read_dataset[T](call: Callable[[], T], path: Path) -> T:
    """Return the result of `call`, which reads an organiser's upload at `path`."""
    return run_isolated(call, file_name=path.name, limits=get_dataset_limits())


def run_with_truth[T](function: Callable[[Truth], T], spec: TaskSpec, digest: str, *, file_name: str) -> T:
    """Return `function(truth)` for the stored truth `digest`, which the isolated process caches."""
    key = spec.model_dump_json(), digest
    with pool.acquire_process(key) as process:
        if key in process.cache_keys:
            process.cache_keys.remove(key)
        else:
            del process.cache_keys[: 1 - MAX_CACHED_TRUTHS]
            with blobs.open_unzipped(digest) as split_directory:
                load = partial(operations.cache_truth, key, spec, split_directory, process.cache_keys)
                if (status := _execute_call(process, load, get_dataset_limits()).status) is not Status.RETURNED:
                    raise IsolationError(f"Loading the truth {digest} failed with status {status.name}.")
        process.cache_keys.append(key)
        call = cast(Callable[[], T], partial(operations.call_with_truth, key, function))
        return _run_call(process, call, file_name, get_prediction_limits())


@contextmanager
def limit_concurrency(key: str, *, reason: str = "Another of your files is still being read") -> Iterator[None]:
    """Admit one request for each `key` on this host, so that one caller's slow files cannot occupy every web thread.

    Raise BusyError with `reason` if another request holds `key` for more than LOCK_TIMEOUT_S.
    """
    deadline = time.monotonic() + LOCK_TIMEOUT_S
    # With this prefix, `clean_scratch` deletes the file once it is unlocked.
    with Path(settings.FILE_UPLOAD_TEMP_DIR, f"tmp-lock-{key}").open("a") as lock_file:
        while True:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise BusyError(f"{reason}. Try again when it is done.") from None
                time.sleep(0.02)
        yield


def _execute_call(process: IsolatedProcess, call: Callable[[], object], limits: ProcessLimits) -> Response:
    # The parent owns the directory, because a process that is killed cannot delete its temporary files.
    with blobs.create_scratch_directory() as temporary_directory:
        response = process.execute_call(call, limits, temporary_directory)
    if response.status is Status.STORAGE_FAILED:
        raise OSError(response.value, os.strerror(response.value))
    if response.status is Status.CRASHED:
        logger.warning("An isolated process crashed:\n%s", response.value)
    return response


def _run_call[T](process: IsolatedProcess, call: Callable[[], T], file_name: str, limits: ProcessLimits) -> T:
    response = _execute_call(process, call, limits)
    process.retained_bytes += response.retained_bytes
    match response.status:
        case Status.RETURNED:
            return cast(T, pickle.loads(response.value))
        case Status.RAISED:
            raise cast(InputError, pickle.loads(response.value))
        case Status.OUT_OF_MEMORY:
            problem = f"needs more than the limit of {limits.memory_mb:,} MB of memory"
        case Status.OUT_OF_TIME:
            problem = f"needs more than the limit of {limits.cpu_s:,} s of CPU time"
        case _:
            problem = "crashed the parser"
    raise UnreadableFileError(
        f"Reading {quote_value(file_name)} {problem}. Check the file, or save it in another format."
    )
