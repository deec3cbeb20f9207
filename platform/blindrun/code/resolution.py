"""Resolving requirements to wheels with uv, which reads only their metadata and builds nothing."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from blindrun.code.requirements import split_hashes
from blindrun.code.wheels import NO_INDEX, Wheel, WheelDownloader
from blindrun.core.errors import DISK_FULL_ERRNOS
from blindrun.core.schemas.code import PythonEnvironment
from blindrun_tasks.errors import InputError

RESOLUTION_TIMEOUT_S = 300
MAX_MESSAGE_CHARACTERS = 4000
MAX_WHEEL_COUNT = 1000
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
UV_GLIBC_MINORS = (17, 28, *range(31, 41))  # the values of uv's --python-platform
INHERITED_VARIABLES = re.compile(r"(?i)(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|PATH")
NO_INDEX_HINT = (
    f"There is no package index (BLINDRUN_PACKAGE_INDEX_URL is {NO_INDEX}), so only the runtime's packages are "
    "available."
)


@dataclass(frozen=True)
class Lock:
    """The `wheels` to install, and the versions by name of the required packages that the runtime `provides`."""

    wheels: list[Wheel]
    provided: dict[str, str]

    @property
    def digest(self) -> str:
        """The SHA-256 of the wheels' hashes, which alone determine the layer that they are installed in."""
        return hashlib.sha256(" ".join(wheel.sha256 for wheel in self.wheels).encode()).hexdigest()

    def format_requirements(self) -> str:
        lines = [f"{wheel.name}=={wheel.version} --hash=sha256:{wheel.sha256}" for wheel in self.wheels]
        lines += [f"# {name}=={version} is in the runtime" for name, version in self.provided.items()]
        return "".join(f"{line}\n" for line in lines)


def resolve_requirements(requirements: str, environment: PythonEnvironment, downloader: WheelDownloader) -> Lock:
    """Return the lock of the validated `requirements` in `environment`. Raise InputError with the resolver's message.

    The runtime's own version of a package is preferred to the index's, and if it has them all, no index is contacted.
    A full disk raises OSError, because the requirements are not its cause.
    """
    parsed = [split_hashes(line) for line in requirements.splitlines()]
    with tempfile.TemporaryDirectory(dir=downloader.directory) as temporary_directory:
        directory = Path(temporary_directory)
        (directory / "requirements.txt").write_text("".join(f"{requirement}\n" for requirement, _ in parsed))
        _write_installed_packages(environment, directory)
        is_resolved = False
        if all(requirement.name in environment.packages for requirement, _ in parsed):
            with suppress(InputError):
                _run_resolver(environment, NO_INDEX, directory)
                is_resolved = True
        if not is_resolved:
            _run_resolver(environment, downloader.index_url, directory)
        packages = tomllib.loads((directory / "pylock.toml").read_text()).get("packages", [])
    if len(packages) > MAX_WHEEL_COUNT:
        raise InputError(f"The requirements resolve to {len(packages):,} packages; the limit is {MAX_WHEEL_COUNT:,}.")
    wheels, provided, tag_ranks = [], {}, _rank_tags(environment)
    for package in sorted(packages, key=lambda package: package["name"]):
        name, installed = package["name"], environment.packages.get(package["name"])
        if installed and Version(installed.version) == Version(package["version"]):
            provided[name] = installed.version
            continue
        hashes = {digest for requirement, digests in parsed if requirement.name == name for digest in digests}
        wheels.append(_select_wheel(package, tag_ranks, hashes, downloader))
    return Lock(wheels, provided)


