"""The files of a competition's bundle, which is untrusted, and the check that none made public has reference data."""

import hashlib
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.declarations.kinds import get_kind
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_packed_directory, list_visible_files, unpack_archive
from blindrun_tasks.sources.generic.codabench.competition import COMPETITION_FILE
from blindrun_tasks.spec.bundle_layout import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES
from blindrun_tasks.validation.hidden_data import read_hidden_data
from blindrun_tasks.validation.nested_files import FileWalker
from blindrun_tasks.validation.public_data_leaks import HiddenData, search_files

type FileSet = dict[Path, Path]  # by relative path


@dataclass
class CompetitionFiles:
    """The files below `root`. Inner archives are unpacked into `work_directory`, within one limit for them all."""

    root: Path
    work_directory: Path
    _unpacked: dict[Path, FileSet] = field(default_factory=dict)
    _unpacked_bytes: int = 0
    _copied_bytes: int = 0
    _copied_count: int = 0

    def find_path(self, name: str) -> Path | None:
        """Return the path that competition.yaml calls `name`, or None if there is none, as for a dataset's key."""
        try:
            path = (self.root / name.replace("\\", "/")).resolve()
            exists = path.is_file() or path.is_dir()
        except OSError, ValueError:
            return None
        if name and not path.parent.is_relative_to(self.root):
            raise InputError(f"{COMPETITION_FILE} refers to {quote_value(name)}, which is not inside the bundle.")
        return path if name and exists else None

    def list_files(self, name: str) -> FileSet:
        """Return the files of the directory, archive or single file `name`, or none if it does not exist."""
        if (path := self.find_path(name)) is None:
            return {}
        if path not in self._unpacked:
            directory = path
            if path.is_file() and is_packed_directory(path):
                directory = self.work_directory / str(len(self._unpacked))
                max_files = MAX_BUNDLE_FILES - sum(map(len, self._unpacked.values()))
                unpack_archive(path, directory, max_bytes=MAX_BUNDLE_BYTES - self._unpacked_bytes, max_files=max_files)
                self._unpacked_bytes += sum(file.stat().st_size for file in directory.rglob("*"))
            self._unpacked[path] = (
                {file.relative_to(directory): file for file in list_visible_files(directory)}
                if directory.is_dir()
                else {Path(path.name): path}
            )
        return self._unpacked[path]

    def copy_files(self, files: FileSet, directory: Path) -> None:
        """Copy `files` into `directory`. Raise InputError once all copies exceed the limits of a bundle."""
        self._copied_count += len(files)
        self._copied_bytes += sum(file.stat().st_size for file in files.values())
        if self._copied_count > MAX_BUNDLE_FILES or self._copied_bytes > MAX_BUNDLE_BYTES:
            raise InputError(f"The task would have over {MAX_BUNDLE_FILES:,} files or {MAX_BUNDLE_BYTES >> 30} GiB.")
        directory.mkdir(parents=True, exist_ok=True)
        for relative_path, file in files.items():
            (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, directory / relative_path)


class ReferenceGuard:
    """Recognises the reference data `names` of `files` in any other file, also inside archives."""

    def __init__(self, files: CompetitionFiles, names: Iterable[str]) -> None:
        self._digests: set[str] = set()
        self._hidden: list[HiddenData] = []
        self._results: dict[Path, bool] = {}
        for name in dict.fromkeys(names):
            paths = list(files.list_files(name).values())
            self._digests.update(_compute_digest(path) for path in paths if path.stat().st_size)
            walker = FileWalker()
            truth = (file for path in paths for file in walker.walk(path.name, path))
            self._hidden.append(read_hidden_data(get_kind("evaluator"), name, [], truth, []))
            # A truth often repeats the input texts, which are not secret where teams predict on their own machines.
            self._hidden[-1].reference_texts = set()

    def is_secret(self, path: Path) -> bool:
        """Return whether the file at `path` has a copy of a reference file, or its ids with their labels."""
        if path not in self._results:
            self._results[path] = _compute_digest(path) in self._digests or self._has_secret_content(path)
        return self._results[path]

    def _has_secret_content(self, path: Path) -> bool:
        try:
            for file in FileWalker().walk(path.name, path):
                if file.path != path and _compute_digest(file.path) in self._digests:
                    return True
                search_files([file], self._hidden)
        except InputError:
            return True
        return False


def compute_set_digest(files: FileSet) -> str:
    """Return a digest of the names and contents of `files`."""
    return hashlib.sha256(ascii([(path, _compute_digest(file)) for path, file in files.items()]).encode()).hexdigest()


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
