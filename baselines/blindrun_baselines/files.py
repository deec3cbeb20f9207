"""Readers of a bundle's training and input directories, and the writer of predictions."""

import json
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.target_values import CLASS_FIELD, TARGET_FORMATS
from blindrun_baselines.texts import Edge, Text

# dev.jsonl is reserved for choosing hyperparameters.
TRAINING_FILES = ("train.jsonl", "shots.jsonl")
EDGES_FILE = "edges.jsonl"
METADATA_FIELDS = ("id", "lang", "domain", "group")
_NON_CONTEXT_FIELDS = {*METADATA_FIELDS, "text", "track", "tracks", "source_id"}


@dataclass(frozen=True)
class Example:
    text: str
    label: Any  # a string if `field` is "label", and otherwise that field's target
    track: str | None = None
    field: str = CLASS_FIELD


@dataclass(frozen=True)
class Item:
    id: str
    text: str
    track: str | None = None
    tracks: list[str] | None = None  # the tracks that include the item; None means all

    def is_in_track(self, track: str | None) -> bool:
        return (self.track or track) == track and (track is None or self.tracks is None or track in self.tracks)


@dataclass(frozen=True)
class Prediction:
    id: str
    label: Any  # as in `Example`
    score: float | None = None
    track: str | None = None
    field: str = CLASS_FIELD

    def to_record(self) -> dict[str, Any]:
        record = {"id": self.id, self.field: self.label, "score": self.score, "track": self.track}
        return {key: value for key, value in record.items() if value is not None}


def read_examples(
    folder: Path, names: Sequence[str] = TRAINING_FILES, *, fields: Container[str] = (CLASS_FIELD,)
) -> list[Example]:
    """Return the labelled texts in the files `names` of the directory `folder`. Missing files are skipped.

    So are lines whose target is not in one of `fields`, which belong to tracks of other kinds.
    """
    paths = [folder / name for name in names if (folder / name).is_file()]
    examples = [Example(**record) for path in paths for record in _read_records(path, has_targets=True)]
    if not examples:
        raise BaselineError(
            f"{folder} has no labelled texts in {' or '.join(names)}. Set --train to a bundle's train/ directory."
        )
    if not (selected := [example for example in examples if example.field in fields]):
        raise BaselineError(
            f'The training lines in {folder} have "{examples[0].field}" as their target, and this system or command '
            f'needs one class in "{CLASS_FIELD}". `blindrun-baseline list` shows the kinds of each system.'
        )
    return selected


def read_items(directory: Path) -> list[Item]:
    path = directory / "items.jsonl"
    if not path.is_file():
        raise BaselineError(
            f"{directory} has no items.jsonl or <lang>/<id>.xml. Set -i to a bundle's splits/<name>/input/."
        )
    items = [Item(**record) for record in _read_records(path, has_targets=False)]
    if not items:
        raise BaselineError(f"{path} is empty. Recreate the bundle with `blindrun prepare`.")
    return items


def read_edges(directory: Path) -> list[Edge]:
    """Return the edges in `directory`, or an empty list if it is not a network task's."""
    edges = []
    for location, record in _read_json_lines(directory / EDGES_FILE) if is_network(directory) else ():
        source, target, count = record.get("source"), record.get("target"), str(record.get("count", 1))
        if not (isinstance(source, str) and isinstance(target, str) and re.fullmatch(r"[1-9]\d{0,17}", count)):
            raise BaselineError(f'{location} needs a "source" and a "target", and an integer "count" of at least 1.')
        edges.append(Edge(source, target, int(count)))
    return edges


def is_network(directory: Path) -> bool:
    return (directory / EDGES_FILE).is_file()


def write_predictions(predictions: Iterable[Prediction], output_directory: Path) -> Path:
    """Write predictions.jsonl in `output_directory`, and return its path."""
    output_directory.mkdir(parents=True, exist_ok=True)
    path = output_directory / "predictions.jsonl"
    path.write_text("".join(json.dumps(prediction.to_record()) + "\n" for prediction in predictions))
    return path


def _read_records(path: Path, *, has_targets: bool) -> list[dict[str, Any]]:
    has_users = is_network(path.parent)
    return [
        _parse_record(record, location, has_targets, path.name == "shots.jsonl", has_users)
        for location, record in _read_json_lines(path)
    ]


_DECODER = json.JSONDecoder(parse_int=str)


def _read_json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location, for error messages, and the JSON object of each non-empty line of `path`."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for line_number, line in enumerate(lines, 1):
                if line.strip():
                    yield (location := f"{path}, line {line_number}"), _parse_object(line, location)
    except UnicodeDecodeError:
        raise BaselineError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _parse_object(line: str, location: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(record := _DECODER.decode(line), dict):
            return record
    raise BaselineError(f"{location} is not a JSON object. Write one per line, as `blindrun prepare` does.")


def _parse_record(
    record: dict[str, Any], location: str, has_target: bool, is_shot: bool, is_user: bool
) -> dict[str, Any]:
    """Validate `record`, and return the keyword arguments of its `Example` if `has_target`, or else of its `Item`."""
    fields = ["text"] if has_target else ["id", "text"]
    fields += [] if record.get("track") is None else ["track"]
    for field in fields:
        if not isinstance(record.get(field), str):
            raise BaselineError(f'{location} needs a string as its "{field}".')
    arguments = {field: record[field] for field in fields}
    if has_target:
        arguments["field"], arguments["label"] = _parse_target(record, location)
    elif record.get("tracks") is not None:
        if not isinstance(record["tracks"], list):
            raise BaselineError(f'{location} needs a list of names as its "tracks".')
        arguments["tracks"] = record["tracks"]
    metadata = {field: record[field] for field in METADATA_FIELDS if isinstance(record.get(field), str)}
    context = {
        field: value
        for field, value in record.items()
        if isinstance(value, str) and field not in _NON_CONTEXT_FIELDS and field != arguments.get("field")
    }
    if context:
        metadata["context"] = context
    text = Text(record["text"], shot=is_shot, posts=tuple(record["text"].splitlines()) if is_user else (), **metadata)
    return arguments | {"text": text}


def _parse_target(record: dict[str, Any], location: str) -> tuple[str, Any]:
    """Return the field and the value of the target in the training line `record`."""
    fields = [field for field in TARGET_FORMATS if field in record] or [CLASS_FIELD]
    for field in fields:
        with suppress(ValueError, TypeError, OverflowError):
            return field, TARGET_FORMATS[field].parse(record.get(field))
    raise BaselineError(f'{location} needs {TARGET_FORMATS[fields[0]].description} as its "{fields[0]}".')
