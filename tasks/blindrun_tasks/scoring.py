"""Scoring a run: `load_truth` once for a split, then `score` for each set of predictions."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.truth import Truth, load_truth
from blindrun_tasks.declarations.kinds import get_kind
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.formats.archives import open_unpacked
from blindrun_tasks.kinds import load_scorer
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.validation.output_requirements import compute_output_limits

__all__ = ["SCORER_VERSION", "TrackScore", "Truth", "check_format", "get_scorer_version", "load_truth", "score"]

# Increment this with any change that gives the same predictions different values or replicates.
SCORER_VERSION = 1


def get_scorer_version(kind: str) -> int:
    """Return the scorer's version for tasks of `kind`. Scores of different versions are never tested together."""
    return SCORER_VERSION + get_kind(kind).scorer_revision


def score(truth: Truth, predictions: Path, *, track: str | None = None) -> list[TrackScore]:
    """Score `predictions`, a file, directory or archive, on each track that it covers, or on `track` alone."""
    if track is not None:
        track = truth.spec.get_track(track).name
    with _open_predictions(truth.spec.model_copy(update={"limits": compute_output_limits(truth)}), predictions) as path:
        return load_scorer(truth.spec).score_predictions(truth, path, track)


def check_format(spec: TaskSpec, predictions: Path, *, track: str | None = None) -> None:
    """Raise PredictionError for an error that needs no truth: syntax, columns, tracks, labels, scores, repeated ids."""
    if track is not None:
        track = spec.get_track(track).name
    # An evaluator task has its own rule for which archives are unpacked.
    with nullcontext(predictions) if spec.evaluator else _open_predictions(spec, predictions) as path:
        load_scorer(spec).check_format(spec, path, track)


@contextmanager
def _open_predictions(spec: TaskSpec, predictions: Path) -> Iterator[Path]:
    try:
        with open_unpacked(
            Path(predictions), max_bytes=spec.limits.output_bytes, max_files=spec.limits.output_files
        ) as path:
            yield path
    except InputError as error:
        raise PredictionError(str(error)) from None
