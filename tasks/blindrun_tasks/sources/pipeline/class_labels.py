"""The names of a Hugging Face dataset's classes, whose tables hold only each class's index."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

UNLABELLED = "-1"  # the value of a ClassLabel whose label is withheld
_MAX_METADATA_BYTES = 4 << 20
# Metadata is optional, so any that has another structure than expected is ignored.
_METADATA_ERRORS = (AttributeError, KeyError, TypeError, ValueError, RecursionError, yaml.YAMLError)


def read_class_names(table: Path, other_files: Sequence[Path]) -> dict[str, list[str]]:
    """Return the class names of each ClassLabel column of `table`, from the nearest metadata in `other_files`."""
    readers = {"dataset_info.json": _read_dataset_info, "README.md": _read_dataset_card}
    paths = [path for path in other_files if path.name in readers and path.parent in table.parents]
    for path in sorted(paths, key=lambda path: (-len(path.parts), path.name == "README.md")):
        with suppress(*_METADATA_ERRORS):
            is_small = path.stat().st_size <= _MAX_METADATA_BYTES
            if is_small and (names := readers[path.name](path.read_text(encoding="utf-8"), table)):
                return names
    return {}


def replace_class_indices(cells: Sequence[str], names: list[str]) -> list[str]:
    """Return `cells` with each class index, alone or in a JSON list, replaced by its name, and -1 by ""."""
    names_by_index = {str(index): name for index, name in enumerate(names)}
    if set(cells) <= set(names):  # The names may be numbers themselves.
        return list(cells)
    replacements = names_by_index | {UNLABELLED: ""}
    for cell in set(cells):
        if cell.startswith("["):
            with suppress(*_METADATA_ERRORS):
                replacements[cell] = json.dumps([names_by_index[str(index)] for index in json.loads(cell)])
    return [replacements.get(cell, cell) for cell in cells]


def _read_dataset_info(text: str, table: Path) -> dict[str, list[str]]:
    return _parse_features(json.loads(text)["features"])


def _parse_features(features: dict[str, Any]) -> dict[str, list[str]]:
    def iter_names() -> Iterator[tuple[str, list[str]]]:
        for column, feature in features.items():
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                yield column, _format_names(feature["names"])

    return dict(iter_names())


def _read_dataset_card(text: str, table: Path) -> dict[str, list[str]]:
    """Return the class names in the front matter of the dataset card `text`, for the configuration of `table`."""
    front_matter = text.removeprefix("---").partition("\n---")[0] if text.startswith("---") else ""
    configurations = yaml.load(front_matter, yaml.BaseLoader)["dataset_info"]
    if isinstance(configurations, dict):
        configurations = [configurations]
    if len(configurations) > 1:
        directory_names = {"default" if name == "data" else name for name in table.parent.parts[-2:]}
        configurations = [entry for entry in configurations if entry["config_name"] in directory_names]
    [configuration] = configurations
    names = {}
    for feature in configuration["features"]:
        data_type = feature.get("dtype") or feature.get("sequence") or feature.get("list")
        if isinstance(data_type, dict) and "class_label" in data_type:
            names[feature["name"]] = _format_names(data_type["class_label"]["names"])
    return names


def _format_names(names: list[Any] | dict[str, Any]) -> list[str]:
    values = [names[str(index)] for index in range(len(names))] if isinstance(names, dict) else names
    return list(map(str.strip, values))
