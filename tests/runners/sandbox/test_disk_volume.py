"""Output on disk, in real containers."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from blindrun_runners.engine.docker_api import connect, get_engine_info
from blindrun_runners.engine.isolation import get_isolation_mode
from blindrun_runners.errors import EngineError
from blindrun_runners.images.load import load_image
from blindrun_runners.job import MB
from blindrun_runners.provision.daemon import EnginePaths, run_private_engine
from blindrun_runners.sandbox import Sandbox, disk_volume, output
from blindrun_runners.sandbox.disk_volume import DiskVolumeUnsupportedError, compute_volume_bytes
from tests.support.images import write_busybox_archive
from tests.support.live_site import get_process_tree, wait_until

SANDBOX_SCRIPT = """
import os, pickle, sys
from blindrun_runners.engine.docker_api import connect
from blindrun_runners.sandbox import Sandbox
host, owner, job, output, uid = pickle.load(sys.stdin.buffer)
os.setuid(uid)
Sandbox(connect(host), owner=owner).run(job, output, on_log=lambda text: print(text, flush=True))
"""
UNPRIVILEGED_UID = 65534


@pytest.fixture
def job(job, docker_client):
    if get_isolation_mode(get_engine_info(docker_client)) == "rootless":
        pytest.skip("a rootless engine has no disk volumes")
    return replace(job, is_output_on_disk=True)


@pytest.fixture
def waiting_job(job):
    """A job that prints the type of its output's file system and sleeps. No other process uses its volume's size."""
    command = "echo data > $outputDir/a; grep tira-data/output /proc/mounts | cut -d ' ' -f 3; sleep 600"
    return replace(job, command=command, limits=replace(job.limits, output_files=100 + os.getpid() % 9000))


def has_loop_device(job):
    """Return whether a loop device has the size of the volume of `job`."""
    sizes = {512 * int(path.read_text()) for path in Path("/sys/block").glob("loop*/size")}
    return compute_volume_bytes(job.limits) in sizes


@contextmanager
def run_in_subprocess(docker_host, owner, job, directory, uid):
    """Start the `waiting_job` in a process of `uid`, and kill that process when the block ends."""
    with subprocess.Popen(
        [sys.executable, "-c", SANDBOX_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            pickle.dump((docker_host, owner, job, directory / "output.tar", uid), process.stdin)
            process.stdin.close()
            assert process.stdout.readline() == b"ext4\n"
            assert has_loop_device(job)
            yield
        finally:
            process.kill()


def test_output_larger_than_memory_limit_is_collected(run, sandbox, tmp_path, list_resources):
    result = run(
        "cd $outputDir; ls -A; stat -c '%a %u' .; ls /dev | grep -e loop -e blindrun; "
        "grep tira-data/output /proc/mounts | cut -d ' ' -f 3; "
        "dd if=/dev/zero of=weights bs=1M count=96 2>/dev/null; echo end >> weights",
        memory_mb=24,
        output_mb=100,
    )
    assert (result.exit_status, result.log) == ("finished", "777 0\next4\n")
    assert result.files == {"weights": bytes(96 * MB) + b"end\n"}
    assert not any(name.endswith("loop") for name in list_resources())
    assert not list(tmp_path.glob("*.ext4"))
    sandbox.clean_up()
    assert list_resources() == []


def test_output_limit_does_not_raise_memory_limit(run):
    result = run("dd if=/dev/zero of=/dev/null bs=60M count=1", memory_mb=24, output_mb=100)
    assert result.exit_status == "out_of_memory"
    assert "24 MB" in result.detail
    assert "$outputDir" not in result.detail


def test_output_exactly_at_limits_is_read_through_engine(run, make_image, monkeypatch):
    monkeypatch.setattr(output, "can_read_volume", lambda directory: False)
    result = run(
        f"cd $outputDir; for i in $(seq 999); do printf x > {'n' * 250}$i; done; head -c {MB - 999} /dev/zero > big",
        image=make_image(User="1234"),
        output_files=1000,
    )
    assert (result.exit_status, result.log) == ("finished", "")
    assert (len(result.files), sum(map(len, result.files.values()))) == (1000, MB)


@pytest.mark.parametrize(
    ("command", "expected_range"),
    [
        ("dd if=/dev/zero of=a bs=64k count=9000; stat -c %s a", range(40 * MB + 1, 42 * MB)),
        ("for i in $(seq 1000); do true > $i || break; done; ls | wc -l", range(11, 27)),
    ],
    ids=["bytes", "inodes"],
)
def test_kernel_stops_output_past_the_limit(run, command, expected_range):
    result = run(f"exec 2>&1; cd $outputDir; {command}", memory_mb=24, output_mb=40)
    assert "No space left on device" in result.log
    assert int(result.log.split()[-1]) in expected_range
    assert (result.exit_status, result.files) == ("invalid_output", {})
    assert result.detail.startswith("The output is over the limit of 40 MB or 10 files and directories.")


def test_full_disk_is_platform_error(run, tmp_path, list_resources):
    with pytest.raises(EngineError, match=r"needs [\d,]+ MB on the disk of") as raised:
        run("true", output_mb=shutil.disk_usage(tmp_path).total // MB)
    assert not isinstance(raised.value, DiskVolumeUnsupportedError)
    assert list_resources() == []


def test_output_is_held_in_memory_without_loop_devices(run, sandbox, tmp_path, monkeypatch, caplog):
    sandbox.probe_disk_volume(tmp_path)
    with pytest.raises(DiskVolumeUnsupportedError, match="is on a tmpfs"):
        sandbox.probe_disk_volume(Path("/dev/shm"))
    monkeypatch.setattr(disk_volume, "LOOP_CONTROL_PATH", "/dev/missing-loop-control")
    result = run("dd if=/dev/zero of=$outputDir/a bs=1M count=30", memory_mb=24, output_mb=40)
    assert result.files == {"a": bytes(30 * MB)}
    assert "held in memory, under a memory limit of 64 MB: the engine cannot mount a loop device" in caplog.text
    assert not list(tmp_path.glob("*.ext4"))


def test_killed_process_leaves_no_device_or_file(docker_host, owner, list_resources, waiting_job, tmp_path):
    with run_in_subprocess(docker_host, owner, waiting_job, tmp_path, os.getuid()):
        assert not list(tmp_path.glob("*.ext4"))
    wait_until(lambda: not list_resources() and not has_loop_device(waiting_job))


@pytest.mark.skipif(os.geteuid() != 0 or "TEST_DOCKER_HOST" in os.environ, reason="kills a private engine, as root")
@pytest.mark.parametrize("is_supervisor_killed", [False, True])
def test_killed_engine_of_unprivileged_worker_leaves_no_device(owner, waiting_job, tmp_path, is_supervisor_killed):
    paths = EnginePaths((tmp_path / "engine").resolve())
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        with run_private_engine(paths.home, on_status=print) as host, closing(connect(host)) as client:
            socket_path = Path(host.removeprefix("unix://"))
            for path in (directory, socket_path, socket_path.parent):
                os.chown(path, UNPRIVILEGED_UID, -1)
            image = load_image(client, write_busybox_archive(tmp_path / "image.tar"), max_unpacked_bytes=2**30)
            job = replace(waiting_job, image=image, input_dir=None, train_dir=None)
            with run_in_subprocess(host, owner, job, Path(directory), UNPRIVILEGED_UID):
                # Without its supervisor, the engine's containers run on until it restarts, as with a system's engine.
                pid = int((paths.runtime_directory / "pid").read_text())
                processes = [Path(f"/proc/{member}") for member in get_process_tree(pid)]
                os.kill(-os.getpgid(pid) if is_supervisor_killed else pid, signal.SIGKILL)
        wait_until(lambda: not any(map(Path.exists, processes)))  # a new dockerd would connect to the old containerd
        with (
            run_private_engine(paths.home, on_status=print, keep_images=False) as host,
            closing(connect(host)) as client,
        ):
            Sandbox(client, owner=owner).remove_orphans()
            wait_until(lambda: not has_loop_device(job))
        assert [path.name for path in Path(directory).iterdir()] == ["output.tar"]
