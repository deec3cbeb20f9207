"""The result types of scoring: `TrackScore`, `Interval` and `SliceSize`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from blindrun_tasks.data.score_json import ChartJson, ConfusionJson, MetricsJson, ScoreDetailJson, ScoreJson
from blindrun_tasks.statistics.intervals import MIN_GROUPS, EstimateArrays
from blindrun_tasks.statistics.slicing import Slicing
from blindrun_tasks.statistics.subgroups import Subgroups

UNPREDICTED, INCORRECT, CORRECT = -1, 0, 1


class Interval(NamedTuple):
    """A value with the bounds of its 95% confidence interval. None means undefined."""

    value: float | None
    low: float | None
    high: float | None


class SliceSize(NamedTuple):
    item_count: int
    group_count: int


@dataclass
class TrackScore:
    """A run's results on one track. In `sizes`, the whole split has the name ""."""

    track: str
    metrics: dict[str, Interval] = field(default_factory=dict)
    slices: dict[str, dict[str, Interval]] = field(default_factory=dict)
    sizes: dict[str, SliceSize] = field(default_factory=dict)
    confusion: ConfusionJson = field(default_factory=ConfusionJson)
    replicates: dict[str, np.ndarray] = field(default_factory=dict)  # as secret as the truth
    outcomes: np.ndarray | None = None  # CORRECT, INCORRECT or UNPREDICTED for each item; also secret
    left_out: dict[str, list[str]] | None = None  # for each subgroup, the metrics whose means exclude it
    item_arrays: dict[str, np.ndarray] = field(default_factory=dict)  # for permutation tests; also secret
    chart: ChartJson | None = None  # of a kind whose target is not a class

    def add_results(
        self,
        slicing: Slicing | Subgroups,
        metric_names: Sequence[str],
        estimates: Mapping[str, EstimateArrays],
        replicates: Mapping[str, Any],
    ) -> None:
        """Record the results on `slicing` of each of `metric_names` that has an entry in `estimates`."""
        rows = {metric: np.stack(estimates[metric], axis=1).tolist() for metric in metric_names if metric in estimates}
        for index, name in enumerate(slicing.names):
            if not slicing.item_counts[index]:
                continue
            size = SliceSize(int(slicing.item_counts[index]), int(slicing.group_counts[index]))
            if self.sizes.get(name, size) != size:
                del self.slices[name]  # a subgroup of the same name, which also has the value's other spellings
            self.sizes[name] = size
            intervals = {metric: _create_interval(row[index], size) for metric, row in rows.items()}
            if name:
                self.slices.setdefault(name, {}).update(intervals)
            else:
                merged = self.metrics | intervals
                self.metrics = {metric: merged[metric] for metric in (*metric_names, *merged) if metric in merged}
                self.replicates |= {metric: replicates[metric][index] for metric in rows}

    def as_json(self) -> ScoreJson:
        return {"metrics": self.serialise_metrics(), **self.serialise_detail()}

    def serialise_metrics(self) -> MetricsJson:
        """Return the metrics on the whole split in their JSON form."""
        return _serialise_intervals(self.metrics)

    def serialise_detail(self) -> ScoreDetailJson:
        """Return the slices, their sizes, the charts' data and the excluded subgroups in their JSON form."""
        detail: ScoreDetailJson = {
            "slices": {name: _serialise_intervals(metrics) for name, metrics in self.slices.items()},
            "sizes": {
                name: {"items": size.item_count, "groups": size.group_count} for name, size in self.sizes.items()
            },
            "confusion": self.confusion,
        }
        if self.chart is not None:
            detail["chart"] = self.chart
        if self.left_out is not None:
            detail["left_out"] = self.left_out
        return detail


def _create_interval(numbers: list[float], size: SliceSize) -> Interval:
    value, low, high = (number if math.isfinite(number) else None for number in numbers)
    return Interval(value, low, high) if size.group_count >= MIN_GROUPS else Interval(value, None, None)


def _serialise_intervals(intervals: Mapping[str, Interval]) -> MetricsJson:
    return {name: {"value": value, "low": low, "high": high} for name, (value, low, high) in intervals.items()}
