"""The generated executables, run directly: on this machine's architecture, and on the other if QEMU is installed."""

import errno
import os
import shutil
import socket
import subprocess
import sys

import pytest

from blindrun_runners.errors import EngineError
from blindrun_runners.sandbox.minimal_images import AT_FDCWD, DEVICE_PROBE_IMAGE, S_IFBLK
from blindrun_runners.sandbox.syscall_programs import CommandArgument, DeviceNumber, build_executable
from tests.support.images import HOST_ARCHITECTURE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

EMULATORS = {"amd64": shutil.which("qemu-x86_64-static"), "arm64": shutil.which("qemu-aarch64-static")}
PREFIXES = {name: [emulator] for name, emulator in EMULATORS.items() if emulator} | {HOST_ARCHITECTURE: []}


@pytest.fixture(params=sorted(PREFIXES))
def run_calls(request, tmp_path):
    def run_calls(calls, *arguments, **options):
        (path := tmp_path / "program").write_bytes(build_executable(request.param, calls))
        path.chmod(0o755)
        command = [*PREFIXES[request.param], path, *arguments]
        return subprocess.run(command, **{"stdout": subprocess.PIPE, "timeout": 60, **options})

    return run_calls


def test_first_failing_call_ends_program_with_its_errno(run_calls, tmp_path):
    (tmp_path / "file").touch()
    calls = [("write", 1, b"one", 3), *DEVICE_PROBE_IMAGE.calls, ("write", 1, b"two", 3)]
    processes = [run_calls(calls, tmp_path / name) for name in ("file", "absent")]
    assert [(process.returncode, process.stdout) for process in processes] == [(0, b"onetwo"), (errno.ENOENT, b"one")]


def test_structure_holds_addresses_of_its_constants(run_calls):
    sender, receiver = socket.socketpair()
    with sender, receiver:
        assert run_calls([("sendmsg", 1, [0, 0, [b"abc", 3, b"de", 2], 2, 0, 0, 0], 0)], stdout=sender).returncode == 0
        assert receiver.recv(16) == b"abcde"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("minor", [0, 255, 300])
def test_device_number_has_previous_result_as_minor(run_calls, tmp_path, minor):
    calls = [("write", 1, bytes(minor), minor), ("mknodat", AT_FDCWD, CommandArgument(1), S_IFBLK, DeviceNumber(7))]
    assert run_calls(calls, tmp_path / "node").returncode == 0
    assert (tmp_path / "node").stat().st_rdev == os.makedev(7, minor)


def test_other_architecture_is_rejected():
    with pytest.raises(EngineError, match="cannot run on riscv64"):
        build_executable("riscv64", [])
