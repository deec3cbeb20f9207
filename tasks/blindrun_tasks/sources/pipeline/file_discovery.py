"""Discovery of a corpus's files in PATH and in the separate releases of its test set and truth."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_archive, list_visible_files, open_unpacked
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.spec.bundle_layout import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES

# In order of precedence: test_gold.csv is the truth.
_PART_PATTERNS = {
    "truth": r"gold|reference|truth|labels",
    "test": r"test(set|ing)?",
    "train": r"train(set|ing)?",
    "dev": r"dev|val|valid|validation",
}
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json", ".txt")
_DOCUMENTATION_PATTERN = r"read ?me|licen[cs]e|guidelines?"


@dataclass(frozen=True)
class NamingConvention:
    """A corpus's file naming convention.

    Patterns match complete words of a file's name, or else of its directories' names.
    """

    example: str
    subsets: Mapping[str, str] = field(default_factory=dict)
    shared_files: bool = False  # a file may serve all subsets
    unrelated: str = _DOCUMENTATION_PATTERN  # the pattern of files to ignore


@dataclass
class CorpusFiles:
    """The discovered files of a corpus."""

    paths: dict[tuple[str, str], Path]  # by part (train, dev, test or truth) and subset
    notices: list[str] = field(default_factory=list)


@contextmanager
def open_release(path: Path, should_unpack: Callable[[Path], bool] = is_archive) -> Iterator[Path]:
    """Yield `path`, or a temporary directory with its contents if `should_unpack`, within a bundle's size limits."""
    with open_unpacked(
        path, max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES, should_unpack=should_unpack
    ) as root:
        yield root


def list_files(path: Path) -> list[Path]:
    """Return the visible files under the directory `path`, or `path` itself if it is a file."""
    return list_visible_files(path) if path.is_dir() else [path]


@contextmanager
def open_single_table(path: Path, stem: str = "") -> Iterator[Path]:
    """Yield the file `path`, or the file named `stem` or the only file in that directory or archive."""
    with open_release(path) as root:
        files = list_files(root)
        candidates = [file for file in files if file.stem.lower() == stem] or files
        if len(candidates) != 1:
            detail = f", and not one named {stem}" if stem else ""
            raise InputError(f"{path} contains {format_count(len(files), 'file')}{detail}. Pass the table's path.")
        yield candidates[0]


def get_release_paths(path: Path, options: Options) -> dict[str, Path]:
    """Return `path`, --dev, --test and --truth by part, without those that are not set."""
    releases = {"train": path, "dev": options.dev, "test": options.test, "truth": options.truth}
    return {part: Path(release) for part, release in releases.items() if release}


@contextmanager
def open_named_files(path: Path, options: Options, naming: NamingConvention) -> Iterator[CorpusFiles]:
    """Yield the files that match `naming`. A file in --test or --truth replaces the same part in `path`."""
    files = CorpusFiles({})
    with ExitStack() as stack:
        for role, release in get_release_paths(path, options).items():
            paths = _classify_files(stack.enter_context(open_release(release)), role, naming, files)
            if not any(part == role or "train" not in (part, role) for part, _ in paths):
                raise InputError(f"{release} has no {role} file of this corpus. Its files are {naming.example}.")
            files.paths |= paths
        yield files


def _classify_files(root: Path, role: str, naming: NamingConvention, files: CorpusFiles) -> dict[tuple[str, str], Path]:
    """Return the files under `root` by part and subset. `role` is the release's part: train, test or truth."""
    tables = [path for path in list_files(root) if path == root or path.suffix.lower() in _SUFFIXES]
    tables = [
        path
        for path in tables
        if not _match_names([path.name], {"unrelated": f"{_DOCUMENTATION_PATTERN}|{naming.unrelated}"})
    ]
    known_subsets = {subset for _, subset in files.paths}
    paths: dict[tuple[str, str], Path] = {}
    skipped_names = []
    for path in tables:
        names = [path.name, *(directory.name for directory in path.relative_to(root).parents)]
        part = role if path == root else _match_names(names, _PART_PATTERNS) or (role if len(tables) == 1 else "")
        subset = _match_names(names, naming.subsets)
        if not subset and role != "train" and len(known_subsets) == 1:
            (subset,) = known_subsets
        if role != "train" and part in ("train", "dev"):
            continue
        if not part or (naming.subsets and not subset and not naming.shared_files):
            skipped_names.append(path.name)
        elif (previous := paths.setdefault((part, subset), path)) != path:
            duplicates = " and ".join(quote_value(str(duplicate.relative_to(root))) for duplicate in (previous, path))
            raise InputError(f"{duplicates} are the same part of the corpus. Keep one.")
    files.notices += (
        [f"Did not read {format_examples(skipped_names)}: unrecognised file name."] if skipped_names else []
    )
    if role == "truth":
        # A labelled release is often the test files again, under the same names.
        return {("truth", subset): paths.get(("truth", subset), path) for (_, subset), path in paths.items()}
    return paths


def _match_names(names: list[str], patterns: Mapping[str, str]) -> str:
    """Return the key of the first of `patterns` that matches a word of `names`, which are tried in order, or ""."""
    for name in names:
        words = re.sub(r"[^a-z]+", " ", name.lower())
        for key, pattern in patterns.items():
            if re.search(rf"\b({pattern})\b", words):
                return key
    return ""
