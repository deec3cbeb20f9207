"""Calling the functions of a track's metrics, for a task of any kind."""

from pkgutil import resolve_name
from typing import Protocol

from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.statistics.intervals import MetricResult
from blindrun_tasks.statistics.slicing import Slicing


class Sample(Protocol):
    """The argument of a metric's function: a run's predictions and the truth, with one slicing of their items."""

    @property
    def slicing(self) -> Slicing: ...


def compute_metrics(track: TrackSpec, sample: Sample) -> dict[str, MetricResult]:
    """Return the estimates and replicates of each metric of `track` that applies to `sample`, by name."""
    results = {
        metric.name: resolve_name(metric.function)(sample)
        for metric in track.declared_metrics
        if metric.function and (sample.slicing.is_whole_split or not metric.is_whole_split_only)
    }
    return {name: result for name, result in results.items() if result is not None}


def add_metrics(score: TrackScore, track: TrackSpec, sample: Sample) -> None:
    """Compute the metrics of `track` on `sample`, and record them in `score`."""
    results = compute_metrics(track, sample)
    estimates = {name: result.estimate for name, result in results.items()}
    score.add_results(
        sample.slicing, track.metrics, estimates, {name: result.replicates for name, result in results.items()}
    )
