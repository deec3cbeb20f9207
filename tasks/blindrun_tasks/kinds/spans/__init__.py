"""The spans kind: each item has any number of character ranges, which may have labels."""

from collections.abc import Sequence

import numpy as np

from blindrun_tasks.data.chart_bins import UNIT_EDGES, count_unit_bins
from blindrun_tasks.data.metric_values import add_metrics
from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.score_json import SpanChartJson
from blindrun_tasks.data.truth import TrackTruth
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.kinds.spans.parsing import Span, parse_predictions, parse_targets
from blindrun_tasks.kinds.track_dispatch import check_data, check_format, score_predictions
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.statistics.resampling import make_read_only
from blindrun_tasks.statistics.spans import MatchCounts, SpanSample, compute_item_f1, match_spans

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
    """Return a row for each span: the item's index, the start, the exclusive end, and the label's index or 0."""
    targets = parse_targets(table, ["spans"], labels=track.labels)
    if not track.labels:
        labelled_rows = [row for row, spans in enumerate(targets) if any(len(span) > 2 for span in spans)]
        table.reject_rows(labelled_rows, "a span with a label", "List the spans' labels in task.yaml, or remove them.")
    return make_read_only(_encode_targets(targets, track))


def format_target(truth: TrackTruth, index: int) -> str:
    labels, spans = truth.spec.labels, truth.targets[truth.targets[:, 0] == index, 1:].tolist()
    texts = (f"[{start}, {end}, {labels[label]}]" if labels else f"[{start}, {end}]" for start, end, label in spans)
    return ", ".join(texts) or "(no span)"


def score_track(truth: TrackTruth, predictions: Sequence[list[Span]]) -> TrackScore:
    track = truth.spec
    matches = match_spans(truth.targets, _encode_targets(predictions, track), len(predictions))
    outcomes = (2 * matches.spans.correct == matches.spans.predicted + matches.spans.support).astype(np.int8)
    result = TrackScore(track.name, outcomes=outcomes, chart=_build_chart(matches.characters))
    for slicing in truth.slicings:
        add_metrics(result, track, SpanSample(slicing, matches))
    return result


def _encode_targets(targets: Sequence[list[Span]], track: TrackSpec) -> np.ndarray:
    label_indices = {label: index for index, label in enumerate(track.labels)}
    rows = (
        (item, span[0], span[1], label_indices[span[2]] if label_indices else 0)
        for item, spans in enumerate(targets)
        for span in spans
    )
    return np.fromiter(rows, np.dtype((np.int64, 4)), sum(map(len, targets)))


def _build_chart(characters: MatchCounts) -> SpanChartJson:
    return {
        "type": "spans",
        "f1_edges": list(UNIT_EDGES),
        "f1_counts": count_unit_bins(compute_item_f1(characters)).tolist(),
        "true_characters": int(characters.support.sum()),
        "predicted_characters": int(characters.predicted.sum()),
        "correct_characters": int(characters.correct.sum()),
    }
