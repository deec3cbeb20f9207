"""Calling a reader in a child process with kernel-enforced limits on memory and CPU time."""

import multiprocessing
import os
import resource
import time
import traceback
from pathlib import Path

import cloudpickle

from blindrun.isolation.pool import SINGLE_THREAD_VARIABLES
from blindrun_tasks.errors import InputError

MEMORY_BYTES = 512 << 20


def set_resource_limits(cpu_s):
    """Limit this process to `cpu_s` seconds of CPU time, and to MEMORY_BYTES beyond its current address space."""
    os.environ.update(SINGLE_THREAD_VARIABLES)
    mapped_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes + MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_s,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _read_under_limits(pickled_read, sender):
    read = cloudpickle.loads(pickled_read)
    set_resource_limits(cpu_s=60)
    try:
        read()
        outcome = None, None
    except InputError as error:
        outcome = str(error), None
    except BaseException:
        outcome = None, traceback.format_exc()
    sender.send((*outcome, time.process_time()))


def capture_input_error(read):
    """Call `read` under the limits, and return the message of its InputError, or None.

    Any other exception, or the death of the process, fails the test.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, read.__module__])
    process = context.Process(target=_read_under_limits, args=(cloudpickle.dumps(read), sender))
    process.start()
    sender.close()
    try:
        message, crash, cpu_s = receiver.recv()
    finally:
        process.join()
        assert process.exitcode == 0, "The reader's process died."
    assert crash is None, crash
    print(f"{cpu_s:.2f} s of CPU: {message}")
    return message
