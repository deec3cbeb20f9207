"""Functions that run in an isolated process. Their arguments and results are pickled."""

import json
import tempfile
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from blindrun_tasks.formats.archives import write_zip
from blindrun_tasks.kinds import evaluator
from blindrun_tasks.scoring import TrackScore, Truth, load_truth, score
from blindrun_tasks.spec import TaskSpec

_truths: dict[Hashable, Truth] = {}


def cache_truth(key: Hashable, spec: TaskSpec, split_directory: Path, retained_keys: Sequence[Hashable]) -> None:
    """Load a truth under `key`, and evict those that are not in `retained_keys`."""
    for evicted_key in _truths.keys() - retained_keys:
        del _truths[evicted_key]
    _truths[key] = load_truth(spec, split_directory)


def call_with_truth[T](key: Hashable, function: Callable[[Truth], T]) -> T:
    return function(_truths[key])


def compute_scores(truth: Truth, predictions: Path, track: str | None = None) -> list[TrackScore]:
    """Score `predictions`. A result that JSON cannot represent fails here, where it is not a database error."""
    scores = score(truth, predictions, track=track)
    json.dumps([result.as_json() for result in scores], allow_nan=False)
    return scores


def validate_predictions(truth: Truth, predictions: Path, track: str | None = None) -> None:
    """Raise the error that scoring `predictions` would raise, and discard the scores."""
    compute_scores(truth, predictions, track)


def write_evaluator_input(
    spec: TaskSpec, predictions: Path, zip_path: Path, split_directory: Path | None = None
) -> None:
    """Write the files of `predictions` to `zip_path`, laid out as an evaluator reads them."""
    with tempfile.TemporaryDirectory() as directory, zip_path.open("wb") as stream:
        evaluator.write_evaluator_input(spec, predictions, Path(directory), split_directory)
        write_zip(stream, Path(directory), Path(directory).rglob("*"))


def get_gold_labels(truth: Truth, track: str, item_ids: Sequence[str]) -> list[str]:
    return list(map(truth.tracks[track].format_target, item_ids))
