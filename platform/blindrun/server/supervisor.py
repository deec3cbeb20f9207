"""The supervisor, which starts a site's child processes, restarts those that exit, and stops them in reverse order."""

import ipaddress
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from blindrun_runners.errors import RunnerError

MIN_UPTIME_S = 5
MAX_EARLY_EXITS = 3


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket for the web server to inherit, so that requests queue while it starts or restarts.

    Call it before the settings are read: a public `host` enables production mode.
    """
    try:
        listener = socket.create_server((host, port), backlog=1024)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise RunnerError(f"Cannot listen on {host}:{port}: {reason}. Choose another port with --port.") from None
    enable_production_if_public(listener.getsockname()[0])
    return listener


def enable_production_if_public(bound_address: str) -> None:
    """Set BLINDRUN_PRODUCTION, unless it is set, if `bound_address` is a wildcard or a public IP address."""
    address = ipaddress.ip_address(bound_address)
    if (address.is_unspecified or address.is_global) and not os.environ.get("BLINDRUN_PRODUCTION"):
        os.environ["BLINDRUN_PRODUCTION"] = "true"


@dataclass
class _ChildProcess:
    arguments: list[str]
    log_path: Path | None
    descriptors: tuple[int, ...]
    early_exit_count: int = 0

    def start(self) -> None:
        self.started_at = time.monotonic()
        log_file = self.log_path.open("ab") if self.log_path else None
        # In a session of its own, so that Ctrl-C reaches only the supervisor.
        self.process = subprocess.Popen(
            [sys.executable, "-m", "blindrun", "supervised", *self.arguments],
            stdin=subprocess.PIPE,
            stdout=log_file,
            stderr=log_file,
            pass_fds=self.descriptors,
            start_new_session=True,
        )
        if log_file:
            log_file.close()

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


class Supervisor:
    def __init__(self, log_directory: Path | None = None) -> None:
        self._log_directory = log_directory
        self._children: list[_ChildProcess] = []

    def __enter__(self) -> Self:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for child in reversed(self._children):
            child.stop()

    def start_child(self, *arguments: str, descriptors: tuple[int, ...] = ()) -> None:
        """Start `blindrun supervised` with `arguments` as a child process that inherits `descriptors`."""
        child = _ChildProcess(
            list(arguments), self._log_directory and self._log_directory / f"{arguments[0]}.log", descriptors
        )
        child.start()
        self._children.append(child)

    def start_site(self, listener: socket.socket) -> None:
        self.start_child("web", str(listener.fileno()), descriptors=(listener.fileno(),))
        self.start_child("jobs")

    def restart_exited_children(self) -> None:
        """Restart each child that has exited. Raise RunnerError if one repeatedly exits within MIN_UPTIME_S."""
        for child in self._children:
            if child.process.poll() is None:
                continue
            child.stop()
            child.early_exit_count = (
                child.early_exit_count + 1 if time.monotonic() - child.started_at < MIN_UPTIME_S else 0
            )
            if child.early_exit_count > MAX_EARLY_EXITS:
                hint = f"See {child.log_path}." if child.log_path else "Its output is above."
                raise RunnerError(f"The {child.arguments[0]} process exits repeatedly. {hint}")
            child.start()

    def supervise_forever(self) -> None:
        while True:
            time.sleep(0.5)
            self.restart_exited_children()
