"""Finding a table corpus's training, development and test files in a directory, by their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import has_table_suffix, split_table_name
from blindrun_tasks.formats.tables.model import split_name
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.file_discovery import get_release_paths, list_files, open_release

PART_PATTERNS = {
    "train": re.compile(r"train(ing)?(set|data)?"),
    "dev": re.compile(r"(dev|devel|development|val|valid|validation)(set|data)?"),
    "test": re.compile(r"test(ing)?(set|data)?"),
}
_LABEL_WORDS = frozenset({"gold", "reference", "truth", "labels", "label", "solution", "y"})
_SHARD_SUFFIX = re.compile(r"[-_]?(?P<index>\d+)-of-(?P<count>\d+)(-[0-9a-f]+)?$|^(part[-_])?\d{4,5}$")
_UNRELATED_NAME = re.compile(
    r"read.?me|licen[cs]e|guidelines?|requirements|dataset_(infos?|dict)\.|state\.json|cache-|sample.?submission",
    re.IGNORECASE,
)

type Shards = list[Path]  # the files of one table, in order


@dataclass
class PartFiles:
    """The files of a table corpus."""

    tables: dict[str, Shards] = field(default_factory=dict)  # by part: train, dev or test
    labels: dict[str, Shards] = field(default_factory=dict)  # the parts' separate tables of labels
    other_files: list[Path] = field(default_factory=list)  # of the same directories, such as texts and metadata
    notices: list[str] = field(default_factory=list)


def find_parts(name: str) -> list[str]:
    """Return the parts that a word of `name` denotes."""
    words = split_name(name)
    return [part for part, pattern in PART_PATTERNS.items() if any(map(pattern.fullmatch, words))]


@contextmanager
def open_part_files(path: Path, options: Options) -> Iterator[PartFiles]:
    """Yield the corpus's files. --dev, --test and --truth replace the same part in `path`."""
    files = PartFiles()
    with ExitStack() as stack:
        for role, release in get_release_paths(path, options).items():
            root = stack.enter_context(open_release(release))
            found = _classify_files(root, release, role, options.dataset)
            files.other_files += found.other_files
            files.notices += found.notices
            if role == "train":
                files.tables, files.labels = found.tables, found.labels
            elif role == "truth":
                files.labels["test"] = found.labels.get("test") or found.tables["test"]
            else:
                files.tables[role] = found.tables[role]
                files.labels.pop(role, None)
                files.labels |= {role: found.labels[role]} if role in found.labels else {}
        yield files


def _classify_files(root: Path, release: Path, role: str, dataset: str | None) -> PartFiles:
    """Return the files under `root`, the contents of `release`, which must include the part that `role` names."""
    required_part = "test" if role == "truth" else role
    all_files = list_files(root)
    if len(all_files) == 1:
        return PartFiles({required_part: all_files})
    paths = _select_tables(all_files)
    files = PartFiles(other_files=sorted(set(all_files) - set(paths)))
    groups = _group_shards(_select_dataset(paths, root, dataset, is_required=role == "train"))
    if len(groups) == 1:
        files.tables[required_part] = groups[0]
        return files
    skipped_names = []
    for shards in groups:
        relative_path = shards[0].relative_to(root)
        names = [name for name in reversed(relative_path.parts) if name]
        parts = next(filter(None, map(find_parts, names)), [])
        is_labels = any(not _LABEL_WORDS.isdisjoint(split_name(name)) for name in names)
        if len(parts) > 1 or not (parts or is_labels):
            skipped_names.append(str(relative_path))
            continue
        part = parts[0] if parts else "test"
        if (previous := (files.labels if is_labels else files.tables).setdefault(part, shards)) is not shards:
            raise InputError(
                t"Both {quote_value(str(previous[0].relative_to(root)))} and {quote_value(str(relative_path))} could "
                t"be the {part} {'labels' if is_labels else 'data'}. Keep one, or select a directory or a word of "
                t"the files' names with {OptionRef('dataset')}."
            )
    for part in files.labels.keys() - files.tables.keys():
        if part != "test" or role == "test":  # such as train_with_labels.csv
            files.tables[part] = files.labels.pop(part)
    if required_part not in files.tables and not (role == "truth" and "test" in files.labels):
        names = [str(shards[0].relative_to(root)) for shards in groups]
        examples = f" ({format_examples(names)})" if names else ""
        raise InputError(
            f"{release} contains {format_count(len(groups), 'table')}{examples}, and none "
            f"has {quote_value(required_part)} in its name. Pass the table's path."
        )
    if skipped_names:
        files.notices.append(
            f"Did not read {format_examples(skipped_names)}: the name does not say train, dev or test."
        )
    return files


def _select_tables(paths: list[Path]) -> list[Path]:
    """Return those of `paths` that may be tables. Any other .txt file is the text of one item."""

    def is_table(path: Path) -> bool:
        stem, suffix = split_table_name(path)
        if suffix == ".txt":
            return bool(find_parts(stem)) and text_counts[path.parent] <= 2 * len(PART_PATTERNS)
        return has_table_suffix(path)

    paths = [path for path in paths if not _UNRELATED_NAME.match(path.name)]
    text_counts = Counter(path.parent for path in paths if ".txt" in path.name.lower())
    return list(filter(is_table, paths)) or paths[:1] * (len(paths) == 1)


def _select_dataset(paths: list[Path], root: Path, dataset: str | None, *, is_required: bool) -> list[Path]:
    """Return the `paths` in a directory called `dataset`, or else those with its words in their relative path."""
    if not dataset:
        return paths
    words = f" {' '.join(split_name(dataset))} "
    selected = [path for path in paths if dataset in path.relative_to(root).parent.parts] or [
        path for path in paths if words in f" {' '.join(split_name(str(path.relative_to(root))))} "
    ]
    if not selected and is_required:
        names = format_examples(sorted({path.relative_to(root).parts[0] for path in paths}), 20)
        raise InputError(
            t"No table's path has {quote_value(dataset)}. Check {OptionRef('dataset')}: there are {names}."
        )
    return selected or paths


def _group_shards(paths: list[Path]) -> list[Shards]:
    """Return `paths` grouped by table. Raise InputError if a shard, such as train-00001-of-00002, is missing."""
    groups: dict[tuple[Path, str, str, int], Shards] = defaultdict(list)
    for path in paths:
        stem, _, suffixes = path.name.partition(".")
        match = _SHARD_SUFFIX.search(stem)
        name = stem[: match.start()] if match else stem
        groups[path.parent, name, suffixes, int(match["count"] or 0) if match else 0].append(path)
    for (*_, shard_count), shards in groups.items():
        if shard_count not in (0, len(shards)):
            raise InputError(
                f"{quote_value(shards[0].name)} is one of {shard_count:,} shards, but its directory has "
                f"{len(shards):,}. Download the dataset again."
            )
    return list(groups.values())
