"""A private Docker engine with user namespaces, which runs while at least one process uses it."""

import fcntl
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from blindrun_runners.engine.docker_api import connect
from blindrun_runners.errors import EngineError
from blindrun_runners.provision.packages import (
    DOCKER,
    build_root_command,
    get_last_lines,
    require_programs,
    run_command,
)

START_TIMEOUT_S = 90


@dataclass(frozen=True)
class EnginePaths:
    """The paths of the private engine of `home`.

    Most are outside `home`, whose path may be too long for a socket or inaccessible to the remapped root.
    """

    home: Path

    @property
    def name(self) -> str:
        return hashlib.sha256(os.fsencode(self.home)).hexdigest()[:12]

    @property
    def data_directory(self) -> Path:
        return Path("/var/lib/blindrun-engines", self.name)

    @property
    def runtime_directory(self) -> Path:
        return Path("/run/blindrun-engines", self.name)

    @property
    def url(self) -> str:
        return f"unix://{self.runtime_directory}/api/docker.sock"

    @property
    def log_file(self) -> Path:
        return self.home / "engine.log"

    @property
    def clients_lock_file(self) -> Path:
        """The file on which each process that uses the engine holds a shared lock."""
        return self.home / "engine.users"

    @property
    def transition_lock_file(self) -> Path:
        """The file that a process locks while it starts or stops using the engine."""
        return self.home / "engine.lock"


@contextmanager
def run_private_engine(home: Path, *, on_status: Callable[[str], None], keep_images: bool = True) -> Iterator[str]:
    """Yield the URL of the private engine of `home`.

    Processes with the same `home` share the engine, and the last one to exit stops it. Its images are then deleted
    unless `keep_images` is set.
    """
    require_programs([DOCKER], on_status=on_status)
    home.mkdir(parents=True, exist_ok=True)
    paths = EnginePaths(home.resolve())
    paths.transition_lock_file.touch()
    with paths.clients_lock_file.open("a") as clients_lock:
        try:
            with _lock_file(paths.transition_lock_file, fcntl.LOCK_EX):
                fcntl.flock(clients_lock, fcntl.LOCK_SH)
                if not _is_locked(paths.runtime_directory / "alive", mode=fcntl.LOCK_SH):
                    _start_supervisor(paths, keep_images=keep_images, on_status=on_status)
                _wait_until_ready(paths)
            yield paths.url
        finally:
            # `home` may have been deleted by now; the supervisor still stops the engine.
            with suppress(FileNotFoundError), _lock_file(paths.transition_lock_file, fcntl.LOCK_EX):
                fcntl.flock(clients_lock, fcntl.LOCK_UN)
                _wait_for_stop_if_unused(paths)


def build_network_options() -> dict[str, str]:
    """Return the dockerd options that leave this machine's bridges and firewall unchanged."""
    return {
        # With "none", dockerd deletes docker0, which would disconnect the containers of the machine's own engine.
        "bridge": "docker0" if Path("/sys/class/net/docker0").exists() else "none",
        "iptables": "false",
        "ip6tables": "false",  # on by default from Docker 27
        "ip-forward": "false",
        "ip-masq": "false",
    }


def _start_supervisor(paths: EnginePaths, *, keep_images: bool, on_status: Callable[[str], None]) -> None:
    on_status(f"Starting a private Docker engine, with its images in {paths.data_directory}")
    options = {
        "host": paths.url,
        "group": os.getgid(),
        "config-file": paths.runtime_directory / "daemon.json",
        "data-root": paths.data_directory,
        "exec-root": paths.runtime_directory / "exec",
        "pidfile": paths.runtime_directory / "pid",
        "containerd-namespace": f"blindrun-{paths.name}",
        "containerd-plugins-namespace": f"blindrun-plugins-{paths.name}",
        "userns-remap": "default",
        **build_network_options(),
    }
    paths.log_file.write_text("")
    supervisor = [
        "sh",
        Path(__file__).with_name("supervise.sh"),
        "start",
        paths.clients_lock_file,
        paths.log_file,
        paths.runtime_directory,
    ]
    supervisor += [paths.data_directory, "keep" if keep_images else "discard", os.getuid(), DOCKER.find()]
    command = [*map(str, supervisor), *(f"--{name}={value}" for name, value in options.items())]
    run_command(
        build_root_command(command, purpose="start it", on_status=on_status),
        error_message="A private Docker engine could not be started. Set DOCKER_HOST to an engine that you can use.",
    )


def _wait_until_ready(paths: EnginePaths) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while _is_locked(paths.runtime_directory / "alive", mode=fcntl.LOCK_SH) and time.monotonic() < deadline:
        with suppress(EngineError):
            connect(paths.url).close()
            return
        time.sleep(0.05)
    raise EngineError(
        "The private Docker engine did not start. Set DOCKER_HOST to an engine that you can use, "
        f"or see {paths.log_file}, which ends:\n{get_last_lines(paths.log_file.read_text(errors='replace'))}"
    )


def _wait_for_stop_if_unused(paths: EnginePaths) -> None:
    # If other clients hold shared locks, this returns at once. The supervisor's exclusive lock lasts until the engine
    # stops.
    lock = (
        paths.clients_lock_file
        if _is_locked(paths.clients_lock_file, mode=fcntl.LOCK_EX)
        else paths.runtime_directory / "alive"
    )
    with _lock_file(lock, fcntl.LOCK_SH):
        pass


@contextmanager
def _lock_file(path: Path, mode: int) -> Iterator[None]:
    with path.open() as file:
        fcntl.flock(file, mode)
        yield


def _is_locked(path: Path, *, mode: int) -> bool:
    """Return whether an existing lock on `path` conflicts with a new one in `mode`."""
    try:
        with suppress(FileNotFoundError), _lock_file(path, mode | fcntl.LOCK_NB):
            pass
    except BlockingIOError:
        return True
    return False
