"""A read-only view of the file system that an image's layers produce, without unpacking them."""

import tarfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

MAX_LINK_COUNT = 40
MAX_FILE_BYTES = 32 << 20


class _File(NamedTuple):
    layer: Path
    offset: int
    size: int


type _Node = dict[str, _Node] | _File | str  # a directory, a file, or the target of a symbolic link


class FileTree:
    """The files of the validated, uncompressed `layers`, which are ordered from the base up."""

    def __init__(self, layers: Iterable[Path]) -> None:
        self._root: dict[str, _Node] = {}
        for layer in layers:
            with tarfile.open(layer, "r:") as archive:
                members = archive.getmembers()
            # A whiteout applies only to lower layers, wherever it is in its own.
            for member in sorted(members, key=lambda member: not PurePosixPath(member.name).name.startswith(".wh.")):
                self._add_member(layer, member)

    def resolve_path(self, path: str) -> tuple[str, _Node | None]:
        """Return the path that `path` leads to and its node, which is None if it does not exist."""
        pending, link_count = path.split("/"), 0
        ancestors: list[tuple[str, _Node]] = [("", self._root)]
        while pending:
            name, directory = pending.pop(0), ancestors[-1][1]
            if name in ("", ".", ".."):
                del ancestors[max(1, len(ancestors) - (name == "..")) :]
            elif not isinstance(directory, dict) or name not in directory or link_count > MAX_LINK_COUNT:
                return path, None
            elif isinstance(node := directory[name], str):
                pending, link_count = node.split("/") + pending, link_count + 1
                ancestors = ancestors[:1] if node.startswith("/") else ancestors
            else:
                ancestors.append((name, node))
        return "/".join(name for name, _ in ancestors), ancestors[-1][1]

    def is_file(self, path: str) -> bool:
        return isinstance(self.resolve_path(path)[1], _File)

    def list_directory(self, path: str) -> list[str]:
        return sorted(node) if isinstance(node := self.resolve_path(path)[1], dict) else []

    def read_file(self, path: str) -> bytes:
        """Return up to MAX_FILE_BYTES of the file `path`, or nothing if there is no such file."""
        if not isinstance(node := self.resolve_path(path)[1], _File):
            return b""
        with node.layer.open("rb") as stream:
            stream.seek(node.offset)
            return stream.read(min(node.size, MAX_FILE_BYTES))

    def _add_member(self, layer: Path, member: tarfile.TarInfo) -> None:
        *parents, name = PurePosixPath("/", member.name.lstrip("/")).parts[1:] or [""]
        directory = self._root
        for parent in parents:
            if not isinstance(child := directory.get(parent), dict):
                child = directory[parent] = {}
            directory = child
        if name == ".wh..wh..opq":
            directory.clear()
        elif name.startswith(".wh."):
            directory.pop(name.removeprefix(".wh."), None)
        elif member.issym():
            directory[name] = member.linkname
        elif member.islnk() and isinstance(target := self.resolve_path(member.linkname)[1], _File):
            directory[name] = target
        elif member.isreg():
            directory[name] = _File(layer, member.offset_data, member.size)
        elif member.isdir() and name and not isinstance(directory.get(name), dict):
            directory[name] = {}
