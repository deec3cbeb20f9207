"""The multilabel kind: each item has any number of the track's labels."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from blindrun_tasks.data.chart_bins import list_ratios
from blindrun_tasks.data.metric_values import add_metrics
from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.score_json import LabelChartJson
from blindrun_tasks.data.target_cells import (
    find_distinct_values,
)
from blindrun_tasks.data.truth import TrackTruth
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.kinds.multilabel.parsing import parse_predictions, parse_targets
from blindrun_tasks.kinds.track_dispatch import check_data, check_format, score_predictions
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.statistics.multilabel import MultilabelSample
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


def read_targets(table: Table, track: TrackSpec) -> np.ndarray:
    """Return a boolean array of items x labels."""
    return make_read_only(_encode_targets(parse_targets(table, ["labels"], labels=track.labels), track))


def format_target(truth: TrackTruth, index: int) -> str:
    return ", ".join(compress(truth.spec.labels, truth.targets[index])) or "(no label)"


def score_track(truth: TrackTruth, predictions: Sequence[list[str]]) -> TrackScore:
    track, predicted = truth.spec, _encode_targets(predictions, truth.spec)
    outcomes = (predicted == truth.targets).all(axis=1).astype(np.int8)
    result = TrackScore(track.name, outcomes=outcomes, chart=_build_chart(track, truth.targets, predicted))
    for slicing in truth.slicings:
        add_metrics(result, track, MultilabelSample(slicing, truth.targets, predicted))
    return result


def _encode_targets(targets: Sequence[list[str]], track: TrackSpec) -> np.ndarray:
    label_indices = {label: index for index, label in enumerate(track.labels)}
    distinct, indices = find_distinct_values(targets)
    flags = np.zeros((len(distinct), len(track.labels)), bool)
    rows = np.repeat(np.arange(len(distinct)), list(map(len, distinct)))
    flags[rows, np.fromiter((label_indices[label] for labels in distinct for label in labels), np.int64)] = True
    return flags[indices]


def _build_chart(track: TrackSpec, truth: np.ndarray, predicted: np.ndarray) -> LabelChartJson:
    correct, predicted_counts, support = (flags.sum(axis=0) for flags in (truth & predicted, predicted, truth))
    return {
        "type": "labels",
        "labels": list(track.labels),
        "precision": list_ratios(correct, predicted_counts),
        "recall": list_ratios(correct, support),
        "f1": list_ratios(2 * correct, predicted_counts + support),
        "support": support.tolist(),
    }
