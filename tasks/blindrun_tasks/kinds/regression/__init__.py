"""The regression kind: each item has a number."""

from collections.abc import Sequence

import numpy as np

from blindrun_tasks.data.metric_values import add_metrics
from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.score_json import GridChartJson
from blindrun_tasks.data.truth import TrackTruth
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.kinds.regression.parsing import parse_predictions, parse_targets
from blindrun_tasks.kinds.track_dispatch import check_data, check_format, score_predictions
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.statistics.regression import RegressionSample
from blindrun_tasks.statistics.resampling import make_read_only

__all__ = [
    "check_data",
    "check_format",
    "parse_predictions",
    "parse_targets",
    "read_targets",
    "score_predictions",
    "score_track",
]

_MAX_BINS = 20


def read_targets(table: Table, track: TrackSpec) -> np.ndarray:
    """Return each item's value."""
    return make_read_only(np.array(parse_targets(table, ["value"])))


def score_track(truth: TrackTruth, predictions: Sequence[float]) -> TrackScore:
    predicted = np.array(predictions)
    result = TrackScore(truth.spec.name, chart=_build_chart(truth.targets, predicted))
    for slicing in truth.slicings:
        add_metrics(result, truth.spec, RegressionSample(slicing, truth.targets, predicted))
    return result


def _build_chart(truth: np.ndarray, predicted: np.ndarray) -> GridChartJson:
    true_edges, predicted_edges = _compute_edges(truth), _compute_edges(predicted)
    counts, _, _ = np.histogram2d(truth, predicted, [true_edges, predicted_edges])
    return {
        "type": "grid",
        "true_edges": true_edges.tolist(),
        "predicted_edges": predicted_edges.tolist(),
        "counts": counts.astype(int).tolist(),
    }


def _compute_edges(values: np.ndarray) -> np.ndarray:
    """Return increasing bin edges that cover `values`. A short scale of whole numbers gets a bin for each."""
    low, high = values.min(), values.max()
    if low == high or (high - low < _MAX_BINS and (values == np.round(values)).all()):
        return low - 0.5 + np.arange(high - low + 2)
    return np.unique(np.linspace(low, high, _MAX_BINS + 1))
