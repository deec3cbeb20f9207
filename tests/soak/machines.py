"""Two simulated machines connected by a veth pair, with their disks and supervised processes."""

import errno
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psycopg
import redis

from blindrun_runners.errors import EngineError
from tests.support.live_site import build_clean_environment, get_process_tree, wait_until

LOCAL_ADDRESS, REMOTE_ADDRESS = "10.77.0.1", "10.77.0.2"
START_TIMEOUT_S = 180


class Machine:
    """A machine in the soak test's namespaces, or in those of `process`."""

    def __init__(self, directory, process=None):
        self.directory, self.name, self.process = directory, directory.name, process
        self.pid = process.pid if process else os.getpid()
        self.prefix = ["nsenter", f"--target={self.pid}", "--mount", "--net"] if process else []
        self.temporary_directory = directory / "tmp"
        self.temporary_directory.mkdir(parents=True)
        self.run_command("ip", "link", "set", "lo", "up")
        for private_path in ("/run", "/dev/shm"):
            self.mount(Path(private_path), "mode=1777")

    def run_command(self, *command):
        subprocess.run([*self.prefix, *map(str, command)], check=True)

    def mount(self, path, options):
        self.run_command("mount", "-t", "tmpfs", "-o", options, "soak", path)

    def get_host_path(self, path):
        """Return the path through which this process reaches `path` in the machine's mount namespace."""
        return Path(f"/proc/{self.pid}/root{path}")

    def add_tmpfs_disk(self, name, *, size_mb):
        (path := self.directory / name).mkdir()
        self.mount(path, f"size={size_mb}m,mode=755")
        return path

    def add_ext4_disk(self, name, *, size_mb):
        """Mount a new ext4 file system, and return its path. Its loop device detaches itself with the namespace."""
        (path := self.directory / name).mkdir()
        (image := path.with_suffix(".ext4")).touch()
        self.run_command("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-m", 0, "-b", 4096, image, f"{size_mb}m")
        self.run_command("mount", "-o", "loop,nobarrier,noinit_itable", image, path)
        return path

    @contextmanager
    def fill_disk(self, path):
        """Fill the disk at `path` until the context exits. Yield a function that fills any space freed since."""
        filler = self.get_host_path(path) / "filler"
        assert os.statvfs(filler.parent).f_blocks * os.statvfs(filler.parent).f_frsize <= 1 << 30, (
            f"{path} is over 1 GiB"
        )

        def fill():
            with filler.open("ab") as stream:
                for chunk_bytes in (1 << 20, 4096):
                    try:
                        while True:
                            os.posix_fallocate(stream.fileno(), filler.stat().st_size, chunk_bytes)
                    except OSError as error:
                        if error.errno != errno.ENOSPC:
                            raise

        try:
            fill()
            yield fill
        finally:
            filler.unlink()

    def list_mount_points(self):
        return {line.split()[4] for line in Path(f"/proc/{self.pid}/mountinfo").read_text().splitlines()}


def create_machines(root):
    """Create a local and a remote machine. The remote one cannot see the local one's directory."""
    assert os.getppid() == 1, "The soak test changes links and mounts, so it must run in its own namespaces."
    root.chmod(0o755)
    local = Machine(root / "local")
    namespace_process = subprocess.Popen(["unshare", "--mount", "--net", "sleep", "infinity"])
    wait_until(lambda: Path(f"/proc/{namespace_process.pid}/comm").read_text() == "sleep\n")
    remote = Machine(root / "remote", namespace_process)
    remote.mount(local.directory, "ro")
    local.run_command("ip", "link", "add", "local", "type", "veth", "peer", "name", "remote", "netns", remote.pid)
    for machine, address in ((local, LOCAL_ADDRESS), (remote, REMOTE_ADDRESS)):
        machine.run_command("ip", "address", "add", f"{address}/30", "dev", machine.name)
        machine.run_command("ip", "link", "set", machine.name, "up")
    return local, remote


def get_command_lines():
    """Return {pid: command line} for each process in the soak test's PID namespace."""
    lines = {}
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            lines[int(directory.name)] = (directory / "cmdline").read_text().replace("\0", " ")
    return lines


def create_readiness_check(send_request):
    """Return a readiness check that passes if `send_request` raises no connection error."""

    def is_ready(_):
        with suppress(psycopg.OperationalError, redis.RedisError, httpx.HTTPError, EngineError, ConnectionError):
            send_request()
            return True
        return False

    return is_ready


class Service:
    """A process that is restarted until `is_ready(service)` is true, because its dependencies may be down."""

    def __init__(self, name, machine, command, *, is_ready, variables=None, **account):
        self.name, self.machine, self.is_ready, self._account = name, machine, is_ready, account
        self._command = [*machine.prefix, *map(str, command)]
        self._environment = build_clean_environment(TMPDIR=str(machine.temporary_directory), **(variables or {}))
        self.log_path = machine.directory.parent / "logs" / f"{name}.log"
        self.log_path.parent.mkdir(exist_ok=True)
        self.process, self.should_run = None, False

    def start(self):
        self._launch()
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self.is_ready(self):
            assert time.monotonic() < deadline, f"{self.name} did not start:\n{self.read_new_output()[-3000:]}"
            time.sleep(0.1)
            if self.process.poll() is not None:
                time.sleep(0.5)
                self._launch()
        self.should_run = True

    def stop(self, signal_number=signal.SIGINT, *, with_children=False):
        self.should_run = False
        for pid in self.get_process_tree() if with_children else [self.process.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal_number)
        self.process.wait(START_TIMEOUT_S)

    def has_died(self):
        process = self.process
        return self.should_run and process.poll() is not None and self.should_run and process is self.process

    def get_process_tree(self):
        return get_process_tree(self.process.pid)

    def read_new_output(self):
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def _launch(self):
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(self._command, env=self._environment, cwd="/", **streams, **self._account)
