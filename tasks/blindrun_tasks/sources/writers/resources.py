"""Copying and validation of the organiser's public files, such as a lexicon or word vectors, for train/resources/."""

import filecmp
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.core.normalisation import normalise_text
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import MAX_DEPTH, is_ignored_name, list_visible_files
from blindrun_tasks.spec.bundle_layout import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES
from blindrun_tasks.validation.public_data_leaks import search_for_texts

RESOURCES_DIRECTORY = Path("train", "resources")
_LICENCE_FILE_PATTERN = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
_HINT = "Every team can read the resources, so pass only the lexicon or vectors, in a separate directory."


def add_resources(
    bundle: Path, resources: Sequence[Path], *, input_paths: Sequence[Path], published_texts: Iterable[str]
) -> list[str]:
    """Copy each of `resources` under its name into the unfinished `bundle`, and return notices.

    A resource must not overlap or copy `input_paths`. `check_bundle` searches the resources for a hidden split's texts.
    `published_texts` are those of a test split whose labels are public, which systems must not receive either.
    """
    if not resources:
        return []
    copies: dict[Path, Path] = {}
    names = {path.name.casefold() for path in (bundle / RESOURCES_DIRECTORY).glob("*")}
    for resource in {Path(path).resolve(): Path(path) for path in resources}.values():
        name = resource.resolve().name if resource.name in ("", "..") else resource.name
        _reject_overlap(resource, bundle, input_paths)
        if name.casefold() in names:
            raise InputError(f"Two resources are called {quote_value(name)}. Rename one.")
        names.add(name.casefold())
        copies |= {
            RESOURCES_DIRECTORY / name / file.relative_to(resource): file
            for file in _list_resource_files(resource, name)
        }
    _check_bundle_limits(bundle, copies)
    _reject_input_copies(copies.values(), input_paths)
    for target, file in copies.items():
        (bundle / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, bundle / target)
    texts = set(map(normalise_text, published_texts)) - {""}
    return search_for_texts(bundle, [bundle / target for target in copies], {"test": texts}) if texts else []


def _list_resource_files(resource: Path, name: str) -> list[Path]:
    if not resource.exists():
        raise InputError(f"The resource {resource} does not exist.")
    files = [] if is_ignored_name(name) else [resource] if resource.is_file() else list_visible_files(resource)
    if not files:
        raise InputError(f"The resource {resource} has no file to copy. Hidden files and links are skipped.")
    return files


def _reject_overlap(resource: Path, bundle: Path, input_paths: Sequence[Path]) -> None:
    resource_path = resource.resolve()
    for source in (path.resolve() for path in input_paths):
        if source.is_relative_to(resource_path) or resource_path.is_relative_to(source):
            relation = "contains" if source.is_relative_to(resource_path) else "is part of"
            raise InputError(f"The resource {resource} {relation} the task's input data. {_HINT}")
    if bundle.resolve().is_relative_to(resource_path):
        raise InputError(f"The bundle would be written inside the resource {resource}. Choose another path with -o.")


def _reject_input_copies(files: Iterable[Path], input_paths: Sequence[Path]) -> None:
    """Raise InputError if one of `files` equals an input file.

    The search for texts would miss a file that has only labels.
    """
    by_size = defaultdict(list)
    for source in input_paths:
        for original in list_visible_files(source) if source.is_dir() else [source]:
            by_size[original.stat().st_size].append(original)
    by_size.pop(0, None)
    for file in (file for file in files if not _LICENCE_FILE_PATTERN.match(file.name)):
        for original in by_size.get(file.stat().st_size, ()):
            if filecmp.cmp(file, original, shallow=False):
                raise InputError(f"The resource {file} is a copy of the data's {quote_value(original.name)}. {_HINT}")


def _check_bundle_limits(bundle: Path, copies: dict[Path, Path]) -> None:
    """Raise InputError if `copies` would exceed the bundle's limits on file count, size or depth."""
    files = [*list_visible_files(bundle), *copies.values()]
    if len(files) >= MAX_BUNDLE_FILES or sum(file.stat().st_size for file in files) >= MAX_BUNDLE_BYTES:
        raise InputError(
            f"The limit for a bundle is {MAX_BUNDLE_FILES:,} files and {MAX_BUNDLE_BYTES >> 30} GiB, "
            "and the resources would exceed it. Remove some resources."
        )
    if too_deep := [file for target, file in copies.items() if len(target.parts) > MAX_DEPTH]:
        raise InputError(f"{too_deep[0]} would be more than {MAX_DEPTH} directories deep in the bundle. Move it up.")
