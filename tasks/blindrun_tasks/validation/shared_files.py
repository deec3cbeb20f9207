"""Checking the stored files that a site shares with teams for overlap with a task's hidden splits."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.declarations.kinds import InputLayout, Kind
from blindrun_tasks.errors import InputError
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE
from blindrun_tasks.validation.hidden_data import compare_item_texts, read_hidden_data, read_item_texts
from blindrun_tasks.validation.nested_files import FileWalker, PlainFile
from blindrun_tasks.validation.public_data_leaks import HiddenData, search_files

# In an evaluator's image these hold the operating system and libraries, which would use up the search's budget.
_SYSTEM_PATHS = re.compile(
    r"^(\./)?(usr/(local/)?)?(s?bin|lib\w*|share|include|etc|var/lib)/|/site-packages/|^opt/conda/"
)


@dataclass(frozen=True)
class SharedFiles:
    description: str
    split: str  # empty unless the files are a split's
    inputs: Path | None  # a zip of the split's inputs
    other_files: tuple[Path, ...]


@dataclass(frozen=True)
class HiddenFiles:
    split: str
    inputs: Path  # a zip, as are the next two
    truth: Path
    smoke_inputs: Path


def check_shared_files(kind: Kind, comparisons: Mapping[SharedFiles, Sequence[HiddenFiles]]) -> list[list[str]]:
    """Raise InputError if a key of `comparisons` discloses one of its hidden splits, in a task of the given `kind`.

    Return each key's warnings about small overlaps, if it is a split other than smoke. A bundle's check has the rest.
    """

    @cache
    def load_hidden_data(files: HiddenFiles) -> HiddenData:
        return read_hidden_data(kind, files.split, *map(_walk_archive, (files.inputs, files.truth, files.smoke_inputs)))

    warnings = []
    for shared, hidden_files in comparisons.items():
        try:
            overlaps = _compare_files(kind, shared, list(map(load_hidden_data, hidden_files)))
        except InputError as error:
            raise InputError(t"Teams could get a hidden split through {shared.description}. {error}") from None
        warnings.append(overlaps if shared.split not in ("", "smoke") else [])
    return warnings


def _compare_files(kind: Kind, shared: SharedFiles, hidden: list[HiddenData]) -> list[str]:
    warnings = []
    walker = FileWalker(skipped_members=None if shared.split else _SYSTEM_PATHS)
    inputs: Iterable[PlainFile] = walker.walk(shared.split, shared.inputs) if shared.inputs else ()
    if shared.inputs and not kind.has_evaluator:
        texts, name = read_item_texts(_walk_archive(shared.inputs)), f"The split {quote_value(shared.split)}"
        warnings = [warning for data in hidden for warning in compare_item_texts(name, texts, data)]
        has_only_feeds = kind.input_layout is InputLayout.FEEDS
        inputs = () if has_only_feeds else (file for file in inputs if file.name != f"{shared.split}/{ITEMS_FILE}")
    other_files = (file for path in shared.other_files for file in walker.walk(shared.split or path.stem, path))
    return warnings + search_files(chain(other_files, inputs), hidden, walker.incomplete)


def _walk_archive(path: Path) -> Iterator[PlainFile]:
    return FileWalker().walk("", path)
