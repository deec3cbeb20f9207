"""Locating required programs, and installing the missing ones with apt."""

import os
import platform
import shutil
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from blindrun_runners.errors import EngineError


@dataclass(frozen=True)
class Program:
    """A required program: its display `title`, its possible executable names and its Debian `package`."""

    title: str
    commands: tuple[str, ...]
    package: str

    def find(self) -> Path | None:
        # On Debian, daemons are not on a non-root user's PATH, and PostgreSQL's programs are on nobody's.
        postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin", *map(str, postgres)])
        matches = (shutil.which(command, path=path) for command in self.commands)
        return next((Path(command) for command in matches if command), None)


class StaticProgram(Program):
    """A program that must be statically linked, because it is copied into an empty image."""

    def find(self) -> Path | None:
        path = super().find()
        return path if path and subprocess.run(["ldd", path], capture_output=True).returncode else None


DOCKER = Program("Docker Engine", ("dockerd",), "docker.io")
MMDEBSTRAP = Program("mmdebstrap", ("mmdebstrap",), "mmdebstrap")
POSTGRES = Program("the PostgreSQL server", ("initdb",), "postgresql")
REDIS = Program("the Redis server", ("redis-server",), "redis-server")
REGISTRY = Program("the Distribution registry", ("docker-registry", "registry"), "docker-registry")
IPROUTE = Program("iproute2", ("ip",), "iproute2")
E2FSPROGS = Program("e2fsprogs", ("mke2fs",), "e2fsprogs")
OPENSSL = Program("OpenSSL", ("openssl",), "openssl")
# The headless shell opens a page with a fifth of the full browser's CPU time.
CHROMIUM = Program("Chromium", ("chromium-headless-shell", "chromium", "chromium-browser"), "chromium-headless-shell")
BUSYBOX = StaticProgram("a statically linked BusyBox", ("busybox",), "busybox-static")


def uses_apt() -> bool:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    return "debian" in [release["ID"], *release.get("ID_LIKE", "").split()]


def build_root_command(command: list[str], *, purpose: str, on_status: Callable[[str], None]) -> list[str]:
    """Return `command`, with sudo unless this process is root. `purpose` completes the messages."""
    if os.geteuid() == 0:
        return command
    if not shutil.which("sudo"):
        raise EngineError(f"Root privileges are required to {purpose}, and sudo is not installed. Run this as root.")
    on_status(f"Using sudo to {purpose}; it may ask for your password.")
    return ["sudo", *command]


def require_programs(programs: Iterable[Program], *, on_status: Callable[[str], None]) -> None:
    """Install the missing `programs` with apt-get, or raise EngineError."""
    missing = [program for program in programs if not program.find()]
    if not missing:
        return
    if not uses_apt():
        raise EngineError(f"Install {', '.join(program.title for program in missing)}, then run this again.")
    packages = [program.package for program in missing]
    on_status(f"Installing system packages with apt-get: {', '.join(packages)}")
    # The update's exit code is ignored: one unreachable third-party source fails it, even if the other lists arrive.
    script = 'apt-get update -qq; exec apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "$@"'
    command = ["env", "DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_MODE=l", "sh", "-c", script, "sh", *packages]
    run_command(
        build_root_command(command, purpose="install them", on_status=on_status),
        error_message=f"apt-get could not install {' '.join(packages)}. Install them yourself, then run this again.",
    )


def run_command(command: list[str], *, error_message: str) -> str:
    """Run `command` and return its standard output.

    If it fails, raise EngineError with `error_message` and the last lines of its output.
    """
    with subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True, errors="replace") as process:
        try:
            stdout, stderr = process.communicate()
        except KeyboardInterrupt:
            process.communicate()  # let dpkg and mmdebstrap clean up; `subprocess.run` would kill them
            raise
    if process.returncode:
        raise EngineError(f"{error_message}\n{get_last_lines(stderr or stdout)}")
    return stdout


def get_last_lines(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-8:])
