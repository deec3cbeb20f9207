"""The soft kind: each item has a probability for each of the track's labels."""

from collections.abc import Sequence

import numpy as np

from blindrun_tasks.data.chart_bins import UNIT_EDGES, count_unit_bins, list_ratios
from blindrun_tasks.data.metric_values import add_metrics
from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.score_json import ReliabilityChartJson
from blindrun_tasks.data.target_cells import (
    find_distinct_values,
)
from blindrun_tasks.data.truth import TrackTruth
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.kinds.soft.parsing import Distribution, parse_predictions, parse_targets
from blindrun_tasks.kinds.track_dispatch import check_data, check_format, score_predictions
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.statistics.confusion import compute_confusion_matrix
from blindrun_tasks.statistics.resampling import make_read_only
from blindrun_tasks.statistics.soft import SoftSample

__all__ = [
    "check_data",
    "check_format",
    "parse_predictions",
    "parse_targets",
    "read_targets",
    "score_predictions",
    "score_track",
]


def read_targets(table: Table, track: TrackSpec) -> np.ndarray:
    """Return the probabilities as an array of items x labels."""
    targets = parse_targets(table, ["distribution"], labels=track.labels, positive=track.positive)
    return make_read_only(_encode_targets(targets, track))


def score_track(truth: TrackTruth, predictions: Sequence[Distribution]) -> TrackScore:
    track, predicted = truth.spec, _encode_targets(predictions, truth.spec)
    counts = compute_confusion_matrix(truth.targets.argmax(axis=1), predicted.argmax(axis=1), len(track.labels))
    chart = _build_chart(track, truth.targets, predicted)
    result = TrackScore(track.name, confusion={"labels": list(track.labels), "counts": counts}, chart=chart)
    for slicing in truth.slicings:
        add_metrics(result, track, SoftSample(slicing, truth.targets, predicted))
    return result


def _encode_targets(targets: Sequence[Distribution], track: TrackSpec) -> np.ndarray:
    distinct, indices = find_distinct_values(targets)
    probabilities = (distribution.get(label, 0.0) for distribution in distinct for label in track.labels)
    return np.fromiter(probabilities, float).reshape(len(distinct), len(track.labels))[indices]


def _build_chart(track: TrackSpec, truth: np.ndarray, predicted: np.ndarray) -> ReliabilityChartJson:
    label = (track.positive or track.labels[1]) if len(track.labels) == 2 else None
    columns = slice(None) if label is None else track.labels.index(label)
    truth, predicted = truth[:, columns].ravel(), predicted[:, columns].ravel()
    counts = count_unit_bins(predicted)
    return {
        "type": "reliability",
        "label": label,
        "edges": list(UNIT_EDGES),
        "counts": counts.tolist(),
        "mean_predicted": list_ratios(count_unit_bins(predicted, predicted), counts),
        "mean_true": list_ratios(count_unit_bins(predicted, truth), counts),
    }
