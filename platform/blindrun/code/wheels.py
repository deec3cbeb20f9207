"""Downloading wheels, and installing them into a layer. A wheel is only unzipped: none of its code runs."""

import configparser
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from urllib.request import url2pathname

import httpx

from blindrun.code.images import LIBRARY_DIRECTORY, SCRIPT_DIRECTORY, write_layer
from blindrun_runners.transport.http import is_loopback
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import unpack_archive

NO_INDEX = "none"
DOWNLOAD_TIMEOUT_S = 1800
MAX_INSTALLED_FILES = 300_000
CHUNK_BYTES = 1 << 20
SHEBANG = b"#!/usr/bin/env python3"
# The targets of the directories in a wheel's NAME.data directory. Headers and data files go next to the libraries.
SCHEME_DIRECTORIES = {"purelib": LIBRARY_DIRECTORY, "platlib": LIBRARY_DIRECTORY, "scripts": SCRIPT_DIRECTORY}
ENTRY_POINT_PATTERN = re.compile(r"([\w.]+)\s*:\s*((\w+)[\w.]*)\s*(\[.*\])?")
# Python reads the .pth files only of its site directories, and LIBRARY_DIRECTORY is on PYTHONPATH.
SITE_CUSTOMIZE = f'import site\n\nsite.addsitedir("/{LIBRARY_DIRECTORY}")\n'.encode()


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    url: str
    sha256: str


@dataclass
class WheelDownloader:
    """Downloads at most `max_bytes` of wheels into `directory`, within DOWNLOAD_TIMEOUT_S.

    `index_url` is the package index: a URL, NO_INDEX, or "" for the one that uv uses for this user.
    """

    index_url: str
    directory: Path
    max_bytes: int
    _downloaded_bytes: int = 0
    _deadline: float = field(default_factory=lambda: time.monotonic() + DOWNLOAD_TIMEOUT_S)

    def add_hash(self, wheel: Wheel) -> Wheel:
        """Return `wheel` with the hash of its download, for an index that lists none."""
        return replace(wheel, sha256=self.download(wheel).name)

    def download(self, wheel: Wheel) -> Path:
        """Return the path of `wheel`, whose name is its verified SHA-256."""
        if re.fullmatch("[0-9a-f]{64}", wheel.sha256) and (self.directory / wheel.sha256).exists():
            return self.directory / wheel.sha256
        digest, label = hashlib.sha256(), f"{wheel.name} {wheel.version}"
        try:
            with (self.directory / "download").open("wb") as file:
                for chunk in self._read_chunks(wheel.url):
                    self._downloaded_bytes += len(chunk)
                    if self._downloaded_bytes > self.max_bytes:
                        raise InputError(f"The wheels exceed the limit of {self.max_bytes:,} bytes, at {label}.")
                    if time.monotonic() > self._deadline:
                        raise InputError(f"Downloading the wheels took more than {DOWNLOAD_TIMEOUT_S} s, at {label}.")
                    digest.update(chunk)
                    file.write(chunk)
        except (httpx.HTTPError, FileNotFoundError) as error:
            cause = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
            raise InputError(f"The wheel of {label} could not be downloaded ({cause}). Submit it again.") from None
        if wheel.sha256 not in ("", digest.hexdigest()):
            raise InputError(f"The wheel of {label} does not match the hash that the package index lists.")
        return (self.directory / "download").rename(self.directory / digest.hexdigest())

    def _read_chunks(self, url: str) -> Iterator[bytes]:
        index, target = httpx.URL(self.index_url or os.environ.get("UV_DEFAULT_INDEX", "")), httpx.URL(url)
        if target.scheme == "file" and (not self.index_url or index.scheme == "file"):
            with Path(url2pathname(url, require_scheme=True)).open("rb") as file:
                yield from iter(lambda: file.read(CHUNK_BYTES), b"")
            return
        is_index = (target.scheme, target.netloc) == (index.scheme, index.netloc)
        auth = (index.username, index.password) if is_index and index.userinfo else None
        with httpx.stream(
            "GET", url, auth=auth, follow_redirects=True, timeout=60, trust_env=not is_loopback(url)
        ) as response:
            yield from response.raise_for_status().iter_bytes()


def write_dependency_layer(wheels: Sequence[tuple[str, Path]], output_path: Path, *, max_bytes: int) -> None:
    """Install the untrusted `wheels`, pairs of a name and a file, into a layer of at most `max_bytes` of files."""
    files: dict[str, Path | bytes] = {}
    remaining_bytes, remaining_count = max_bytes, MAX_INSTALLED_FILES
    with tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
        for index, (name, wheel) in enumerate(wheels):
            directory = Path(temporary_directory, str(index))
            try:
                unpack_archive(wheel, directory, max_bytes=remaining_bytes, max_files=remaining_count)
            except InputError as error:
                raise InputError(
                    f"The wheel of {name} cannot be installed. All wheels together may unpack to {max_bytes:,} bytes "
                    f"and {MAX_INSTALLED_FILES:,} files. {error}"
                ) from None
            paths = [path for path in sorted(directory.rglob("*")) if path.is_file()]
            remaining_bytes -= sum(path.stat().st_size for path in paths)
            remaining_count -= len(paths)
            files |= _map_files(directory, paths) | _create_scripts(name, directory)
        if any(name.endswith(".pth") and name.rpartition("/")[0] == LIBRARY_DIRECTORY for name in files):
            files.setdefault(f"{LIBRARY_DIRECTORY}/sitecustomize.py", SITE_CUSTOMIZE)
        write_layer({name: content for name, content in files.items() if "/.wh." not in name}, output_path)


def _map_files(directory: Path, paths: list[Path]) -> dict[str, Path | bytes]:
    """Return the content of the unpacked wheel `directory` by its name in the layer."""
    files: dict[str, Path | bytes] = {}
    for path in paths:
        target, parts = LIBRARY_DIRECTORY, path.relative_to(directory).parts
        if len(parts) > 2 and parts[0].endswith(".data"):
            target, parts = SCHEME_DIRECTORIES.get(parts[1], LIBRARY_DIRECTORY.rpartition("/")[0]), parts[2:]
        name = PurePosixPath(target, *parts).as_posix()
        files[name] = path
        if target == SCRIPT_DIRECTORY and path.stat().st_size < CHUNK_BYTES:
            files[name] = re.sub(rb"\A#!pythonw?", SHEBANG, path.read_bytes())
    return files


def _create_scripts(name: str, directory: Path) -> dict[str, Path | bytes]:
    """Return the console scripts that the unpacked wheel `directory` declares."""
    parser = configparser.ConfigParser(delimiters=("=",), interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read(directory.glob("*.dist-info/entry_points.txt"), encoding="utf-8")
    except configparser.Error, ValueError:
        raise InputError(f"The wheel of {name} has an invalid entry_points.txt.") from None
    scripts: dict[str, Path | bytes] = {}
    for script, value in parser["console_scripts"].items() if "console_scripts" in parser else ():
        if re.fullmatch(r"\w[\w.+-]{0,100}", script) and (match := ENTRY_POINT_PATTERN.fullmatch(value)):
            source = f"\nimport sys\nfrom {match[1]} import {match[3]}\n\nif __name__ == '__main__':\n"
            scripts[f"{SCRIPT_DIRECTORY}/{script}"] = SHEBANG + f"{source}    sys.exit({match[2]}())\n".encode()
    return scripts
