"""The section of a starter kit's README that shows each track's prediction format."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from blindrun_tasks.declarations.kinds import InputLayout
from blindrun_tasks.spec import TaskSpec, TrackSpec


class _FieldFormat(NamedTuple):
    description: str
    build_example: Callable[[list[str]], Any]  # takes the track's labels


_FORMATS = {
    "label": _FieldFormat("one of the track's labels", lambda labels: labels[0]),
    "labels": _FieldFormat("a list of the labels that apply, which may be empty", lambda labels: labels[:2]),
    "spans": _FieldFormat(
        "a list of spans, which may be empty. Offsets count the characters of `text` from 0, and the end is excluded",
        lambda labels: [[0, 4, *labels[:1]], [10, 17, *labels[-1:]]],
    ),
    "distribution": _FieldFormat(
        "each label's probability. They sum to 1",
        lambda labels: dict.fromkeys(labels, 0.0) | dict(zip(labels, (0.75, 0.25), strict=False)),
    ),
    "value": _FieldFormat("a number", lambda labels: 0.42),
}


def describe_prediction_format(spec: TaskSpec) -> str:
    """Return a Markdown section with an example line for each track, or "" if predictions are not JSON Lines."""
    if spec.kind_declaration.input_layout not in (InputLayout.ITEMS, InputLayout.GRAPH):
        return ""
    fields = dict.fromkeys(track.kind_declaration.target.field for track in spec.tracks)
    descriptions = [f"- `{field}` is {_FORMATS[field].description}." for field in fields]
    if any(map(_has_score, spec.tracks)):
        descriptions.append("- `score` is optional. It is the probability of the positive label, whatever `label` is.")
    lines = [
        "## Predictions\n",
        "`$outputDir/predictions.jsonl` has one line for each item of each track, with the item's `id`:\n",
        "```json",
        *(json.dumps(_build_example(track), ensure_ascii=False) for track in spec.tracks),
        "```\n",
        *descriptions,
    ]
    return "\n".join(lines) + "\n\n"


def _has_score(track: TrackSpec) -> bool:
    return track.kind_declaration.target.is_class and track.positive is not None


def _build_example(track: TrackSpec) -> dict[str, Any]:
    field = track.kind_declaration.target.field
    example = {"id": "ITEM_ID", "track": track.name, field: _FORMATS[field].build_example(track.labels)}
    return example | ({"label": track.positive, "score": 0.9} if _has_score(track) else {})
