"""A root file system built from this machine's distribution and Python, for use without an image registry."""

import platform
import re
import shlex
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Callable
from pathlib import Path

from blindrun_runners.atomic_write import write_atomically
from blindrun_runners.errors import EngineError
from blindrun_runners.provision.packages import MMDEBSTRAP, build_root_command, require_programs, run_command, uses_apt

# Other files in sources.list.d belong to third parties.
DISTRIBUTION_SOURCES = ["sources.list", "sources.list.d/debian.sources", "sources.list.d/ubuntu.sources"]
REMOVED_PATHS = "etc/apt/apt.conf.d/99mmdebstrap usr/share/doc usr/share/info usr/share/locale usr/share/man"
EXCLUDED_STDLIB_NAMES = re.compile(r"site-packages|sitecustomize.*|test|idlelib|_?tkinter.*|config-.*|.*\.opt-\d\.pyc")
# glibc's libraries must match the dynamic loader of the root file system.
GLIBC_LIBRARIES = re.compile(r"lib(c|m|dl|pthread|rt|util|resolv)\.so\..*")


def build_python_root(cache_directory: Path, architecture: str, *, on_status: Callable[[str], None]) -> Path:
    """Return a tar file for `docker import` with the running interpreter. It is cached in `cache_directory`."""
    if not uses_apt():
        raise EngineError(
            "No registry can be reached, and a base image can be built without one only on Debian and Ubuntu. "
            "`docker load` an image with Python 3.14 or later, and set BLINDRUN_BASE_IMAGE to its name."
        )
    release = platform.freedesktop_os_release()
    suite = release.get("UBUNTU_CODENAME") or release.get("VERSION_CODENAME", "unstable")
    archive = cache_directory / f"root-{suite}-{architecture}-python{platform.python_version()}.tar"
    if archive.exists():
        return archive
    require_programs([MMDEBSTRAP], on_status=on_status)
    on_status(f"Building a base image from this machine's apt sources ({suite}) and Python {platform.python_version()}")
    with write_atomically(archive) as root:
        apt_config, python = root.with_name("apt.conf"), root.with_name("python.tar")
        apt_config.write_text(read_download_settings())
        _archive_interpreter(python)
        sources = [path for name in DISTRIBUTION_SOURCES if (path := Path("/etc/apt", name)).is_file()]
        command = ["mmdebstrap", "--variant=essential", "--include=libstdc++6", f"--aptopt={apt_config}"]
        command += [f"--architectures={architecture}", "--dpkgopt=force-unsafe-io"]
        command += [f"--customize-hook=tar-in {shlex.quote(str(python))} /usr/local"]
        command += [f'--customize-hook=cd "$1" && rm -rf {REMOVED_PATHS} && chroot . /sbin/ldconfig']
        command += [suite, str(root), *map(str, sources)]
        run_command(
            build_root_command(command, purpose="build the base image", on_status=on_status),
            error_message="mmdebstrap could not build a base image. Check that `apt-get update` works, then retry.",
        )
    return archive


def _archive_interpreter(archive: Path) -> None:
    """Write the running interpreter, its standard library and their shared libraries to `archive`, as one prefix.

    The distribution's own Python may be older than the project requires.
    """
    executable, stdlib = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    extensions = [path for path in stdlib.glob("lib-dynload/*.so") if not EXCLUDED_STDLIB_NAMES.fullmatch(path.name)]
    dependencies = subprocess.run(["ldd", executable, *extensions], capture_output=True, text=True).stdout
    libraries = dict(re.findall(r"(\S+) => (/.+) \(0x", dependencies))

    def filter_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if EXCLUDED_STDLIB_NAMES.fullmatch(Path(member.name).name):
            return None
        return member.replace(uid=0, gid=0, uname="root", gname="root", mode=0o755, deep=False)

    with tarfile.open(archive, "w", dereference=True) as tar:
        tar.add(executable, "bin/python3", filter=filter_member)
        tar.add(stdlib, f"lib/{stdlib.name}", filter=filter_member)
        for name, path in libraries.items():
            if not GLIBC_LIBRARIES.fullmatch(name):
                tar.add(path, f"lib/{Path(name).name}", filter=filter_member)


def read_download_settings() -> str:
    """Return apt's proxy and download settings. They may contain passwords, so their copy, 99mmdebstrap, is removed."""
    settings = run_command(
        ["apt-config", "dump", "--no-empty", "Acquire"], error_message="apt's settings could not be read."
    )
    return "".join(line for line in settings.splitlines(keepends=True) if "::IndexTargets::" not in line)
