"""The initial README.md of a text task, which the site shows as the task's page."""

import json
import re
from collections.abc import Sequence

from blindrun_tasks.core.formatting import escape_unprintable
from blindrun_tasks.sources.base.draft import Track
from blindrun_tasks.sources.base.target_values import TARGET_HANDLERS
from blindrun_tasks.spec import TaskSpec, TrackSpec


def build_task_page(
    spec: TaskSpec, introduction: str, fields: str = "an `id` and a `text`", tracks: Sequence[Track] = ()
) -> str:
    """Return the page in Markdown: `introduction`, then the input and output formats.

    `fields` describes an input line.
    """
    output_format = _describe_tracks(spec, tracks) if len(spec.tracks) > 1 else _describe_single_track(spec.tracks[0])
    return f"""{introduction.strip()}

## What a system does

It reads `$inputDataset/items.jsonl`, where each line has {fields}.
Labelled data is in `$trainDataset`.

It writes `$outputDir/predictions.jsonl` (or .csv, .tsv) with {output_format}

{_describe_ranking(spec)}
"""


def _describe_ranking(spec: TaskSpec) -> str:
    if len({track.metrics[0] for track in spec.tracks}) == 1:
        return f"Systems are ranked by `{spec.tracks[0].metrics[0]}`."
    return f"Systems are ranked by {', '.join(f'`{track.metrics[0]}` in `{track.name}`' for track in spec.tracks)}."


def _describe_single_track(track: TrackSpec) -> str:
    return f"an `id` and {_name_target(track)} for every item.\n{_describe_labels(track)}"


def _name_target(track: TrackSpec) -> str:
    field = track.kind_declaration.target.field
    return f"its `{field}`" if field.endswith("s") else f"a `{field}`"


def _describe_tracks(spec: TaskSpec, tracks: Sequence[Track]) -> str:
    scope = "that lists it under `tracks`" if any(track.test_subset for track in tracks) else "of the input"
    track_lines = (
        f"- `{track.name}`{f' ({format_code_span(track.title)})' * (track.title != track.name)}. "
        f"{_describe_labels(track)}"
        for track in spec.tracks
    )
    targets = set(map(_name_target, spec.tracks))
    target = targets.pop() if len(targets) == 1 else "that track's field"
    return (
        f"an `id`, a `track` and {target} in each line.\n"
        f"Submit to any of the tracks, with a prediction for every item {scope}. Predictions for items that have no "
        "label in a track are ignored. Each line of the training data names its `track`.\n\n" + "\n".join(track_lines)
    )


def _describe_labels(track: TrackSpec) -> str:
    if handler := TARGET_HANDLERS.get(field := track.kind_declaration.target.field):
        description, example = handler.describe_format(track.labels)
        labels = f" The labels are {', '.join(map(format_code_span, track.labels))}." if track.labels else ""
        line = json.dumps({field: example}, ensure_ascii=False)[1:-1]
        return f"`{field}` is {description}, as in {format_code_span(line)}.{labels}"
    score_hint = (
        f" Add a `score` for {format_code_span(track.positive)} to get `roc_auc` too." if track.positive else ""
    )
    return f"The labels are {', '.join(map(format_code_span, track.labels))}.{score_hint}"


def format_code_span(text: str) -> str:
    """Return `text` as a Markdown code span that its content cannot close."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{escape_unprintable(text)}{padding}{fence}"
