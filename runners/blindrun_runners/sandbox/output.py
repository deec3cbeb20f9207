"""Collecting a run's output as a tar file. Its processes have all exited, so the files cannot change meanwhile."""

import errno
import os
import tarfile
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import docker

from blindrun_runners.engine import docker_api
from blindrun_runners.errors import EngineError
from blindrun_runners.job import MB, SandboxLimits
from blindrun_runners.sandbox.pause_container import VOLUME_PATH, PauseContainer, require_running


@dataclass(frozen=True)
class OutputEntry:
    """An output file. A regular file has `content`, or `link_target` if it is a hard link to an earlier one.

    Other file types only count towards the file limit.
    """

    name: str
    size: int = 0
    content: IO[bytes] | None = None
    link_target: str | None = None


def write_empty_tar(output_path: Path) -> None:
    tarfile.open(output_path, "w").close()


def collect_output(
    client: docker.DockerClient, pause_container: PauseContainer, output_path: Path, limits: SandboxLimits
) -> bool:
    """Write the regular files in the volume of `pause_container` to the tar file `output_path`.

    If they exceed `limits`, write an empty tar file and return False.
    """
    is_direct = can_read_volume(pause_container.mountpoint)
    members = (
        _read_from_directory(pause_container.mountpoint)
        if is_direct
        else _read_from_engine(client, pause_container.name)
    )
    try:
        with closing(members):
            is_within_limits = _copy_files(members, output_path, limits)
    except tarfile.TarError as error:
        raise EngineError(f"Docker sent a run's output incompletely ({error}). Check the engine's log.") from error
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        is_within_limits = False
    # If the volume was unmounted meanwhile, the output would appear to be empty.
    if not (is_direct and can_read_volume(pause_container.mountpoint)):
        require_running(client, pause_container)
    if not is_within_limits:
        write_empty_tar(output_path)
    return is_within_limits


def can_read_volume(directory: Path) -> bool:
    """Return whether this process can read the volume at `directory` directly, as root on the engine's machine can.

    That saves the engine from starting a process.
    """
    return os.geteuid() == 0 and os.path.ismount(directory)


def _read_from_directory(root: Path) -> Generator[OutputEntry]:
    directories = [root]
    while directories:
        for child in sorted(os.scandir(directories.pop()), key=lambda child: child.name):
            path = Path(child)
            name = path.relative_to(root).as_posix()
            if child.is_file(follow_symlinks=False):
                with path.open("rb") as content:
                    yield OutputEntry(name, child.stat().st_size, content)
                continue
            if child.is_dir(follow_symlinks=False):
                directories.append(path)
            yield OutputEntry(name)


def _read_from_engine(client: docker.DockerClient, container_name: str) -> Generator[OutputEntry]:
    with (
        docker_api.stream_request(
            client, "GET", f"/containers/{container_name}/archive", params={"path": VOLUME_PATH}
        ) as response,
        tarfile.open(fileobj=cast(IO[bytes], response.raw), mode="r|") as tar,
    ):
        for member in tar:
            name = member.name.partition("/")[2]
            if member.isreg():
                yield OutputEntry(name, member.size, tar.extractfile(member))
            elif name:
                yield OutputEntry(name, link_target=member.linkname.partition("/")[2] if member.islnk() else None)


def _copy_files(members: Iterator[OutputEntry], output_path: Path, limits: SandboxLimits) -> bool:
    """Write `members` to the tar file `output_path`, and return whether they are within `limits`.

    Sparse files and hard links use no space in the container, so each is counted at its full size.
    """
    copied: dict[str | None, tuple[int, int]] = {}  # the offset and size of each file's content in the tar file
    remaining_bytes = limits.output_mb * MB
    with (
        output_path.open("wb") as file,
        tarfile.open(fileobj=file, mode="w") as tar,
        output_path.open("rb", 0) as reader,
    ):
        for count, member in enumerate(members, 1):
            content, size = member.content, member.size
            if member.link_target in copied:
                offset, size = copied[member.link_target]
                file.flush()
                reader.seek(offset)
                content = reader
            remaining_bytes -= size
            if remaining_bytes < 0 or count > limits.output_files:
                return False
            if content:
                info = tarfile.TarInfo(member.name)  # without its owner, mode or time
                info.size = size
                tar.addfile(info, content)
                copied[member.name] = (file.tell() - size - -size % tarfile.BLOCKSIZE, size)
    return True
