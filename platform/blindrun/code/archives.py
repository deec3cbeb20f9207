"""The zip format of a code submission.

Its comment is MARKER, followed by the git commit if there is one, and each member's comment is its SHA-256. A delta has
only the files that differ from a base archive, and lists the deleted ones in REMOVED_LIST.
"""

import hashlib
import json
import re
import stat
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from blindrun.code.requirements import read_requirements
from blindrun.code.selection import IGNORE_FILES, MAX_CODE_FILES, select_files
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_ignored_name, read_first_bytes, unpack_archive

MARKER = "blindrun-code "
REMOVED_LIST = ".blindrun-removed.json"
MAIN_SCRIPTS = ("system.py", "main.py", "run.py", "__main__.py")
COMMIT_PATTERN = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
NO_COMMAND_MESSAGE = (
    f"A command is required, because the code's top level has neither {', '.join(MAIN_SCRIPTS)} nor exactly one "
    "Python file."
)


@dataclass(frozen=True)
class CodeFiles:
    """The files of a code submission, by their relative names."""

    files: dict[str, Path]
    git_commit: str = ""

    def read_requirements(self) -> str:
        return read_requirements(path) if (path := self.files.get("requirements.txt")) else ""

    def find_main_script(self) -> str:
        """Return the name of the script that runs without a command, or "" if there is no obvious one."""
        scripts = [name for name in self.files if name.endswith(".py") and "/" not in name]
        return next((name for name in MAIN_SCRIPTS if name in scripts), scripts[0] if len(scripts) == 1 else "")


@dataclass(frozen=True)
class CodeInfo:
    git_commit: str
    requirements: str
    main_script: str


def write_code_zip(code: CodeFiles, output_path: Path, *, removed_names: Sequence[str] = ()) -> None:
    """Write `code` to `output_path`. The result depends only on the arguments' names and contents."""
    with zipfile.ZipFile(output_path, "w") as archive:
        archive.comment = (MARKER + code.git_commit).encode()
        for name, path in sorted(code.files.items()):
            member, digest = zipfile.ZipInfo(name), hashlib.sha256()
            member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, path.stat().st_size
            member.external_attr = (stat.S_IFREG | 0o755) << 16
            with path.open("rb") as source, archive.open(member, "w") as destination:
                while chunk := source.read(1 << 20):
                    digest.update(chunk)
                    destination.write(chunk)
            member.comment = digest.hexdigest().encode()
        if removed_names:
            archive.writestr(zipfile.ZipInfo(REMOVED_LIST), json.dumps(removed_names), zipfile.ZIP_DEFLATED)


def read_file_digests(stream: IO[bytes]) -> dict[str, str]:
    """Return the SHA-256 of each file in the zip `stream`, which `write_code_zip` wrote."""
    with zipfile.ZipFile(stream) as archive:
        return {member.filename: member.comment.decode() for member in archive.infolist()}


@contextmanager
def open_code_zip(path: Path, *, max_bytes: int, base: Path | None = None) -> Iterator[CodeFiles]:
    """Yield the files of the untrusted zip at `path`, which is a delta if there is a trusted `base` archive.

    A zip from another program loses its enclosing directory and its ignored files. `git archive`, and with it the
    download button of a git host, writes the commit as the zip's comment.
    """
    if not read_first_bytes(path).startswith(b"PK"):
        raise InputError("The code must be a zip file. Pack the directory that contains it as one.")
    with tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
        root = Path(temporary_directory, "code")
        unpack_archive(path, root, max_bytes=max_bytes, max_files=MAX_CODE_FILES + 1)
        with zipfile.ZipFile(path) as archive:
            comment = archive.comment.decode(errors="replace")
        git_commit = match[0] if (match := COMMIT_PATTERN.fullmatch(comment.removeprefix(MARKER).strip())) else ""
        ignore_files: Sequence[str] = ()
        if base:
            _add_base_files(base, root)
        elif not comment.startswith(MARKER):
            # A committed file is included even if .gitignore matches it.
            ignore_files = [name for name in IGNORE_FILES if not (git_commit and name == ".gitignore")]
            visible_paths = [child for child in root.iterdir() if not is_ignored_name(child.name)]
            root = visible_paths[0] if len(visible_paths) == 1 and visible_paths[0].is_dir() else root
        files = select_files(root, max_bytes=max_bytes, ignore_files=ignore_files)
        yield CodeFiles({name: file for name, file in files.items() if name != REMOVED_LIST}, git_commit)


def normalise_code_zip(path: Path, output_path: Path, *, max_bytes: int, base: Path | None = None) -> CodeInfo:
    """Validate the zip at `path` as `open_code_zip` reads it, and write the complete archive to `output_path`."""
    with open_code_zip(path, max_bytes=max_bytes, base=base) as code:
        info = CodeInfo(code.git_commit, code.read_requirements(), code.find_main_script())
        write_code_zip(code, output_path)
    return info


def _add_base_files(base: Path, root: Path) -> None:
    """Extract the files of `base` that the delta in `root` neither replaces nor removes."""
    removed_list = root / REMOVED_LIST
    try:
        removed_names = set(json.loads(removed_list.read_bytes())) if removed_list.exists() else set()
        removed_list.unlink(missing_ok=True)
        with zipfile.ZipFile(base) as archive:
            for name in archive.namelist():
                if name not in removed_names and not (root / name).is_file():
                    archive.extract(name, root)
    except ValueError, TypeError, RecursionError, FileExistsError, NotADirectoryError, IsADirectoryError:
        raise InputError(
            f"The zip does not fit its base archive: {REMOVED_LIST} must be a JSON array of the deleted files' names."
        ) from None