def _write_installed_packages(environment: PythonEnvironment, directory: Path) -> None:
    """Offer each package of `environment` to uv as a wheel with only metadata, and pin it in the earlier lock file."""
    (directory / "installed").mkdir()
    pins = ['lock-version = "1.0"', 'created-by = "blindrun"']
    for name, package in environment.packages.items():
        stem = f"{name.replace('-', '_')}-{package.version}"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {package.version}"]
        lines += [f"Provides-Extra: {extra}" for extra in package.extras]
        for requirement in map(Requirement, package.requires):
            # The runtime works without the dependencies that its author left out.
            if canonicalize_name(requirement.name) in environment.packages or "extra" in str(requirement.marker):
                lines.append(f"Requires-Dist: {requirement}")
        with zipfile.ZipFile(directory / "installed" / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
        pins += ["[[packages]]", f'name = "{name}"', f'version = "{package.version}"']
    (directory / "pylock.toml").write_text("\n".join(pins if environment.packages else [*pins, "packages = []"]))


def _run_resolver(environment: PythonEnvironment, index_url: str, directory: Path) -> None:
    from uv import find_uv_bin

    glibc_minor = max(minor for minor in UV_GLIBC_MINORS if minor <= environment.glibc_minor)
    command = [find_uv_bin(), "pip", "compile", "requirements.txt", "--output-file=pylock.toml", "--quiet"]
    command += ["--no-build", "--no-sources", "--no-python-downloads", "--color=never", "--find-links=installed"]
    command += [f"--python={sys.executable}", f"--python-version={environment.python_version}"]
    command += [f"--python-platform={MACHINES[environment.architecture]}-manylinux_2_{glibc_minor}"]
    if index_url:
        # No setting of this machine may add an index. The URL can have a password, so it is not an argument.
        variables = {name: value for name, value in os.environ.items() if INHERITED_VARIABLES.fullmatch(name)}
        variables |= {"HOME": str(directory)} | ({} if index_url == NO_INDEX else {"UV_DEFAULT_INDEX": index_url})
        command += ["--no-config", *(["--no-index"] if index_url == NO_INDEX else [])]
    else:
        # uv reads this user's and the system's settings. This file ends its search for a project's in the parents.
        (directory / "uv.toml").touch()
        variables = {name: value for name, value in os.environ.items() if not name.startswith("BLINDRUN_")}
    command += [f"--cache-dir={directory / 'cache'}"]
    try:
        process = subprocess.run(
            command,
            cwd=directory,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=RESOLUTION_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise InputError(
            f"Resolving the requirements took more than {RESOLUTION_TIMEOUT_S} s. Pin their versions more narrowly."
        ) from None
    if process.returncode:
        for error_number in DISK_FULL_ERRNOS:
            if f"(os error {error_number})" in " ".join(process.stderr.split()):  # uv wraps its lines
                raise OSError(error_number, os.strerror(error_number))
        message = re.sub(r"(?<=://)[^/\s]*@", "", process.stderr.replace(f"{directory}/", "")).strip()
        raise InputError(
            f"The requirements could not be resolved to wheels for Python {environment.python_version} on "
            f"linux/{environment.architecture}. {NO_INDEX_HINT if index_url == NO_INDEX else ''}".strip()
            + f"\n{message[:MAX_MESSAGE_CHARACTERS]}"
        )


def _rank_tags(environment: PythonEnvironment) -> dict[tags.Tag, int]:
    """Return the wheel tags that `environment` supports, with the lowest rank for the most specific."""
    version, machine = Version(environment.python_version).release[:2], MACHINES[environment.architecture]
    names = [f"manylinux_2_{minor}" for minor in range(environment.glibc_minor, 4, -1)]
    platforms = [f"{name}_{machine}" for name in (*names, "manylinux2014", "manylinux2010", "manylinux1", "linux")]
    interpreter = f"cp{version[0]}{version[1]}"
    supported = [
        *tags.cpython_tags(version, [interpreter], platforms),
        *tags.compatible_tags(version, interpreter, platforms),
    ]
    return {tag: rank for rank, tag in enumerate(supported)}


def _select_wheel(
    package: dict[str, Any], tag_ranks: dict[tags.Tag, int], hashes: set[str], downloader: WheelDownloader
) -> Wheel:
    """Return the best wheel of the pylock.toml entry `package`, among those with one of `hashes` if there are any."""
    candidates = []
    for entry in package.get("wheels", []):
        url = entry.get("url") or Path(downloader.directory, "resolution", entry["path"]).resolve().as_uri()
        file_name = entry.get("name") or unquote(urlsplit(url).path.rpartition("/")[2])
        if ranks := [tag_ranks[tag] for tag in parse_wheel_filename(file_name)[3] if tag in tag_ranks]:
            candidates.append((min(ranks), url, entry.get("hashes", {}).get("sha256", "")))
    for _, url, sha256 in sorted(candidates):
        wheel = Wheel(package["name"], package["version"], url, sha256)
        wheel = wheel if sha256 else downloader.add_hash(wheel)
        if not hashes or wheel.sha256 in hashes:
            return wheel
    problem = "with one of the hashes in requirements.txt" if candidates else "for the runtime"
    raise InputError(f"The package index has no wheel of {package['name']} {package.get('version', '')} {problem}.")
