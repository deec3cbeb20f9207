"""Turning an evaluator's output into scores, with the statistics that task.yaml declares."""

import math
from pathlib import Path

import numpy as np

from blindrun_tasks.core.formatting import escape_unprintable, format_examples, quote_value
from blindrun_tasks.data.results import Interval, SliceSize, TrackScore
from blindrun_tasks.errors import EvaluatorError, InputError, PredictionError
from blindrun_tasks.formats.archives import open_unpacked
from blindrun_tasks.kinds.evaluator.blocks import Blocks, load_blocks
from blindrun_tasks.kinds.evaluator.measures import find_metric_value, find_rounding_unit, read_measures
from blindrun_tasks.kinds.evaluator.per_item import add_item_statistics
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.statistics.jackknife import MAX_BLOCKS, draw_multipliers, estimate_jackknife

INVALID_SUBMISSION_FILE = "invalid_submission.txt"
MAX_MESSAGE_BYTES = 2000
SUBSET_RESULTS_DIRECTORY = ".jackknife"  # has a directory for each block; see `blindrun_runners.sandbox.jackknife`
_UNROUNDED_CONSTANTS = (0, 0.5, 1, 50, 100)  # the values that a perfect or trivial system has on every subset


def read_evaluation(
    spec: TaskSpec, output: Path, split_directory: Path | None = None, track: str | None = None
) -> list[TrackScore]:
    """Return a score for each track whose ranking metric is in the evaluator's `output`, a directory or an archive.

    `split_directory` is required if the evaluator has statistics. With `track`, only that track is read. Raise
    PredictionError if the submission is invalid, and EvaluatorError if the output is unusable.
    """
    assert spec.evaluator is not None
    track = track and spec.get_track(track).name
    max_files = spec.limits.output_files + (3 * MAX_BLOCKS if spec.evaluator.jackknife else 0)
    try:
        with open_unpacked(output, max_bytes=spec.limits.output_bytes, max_files=max_files) as directory:
            _reject_invalid_submission(directory)
            scores = _read_scores(spec, directory)
            if track and not (scores := [score for score in scores if score.track == track]):
                raise PredictionError(f"The evaluator returned no score for the track {quote_value(track)}.")
            if spec.evaluator.has_statistics:
                assert split_directory is not None
                if spec.evaluator.jackknife:
                    blocks = load_blocks(spec.evaluator.jackknife, split_directory)
                    _add_jackknife_statistics(spec.evaluator.convention, scores, directory, blocks)
                else:
                    add_item_statistics(spec, scores, directory, split_directory)
    except PredictionError, EvaluatorError:
        raise
    except InputError as error:
        raise EvaluatorError(t"The evaluator's output cannot be read. {error}") from None
    return scores


def _reject_invalid_submission(directory: Path) -> None:
    if not (path := directory / INVALID_SUBMISSION_FILE).is_file():
        return
    with path.open("rb") as file:
        start = file.read(MAX_MESSAGE_BYTES)
        message = " ".join(start.decode("utf-8-sig", errors="replace").split()) + ("…" if file.read(1) else "")
    raise PredictionError(f"The task's evaluator rejected the submission. {escape_unprintable(message)}".strip())


def _read_scores(spec: TaskSpec, directory: Path) -> list[TrackScore]:
    assert spec.evaluator is not None
    measures = list(read_measures(directory, spec.evaluator.convention))
    values = {name: interval for name in spec.evaluator.metrics if (interval := find_metric_value(name, measures))}
    scores = [
        TrackScore(
            track.name, {name: values[name] for name in track.metrics if name in values}, sizes={"": SliceSize(0, 0)}
        )
        for track in spec.tracks
        if track.metrics[0] in values
    ]
    if not scores:
        measure_names = format_examples([name for name, _ in measures], 20) or "no measure"
        ranking_metrics = format_examples([track.metrics[0] for track in spec.tracks])
        raise EvaluatorError(f"The evaluator wrote {measure_names}, but task.yaml ranks by {ranking_metrics}.")
    return scores


def _add_jackknife_statistics(convention: str, scores: list[TrackScore], directory: Path, blocks: Blocks) -> None:
    for score in scores:
        score.sizes[""] = SliceSize(len(blocks.block_by_id), blocks.group_count)
    if not blocks.block_count:
        return
    try:
        subset_measures = [
            list(read_measures(directory / SUBSET_RESULTS_DIRECTORY / str(block), convention))
            for block in range(blocks.block_count)
        ]
    except InputError as error:
        raise EvaluatorError(
            t"The evaluator's output on a subset of the items cannot be read. {error} For `jackknife`, it must accept "
            t"a truth with fewer items."
        ) from None
    multipliers = draw_multipliers(blocks.block_count, blocks.seed)
    for score in scores:
        for name, (value, *_) in score.metrics.items():
            intervals = [find_metric_value(name, measures) for measures in subset_measures]
            subset_values = np.array([interval.value if interval else None for interval in intervals], float)
            if value is None or not np.isfinite(subset_values).all() or _is_masked_by_rounding(subset_values):
                continue
            with np.errstate(over="ignore", invalid="ignore"):
                margin, replicates = estimate_jackknife(value, subset_values, multipliers)
            if math.isfinite(abs(value) + margin):
                score.metrics[name], score.replicates[name] = (
                    Interval(value, value - margin, value + margin),
                    replicates,
                )


def _is_masked_by_rounding(subset_values: np.ndarray) -> bool:
    """Return whether the evaluator printed too few digits to show how `subset_values` vary."""
    unit = find_rounding_unit(subset_values.tolist())
    if subset_values.min() == subset_values.max():
        return subset_values[0] not in _UNROUNDED_CONSTANTS and unit > 1e-6
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(subset_values.std() < unit / 4)  # rounding itself has a standard deviation of 0.29 units
