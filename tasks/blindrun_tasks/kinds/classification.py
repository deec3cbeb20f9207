"""The classification kind, binary or multi-class.

The input is items.jsonl, and the output a table of ids and labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.core.normalisation import find_duplicates
from blindrun_tasks.data.metric_values import add_metrics
from blindrun_tasks.data.prediction_columns import PREDICTION_NAMES, read_predicted_labels, read_prediction_table
from blindrun_tasks.data.prediction_scores import read_labels, read_scores
from blindrun_tasks.data.predictions import align_rows, find_table
from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.score_json import ConfusionJson
from blindrun_tasks.data.tracks import find_track_rows, select_label_tables
from blindrun_tasks.data.truth import TrackTruth, Truth, find_labels
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.formats.tables import Column, Table
from blindrun_tasks.spec import TaskSpec, TrackSpec
from blindrun_tasks.statistics import abstention
from blindrun_tasks.statistics.auc import Ranking
from blindrun_tasks.statistics.confusion import ConfusionSample, compute_confusion_matrix
from blindrun_tasks.statistics.intervals import MetricResult
from blindrun_tasks.statistics.slicing import Slicing
from blindrun_tasks.validation.items import check_data

__all__ = ["check_data", "check_format", "score_predictions"]

UNKNOWN_ITEM_COUNT = 10**9  # for limits that must not reveal the size of the truth


class Predictions(NamedTuple):
    """A run's predictions on one track, in the order of the truth's items."""

    predicted: np.ndarray  # class indices
    ranking: Ranking | None


@dataclass(frozen=True)
class LabelSample(ConfusionSample):
    """The argument of the metric functions of every kind whose target is a class."""

    truth: TrackTruth
    ranking: Ranking | None  # None unless the predictions have scores

    @classmethod
    def build(cls, truth: TrackTruth, predictions: Predictions, slicing: Slicing) -> Self:
        track = truth.spec
        positive = None if track.positive is None else track.labels.index(track.positive)
        return cls(slicing, truth.label, predictions.predicted, positive, truth, predictions.ranking)


def compute_roc_auc(sample: LabelSample) -> MetricResult | None:
    return MetricResult(*sample.ranking.compute_roc_auc(sample.slicing)) if sample.ranking else None


def compute_c_at_1(sample: LabelSample) -> MetricResult | None:
    return _compute_from_scores(abstention.compute_c_at_1, sample)


def compute_f05u(sample: LabelSample) -> MetricResult | None:
    return _compute_from_scores(abstention.compute_f05u, sample)


def compute_brier(sample: LabelSample) -> MetricResult | None:
    return _compute_from_scores(abstention.compute_brier, sample)


def _compute_from_scores(
    function: Callable[[abstention.AbstentionSample], MetricResult], sample: LabelSample
) -> MetricResult | None:
    if sample.ranking is None:
        return None
    return function(abstention.AbstentionSample(sample.slicing, sample.label == sample.positive, sample.ranking.scores))


def check_format(spec: TaskSpec, predictions: Path, track: str | None) -> None:
    for name, table in select_label_tables(
        spec, _read_predictions(spec, predictions, UNKNOWN_ITEM_COUNT), track
    ).items():
        try:
            check_rows(spec.get_track(name), table, table.get_required_cells("id"))
        except InputError as error:
            raise PredictionError(t"Track {name}: {error}" if len(spec.tracks) > 1 else str(error)) from None


def check_rows(track: TrackSpec, table: Table, keys: Sequence[str]) -> None:
    """Reject unknown labels, invalid scores, and rows with equal `keys`, which identify the items."""
    read_scores(table, track, read_labels(table, track), np.ones(len(keys), bool))
    if duplicates := find_duplicates(keys):
        problem = f"{format_count(len(duplicates), 'repeated id')} ({format_examples(duplicates)})"
        raise PredictionError(f"The predictions have {problem}. Give each item of the input exactly one row.")


def score_predictions(truth: Truth, predictions: Path, track: str | None) -> list[TrackScore]:
    return score_tracks(truth, predictions, track, score_track)


def score_tracks(
    truth: Truth, predictions: Path, track: str | None, score_function: Callable[[TrackTruth, Predictions], TrackScore]
) -> list[TrackScore]:
    """Read `predictions`, and call `score_function` for each track that it covers, or for `track` alone."""
    item_count = sum(len(track_truth.id_index) for track_truth in truth.tracks.values())
    tables = select_label_tables(truth.spec, _read_predictions(truth.spec, predictions, item_count), track)
    scores = []
    for name in tables:
        track_truth = truth.get_track(name)
        try:
            is_in_track = find_track_rows(tables[name], truth, name)
            scores.append(score_function(track_truth, _parse_predictions(track_truth, tables[name], is_in_track)))
        except PredictionError as error:
            raise PredictionError(t"Track {name}: {error}" if len(truth.spec.tracks) > 1 else str(error)) from None
    return scores


def _read_predictions(spec: TaskSpec, predictions: Path, item_count: int) -> Table:
    columns = [
        Column("id", ("id", spec.id_column), fallback_pattern="* id"),
        Column("label", ("label", spec.label_column, *PREDICTION_NAMES, "labels", "class")),
        Column("score", required=False, keeps_floats=True),
        Column("track", required=False),
    ]
    max_rows = 2 * item_count + 100_000
    path = find_table(predictions, partial(read_predicted_labels, spec=spec, columns=columns, max_rows=max_rows))
    if path.stat().st_size > spec.limits.output_bytes:
        raise PredictionError(f"The predictions are larger than this task's limit of {spec.limits.output_mb:,} MB.")
    return read_prediction_table(path, spec, columns, max_rows=max_rows)


def _parse_predictions(truth: TrackTruth, table: Table, is_in_track: np.ndarray) -> Predictions:
    track_table = table if is_in_track.all() else table.select_rows(np.flatnonzero(is_in_track).tolist())
    labels = read_labels(track_table, truth.spec)
    # The scores are checked on all of the file's rows, since which rows belong to the track depends on the truth.
    scores = read_scores(
        table, truth.spec, labels if track_table is table else find_labels(table, truth.spec), is_in_track
    )
    return order_predictions(
        truth, labels, None if scores is None else scores[is_in_track], align_rows(track_table, truth)
    )


def order_predictions(
    truth: TrackTruth, labels: np.ndarray, scores: np.ndarray | None, rows: np.ndarray
) -> Predictions:
    """Return `labels` and `scores` in the order of `truth`. `rows` has each item's row index."""
    track = truth.spec
    if track.positive is not None and scores is not None:
        return Predictions(labels[rows], Ranking(scores[rows], truth.label, track.labels.index(track.positive)))
    return Predictions(labels[rows], None)


def score_track(truth: TrackTruth, predictions: Predictions, whole_sample: LabelSample | None = None) -> TrackScore:
    """Score `predictions` on every slicing. `whole_sample` replaces the default sample of the whole split."""
    track, predicted = truth.spec, predictions.predicted
    confusion: ConfusionJson = {
        "labels": list(track.labels),
        "counts": compute_confusion_matrix(truth.label, predicted, len(track.labels)),
    }
    result = TrackScore(track.name, confusion=confusion, outcomes=(predicted == truth.label).astype(np.int8))
    add_metrics(result, track, whole_sample or LabelSample.build(truth, predictions, truth.slicings[0]))
    for slicing in truth.slicings[1:]:
        add_metrics(result, track, LabelSample.build(truth, predictions, slicing))
    return result
