"""The lifetime of an engine's process."""

import subprocess
import time
from contextlib import contextmanager, suppress

from blindrun_runners.engine.docker_api import connect
from blindrun_runners.errors import EngineError
from blindrun_runners.provision.packages import get_last_lines

START_TIMEOUT_S = 300


@contextmanager
def run_engine(command, url, log_path):
    """Run `command` for the duration of the block, which starts when an engine responds at `url`."""
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            _wait_for_engine(process, url, log_path)
            yield
        finally:
            process.terminate()


def _wait_for_engine(process, url, log_path):
    deadline = time.monotonic() + START_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(EngineError):
            connect(url).close()
            return
        time.sleep(0.5)
    raise EngineError(f"No engine responded at {url}. Its log ends:\n{get_last_lines(log_path.read_text())}")
