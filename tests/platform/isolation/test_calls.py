import errno
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from blindrun.isolation.calls import UnreadableFileError, run_isolated
from blindrun.isolation.messages import ProcessLimits
from blindrun.isolation.pool import IsolationError, pool
from blindrun_tasks.errors import EvaluatorError
from tests.support import faulty_parsers
from tests.support.bundles import SECRET
from tests.support.faulty_parsers import raise_error
from tests.support.live_site import is_running, wait_until

run_call = partial(run_isolated, file_name="mine.csv", limits=ProcessLimits(memory_mb=64, cpu_s=1))


def test_process_is_reused_after_a_result_or_an_input_error():
    pid = run_call(os.getpid)
    with pytest.raises(EvaluatorError, match="no scores"):
        run_call(partial(raise_error, EvaluatorError("no scores")))
    assert run_call(os.getpid) == pid != os.getpid()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(raise_error, KeyError(SECRET)), "crashed the parser"),
        (partial(raise_error, SystemExit(SECRET)), "crashed the parser"),
        (partial(raise_error, OSError(errno.ENAMETOOLONG, SECRET)), "crashed the parser"),
        (partial(faulty_parsers.print_and_abort, SECRET), "crashed the parser"),
        (partial(bytearray, 128 << 20), "limit of 64 MB of memory"),
        (faulty_parsers.consume_cpu, "limit of 1 s of CPU time"),
    ],
)
def test_failure_is_attributed_to_the_file_and_logs_no_data(call, message, caplog, capfd):
    pool.stop_idle_processes()
    with pytest.raises(UnreadableFileError, match=f"'mine.csv' .*{message}") as raised:
        run_call(call)
    assert SECRET not in f"{raised.value}{caplog.text}{capfd.readouterr()}"


def test_full_disk_is_not_attributed_to_the_file():
    with pytest.raises(OSError, match="No space left"):
        run_call(partial(Path("/dev/full").write_bytes, b"predictions"))


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_external_kill_is_not_attributed_to_the_file_and_leaves_no_files(settings, signal_number):
    with pytest.raises(IsolationError, match=f"exit status -{signal_number}"):
        run_call(partial(faulty_parsers.signal_self, signal_number))
    assert list(settings.FILE_UPLOAD_TEMP_DIR.rglob("unpacked")) == []


def test_process_has_no_database_connection_or_settings(db, monkeypatch):
    monkeypatch.setenv("BLINDRUN_DATABASE_URL", "postgres://user:password@database/site")
    pool.stop_idle_processes()
    description = run_call(faulty_parsers.describe_process)
    assert description["socket_count"] == 1
    assert not description["has_django"]
    assert "BLINDRUN_DATABASE_URL" not in description["variables"]


PARENT_SCRIPT = """
import functools, pathlib, sys
from blindrun.isolation.messages import ProcessLimits
from blindrun.isolation.pool import IsolatedProcess
from tests.support.faulty_parsers import write_pid_and_consume_cpu
path = pathlib.Path(sys.argv[1])
IsolatedProcess().execute_call(functools.partial(write_pid_and_consume_cpu, path), ProcessLimits(64, 60), path.parent)
"""


def test_busy_process_ends_when_its_parent_is_killed(tmp_path, pytestconfig):
    path = tmp_path / "pid"
    with subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT, path], cwd=pytestconfig.rootpath) as parent:
        try:
            pid = int(wait_until(lambda: path.exists() and path.read_text()))
            assert is_running(pid)
        finally:
            parent.kill()
    wait_until(lambda: not is_running(pid), timeout_s=10)
