"""Selecting the files of a directory that belong to a code submission."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError

MAX_CODE_FILES = 10_000
# By increasing precedence.
IGNORE_FILES = (".dockerignore", ".gitignore", ".blindrunignore")
# No ignore file can include these again.
EXCLUDED_NAMES = frozenset(
    {".git", ".hg", ".svn", ".env", ".DS_Store", "__MACOSX", "__pycache__", "node_modules"}
    | {".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"}
)
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
IGNORE_HINT = "List what the system does not need in a file .blindrunignore, with the syntax of .gitignore."


@dataclass(frozen=True)
class _IgnoreRules:
    directory: Path
    patterns: GitIgnoreSpec

    def check_path(self, path: Path, *, is_directory: bool) -> bool | None:
        """Return whether the rules ignore `path`, or None if none of them matches it."""
        return self.patterns.check_file(path.relative_to(self.directory).as_posix() + "/" * is_directory).include


def select_files(
    directory: Path, *, max_bytes: int, ignore_files: Sequence[str] = IGNORE_FILES, in_repository: bool = False
) -> dict[str, Path]:
    """Return the files of `directory` by their relative names, without those that `ignore_files` exclude.

    With `in_repository`, the rules of the enclosing git repository apply too. Raise InputError for an exceeded limit.
    """
    root, files, sizes = directory.resolve(), {}, {}
    for path in iter_files(root, ignore_files=ignore_files, in_repository=in_repository):
        name = path.relative_to(root).as_posix()
        _check_file(name, path, root)
        files[name], sizes[name] = path, path.stat().st_size
        if len(files) > MAX_CODE_FILES:
            raise InputError(f"The code has more than {MAX_CODE_FILES:,} files. {IGNORE_HINT}")
    if not files:
        raise InputError("The code has no files, or its ignore files exclude all of them.")
    if (total_bytes := sum(sizes.values())) > max_bytes:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"The code has {total_bytes:,} bytes; the limit is {max_bytes:,}. The largest file is "
            f"{quote_value(largest)}, with {sizes[largest]:,} bytes. {IGNORE_HINT}"
        )
    return dict(sorted(files.items()))


def iter_files(
    directory: Path, *, ignore_files: Sequence[str] = IGNORE_FILES, in_repository: bool = False
) -> Iterator[Path]:
    """Yield the paths under the resolved `directory` that are neither ignored nor directories. No link is followed."""
    return _walk_directory(directory, _read_repository_rules(directory) if in_repository else [], ignore_files)


def _walk_directory(directory: Path, rules: list[_IgnoreRules], ignore_files: Sequence[str]) -> Iterator[Path]:
    rules = rules + [found for name in ignore_files if (found := _read_rules(directory / name, directory))]
    for path in sorted(directory.iterdir()):
        is_directory = path.is_dir()
        verdicts = (candidate.check_path(path, is_directory=is_directory) for candidate in reversed(rules))
        if path.name in EXCLUDED_NAMES or next((verdict for verdict in verdicts if verdict is not None), False):
            continue
        if is_directory and any(os.path.lexists(path / marker) for marker in ENVIRONMENT_MARKERS):
            continue
        if is_directory and not path.is_symlink():
            # Docker reads only the .dockerignore at the top.
            yield from _walk_directory(path, rules, [name for name in ignore_files if name != ".dockerignore"])
        else:
            yield path


def _read_repository_rules(directory: Path) -> list[_IgnoreRules]:
    """Return the rules that the git repository around `directory` defines outside it."""
    top = next((parent for parent in (directory, *directory.parents) if (parent / ".git").exists()), None)
    if top is None:
        return []
    parents = [parent for parent in reversed(directory.parents) if parent.is_relative_to(top)]
    rules = [_read_rules(top / ".git/info/exclude", top), *(_read_rules(path / ".gitignore", path) for path in parents)]
    # A directory that the repository ignores as a whole is not part of it.
    if any(
        found and found.directory != directory and found.check_path(directory, is_directory=True) for found in rules
    ):
        return []
    return [found for found in rules if found]


def _read_rules(path: Path, directory: Path) -> _IgnoreRules | None:
    if not path.is_file():
        return None
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    if path.name == ".dockerignore":  # its patterns are relative to the directory, with or without a slash
        patterns = (line.strip() for line in lines if line.strip() and not line.startswith("#"))
        lines = [
            "!" * line.startswith("!") + "/" + line.lstrip("!").removeprefix("./").lstrip("/") for line in patterns
        ]
    try:
        return _IgnoreRules(directory, GitIgnoreSpec.from_lines(lines))
    except ValueError as error:
        raise InputError(f"{path.name} has an invalid pattern: {quote_value(str(error))}.") from None


def _check_file(name: str, path: Path, root: Path) -> None:
    if not path.is_file() or not path.resolve().is_relative_to(root):
        raise InputError(
            f"{quote_value(name)} is a special file, or a link that does not lead to a file in the directory. "
            f"Replace it with a copy. {IGNORE_HINT}"
        )
    # In an image's layer, a name with the prefix .wh. deletes a file.
    if not name.isprintable() or "\\" in name or "/.wh." in f"/{name}":
        raise InputError(f"The file name {quote_value(name)} cannot be stored in an image. Rename the file.")
