import fcntl
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from blindrun_runners.engine.docker_api import connect, run_and_read_output
from blindrun_runners.engine.isolation import get_isolation_mode
from blindrun_runners.errors import EngineError
from blindrun_runners.provision.daemon import EnginePaths, run_private_engine
from blindrun_runners.provision.engine_selection import ensure_engine
from blindrun_runners.provision.packages import DOCKER
from tests.support.images import build_busybox_layer

needs_root = pytest.mark.skipif(os.geteuid() != 0 or not DOCKER.find(), reason="starts dockerd, which requires root")

CLIENT_SCRIPT = """
import select, sys
from pathlib import Path
from blindrun_runners.engine.docker_api import connect
from blindrun_runners.provision.daemon import run_private_engine

with run_private_engine(Path(sys.argv[1]), on_status=lambda _: None, keep_images=False) as host:
    try:
        print(host, flush=True)
        # Python does not handle a signal that arrives just before a blocking call until that call returns.
        while not select.select([sys.stdin], [], [], 0.1)[0]:
            pass
    except KeyboardInterrupt:
        print(connect(host).ping())
"""


@contextmanager
def run_client_process(home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLIENT_SCRIPT, home], process_group=0, **pipes) as process:
        yield process, process.stdout.readline().strip()


def is_reachable(host):
    try:
        connect(host).close()
    except EngineError:
        return False
    return True


def test_ensure_engine_uses_existing_engine(docker_host, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_host)
    with ensure_engine(tmp_path, requires_isolation=True, on_status=pytest.fail) as host:
        assert host == docker_host
    assert is_reachable(docker_host)


@needs_root
def test_private_engine_is_isolated_and_retains_images_across_restarts(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    home = tmp_path / ("a long name " * 12)
    home.mkdir(mode=0o700)
    with ensure_engine(home, requires_isolation=True, on_status=print) as host, closing(connect(host)) as client:
        assert get_isolation_mode(client.info())
        client.api.import_image_from_data(build_busybox_layer(), repository="retained")
    assert not is_reachable(host)
    with run_private_engine(home, on_status=print, keep_images=False) as host, closing(connect(host)) as client:
        uid_map = run_and_read_output(client, "retained", "/bin/cat /proc/self/uid_map")
        assert int(uid_map.split()[1]) > 0
    assert not EnginePaths(home).data_directory.exists()


@needs_root
def test_remapped_root_can_read_the_oci_specification_as_cdi_hooks_do(tmp_path):
    with run_private_engine(tmp_path, on_status=print, keep_images=False) as host, closing(connect(host)) as client:
        client.api.import_image_from_data(build_busybox_layer(), repository="busybox")
        container = client.containers.run("busybox", "/bin/sleep 60", network_mode="none", detach=True)
        try:
            # The runtime's state is below the exec root, unless dockerd uses the machine's containerd.
            roots = EnginePaths(tmp_path).runtime_directory / "exec/containerd/daemon", Path("/run/containerd")
            [path] = [path for root in roots for path in root.glob(f"*/*/{container.id}/config.json")]
            owner = Path(f"/proc/{client.api.inspect_container(container.id)['State']['Pid']}").stat()
            specification = subprocess.check_output(
                ["cat", path], user=owner.st_uid, group=owner.st_gid, extra_groups=[]
            )
        finally:
            container.kill()
    assert owner.st_uid > 0
    assert b"ociVersion" in specification


@needs_root
def test_engine_survives_sigint_until_client_exits(tmp_path):
    with run_client_process(tmp_path) as (process, host):
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.read() == "True\n"
    assert not is_reachable(host)


@needs_root
def test_shared_engine_stops_after_last_client(tmp_path):
    with run_client_process(tmp_path) as (process, host), run_private_engine(tmp_path, on_status=pytest.fail):
        process.stdin.close()
        process.wait()
        assert is_reachable(host)
    assert not is_reachable(host)


@needs_root
@pytest.mark.parametrize("kills_supervisor", [False, True])
def test_engine_starts_after_previous_client_was_killed(tmp_path, kills_supervisor):
    with run_client_process(tmp_path) as (process, _):
        if kills_supervisor:
            daemon_pid = int((EnginePaths(tmp_path).runtime_directory / "pid").read_text())
            supervisor_pid = os.getsid(daemon_pid)
            with open(f"/proc/{supervisor_pid}/task/{supervisor_pid}/children") as children:  # noqa: PTH123
                for pid in {supervisor_pid, *map(int, children.read().split())} - {daemon_pid}:
                    os.kill(pid, signal.SIGKILL)
            # The signal is asynchronous: the supervisor holds this lock until it has exited.
            with (EnginePaths(tmp_path).runtime_directory / "alive").open() as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_SH)
        process.kill()
    with run_private_engine(tmp_path, on_status=print, keep_images=False) as host:
        assert is_reachable(host)
    assert not is_reachable(host)
