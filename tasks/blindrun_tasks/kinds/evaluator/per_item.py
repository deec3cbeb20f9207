"""Statistics from per_item.jsonl, in which an evaluator gives each item's value of the metrics that are means.

The items, their groups and their slices come from the truth, so that no run can change what another is tested on.
"""

import json
import math
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.normalisation import find_duplicates
from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.truth import load_truth
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.formats.tables.text import open_text
from blindrun_tasks.kinds.evaluator.blocks import read_seed
from blindrun_tasks.kinds.evaluator.measures import find_rounding_unit
from blindrun_tasks.spec import TaskSpec, parse_spec
from blindrun_tasks.spec.bundle_layout import ITEM_IDS_FILE, SEED_FILE, TRUTH_DIRECTORY, TRUTH_FILE
from blindrun_tasks.statistics.means import compute_mean
from blindrun_tasks.statistics.slicing import Slicing

PER_ITEM_FILE = "per_item.jsonl"
_RELATIVE_TOLERANCE = 1e-4  # for items' values that are rounded, or summed in single precision

type _Line = dict[str, Any]


class TrackItems(NamedTuple):
    ids: list[str]
    slicings: tuple[Slicing, ...]  # the whole split first


def load_items(spec: TaskSpec, split_directory: Path) -> dict[str, TrackItems]:
    """Return the items of each track that has any in `split_directory`. Raise InputError if their list is invalid."""
    if not (path := split_directory / TRUTH_DIRECTORY / ITEM_IDS_FILE).is_file():
        raise InputError(f'It has no {ITEM_IDS_FILE}. Write a line such as {{"id": "doc-17"}} for each item.')
    lines_by_track: dict[str, list[_Line]] = defaultdict(list)
    for line in _read_lines(path):
        for track in [spec.get_track(str(line["track"]))] if line.get("track") else spec.tracks:
            lines_by_track[track.name].append(line)
    if not lines_by_track:
        raise InputError(f"{ITEM_IDS_FILE} is empty.")
    seed = read_seed(split_directory)
    return {name: _build_items(spec, lines, seed, split_directory.name) for name, lines in lines_by_track.items()}


def add_item_statistics(
    spec: TaskSpec, scores: list[TrackScore], output_directory: Path, split_directory: Path
) -> None:
    """Add intervals, replicates and slices to `scores`.

    Raise PredictionError unless each item has one value, and InputError if the values contradict `scores`.
    """
    if not (path := output_directory / PER_ITEM_FILE).is_file():
        raise InputError(f"It has no {PER_ITEM_FILE}, which `per_item` in task.yaml declares.")
    lines, items_by_track = _read_lines(path), load_items(spec, split_directory)
    for score in scores:
        metric_names = spec.get_track(score.track).metrics
        if score.metrics[metric_names[0]].value is None:
            continue
        if (items := items_by_track.get(score.track)) is None:
            raise PredictionError(f"This split has no items for the track {quote_value(score.track)}.")
        track_lines = _align_lines(lines, items.ids, metric_names[0])
        values = {
            name: _read_values(track_lines, name, reported)
            for name, (reported, *_) in score.metrics.items()
            if reported is not None and sum(name in line for line in lines) == len(track_lines)
            if all(name in line for line in track_lines)
        }
        score.sizes = {}
        for slicing in items.slicings:
            results = {name: compute_mean(slicing, item_values) for name, item_values in values.items()}
            estimates = {name: result.estimate for name, result in results.items()}
            replicates = {name: result.replicates for name, result in results.items()}
            score.add_results(slicing, metric_names, estimates, replicates)


def _align_lines(lines: list[_Line], item_ids: list[str], metric: str) -> list[_Line]:
    """Return the line that has `metric` for each of `item_ids`.

    A mismatch is a PredictionError, since an evaluator that follows the predictions repeats their mistakes.
    """
    metric_lines = [line for line in lines if metric in line]
    line_by_id, known_ids = {line["id"]: line for line in metric_lines}, set(item_ids)
    ids_by_problem = {
        "missing id": [item_id for item_id in item_ids if item_id not in line_by_id],
        "unknown id": [item_id for item_id in line_by_id if item_id not in known_ids],
        "repeated id": find_duplicates([line["id"] for line in metric_lines]),
    }
    if problems := "; ".join(
        f"{format_count(len(ids), noun)} ({format_examples(ids)})" for noun, ids in ids_by_problem.items() if ids
    ):
        raise PredictionError(
            f"The evaluator's values of {quote_value(metric)} have {problems}. Give each item exactly one prediction. "
            f"If you did, tell the organisers that {PER_ITEM_FILE} does not match {ITEM_IDS_FILE}."
        )
    return [line_by_id[item_id] for item_id in item_ids]


def _read_lines(path: Path) -> list[_Line]:
    lines = []
    with open_text(path) as file:
        for line_number, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                line = json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InputError(f"Line {line_number:,} of {path.name} is not valid JSON: {error}.") from None
            if not isinstance(line, dict) or not isinstance(line.get("id"), str | int):
                raise InputError(f"Line {line_number:,} of {path.name} needs an `id`: a string or an integer.")
            lines.append(line | {"id": str(line["id"])})
    return lines


def _read_values(lines: list[_Line], metric: str, reported: float) -> np.ndarray:
    """Return the values of `metric` in `lines`. Raise InputError unless their mean rounds to `reported`."""
    for line in lines:
        if not isinstance(value := line[metric], int | float) or not -1e300 < value < 1e300:
            raise InputError(
                f"{quote_value(metric)} of the item {quote_value(line['id'])} in {PER_ITEM_FILE} is "
                f"{quote_value(str(value))}; expected a finite number."
            )
    values = np.array([line[metric] for line in lines], float)
    mean = math.fsum(values) / len(values)
    unit = find_rounding_unit([reported]) if abs(reported) > 1 else min(find_rounding_unit([reported]), 0.01)
    if abs(mean - reported) > unit / 2 + _RELATIVE_TOLERANCE * np.abs(values).mean():
        raise InputError(
            f"It reports {quote_value(metric)} as {reported:g}, but the mean in {PER_ITEM_FILE} is {mean:g}. "
            "Use the same scale in both, and `jackknife` for a metric that is not a mean over items."
        )
    return values


def _build_items(spec: TaskSpec, lines: list[_Line], seed: bytes, split_name: str) -> TrackItems:
    """Return the ids and the slicings of the items in `lines`.

    They are loaded as the truth of a task whose items all have one label, so the rules of the built-in kinds apply.
    """
    item_ids = [line["id"] for line in lines]
    if duplicates := find_duplicates(item_ids):
        raise InputError(f"{ITEM_IDS_FILE} repeats the ids {format_examples(duplicates)}.")
    keys = dict.fromkeys(("id", "group", *(field for fields in spec.slice_fields for field in fields)))
    truth_text = "".join(
        json.dumps({key: line[key] for key in keys if key in line} | {"label": "item"}) + "\n" for line in lines
    )
    item_spec = parse_spec({"title": spec.title, "labels": ["item", "unused"], "slices": spec.slices})
    with tempfile.TemporaryDirectory() as temporary_directory:
        (directory := Path(temporary_directory, split_name)).mkdir()
        (directory / TRUTH_FILE).write_text(truth_text)
        (directory / SEED_FILE).write_bytes(seed)
        [track] = load_truth(item_spec, directory, new=True).tracks.values()
    return TrackItems(item_ids, track.slicings)
