"""The metrics and slices that an experiment reports, and each run's value, interval and replicates for them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reproduce.runs import Run
from blindrun_baselines.studies.aggregation import Measure
from blindrun_tasks.comparing import permute_runs
from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.data.metric_values import compute_metrics
from blindrun_tasks.data.results import CORRECT, Interval, TrackScore
from blindrun_tasks.data.truth import TrackTruth
from blindrun_tasks.declarations.kinds import InputLayout
from blindrun_tasks.kinds.classification import LabelSample, Predictions, score_tracks
from blindrun_tasks.scoring import score

ALL, MEAN = "all", "mean"

Cell = tuple[str, str]  # a metric, and a slice's name, ALL or MEAN


@dataclass(frozen=True)
class ResultView:
    """The metrics and slices that an experiment reports."""

    metrics: tuple[str, ...]
    slices: tuple[str, ...]

    @property
    def headline(self) -> str:
        return MEAN if self.slices else ALL

    @property
    def cells(self) -> list[Cell]:
        slice_names = [*self.slices, MEAN, ALL] if self.slices else [ALL]
        return [(metric, slice_name) for metric in self.metrics for slice_name in slice_names]

    def get_members(self, slice_name: str) -> tuple[str, ...]:
        """Return the slices that `slice_name` averages: all of them for MEAN, and otherwise itself."""
        return self.slices if slice_name == MEAN else (slice_name,)

    def map_to_cells(self, published: dict[str, float]) -> dict[Cell, float]:
        """Return the `published` scores by cell. If every slice has one, their mean is added."""
        first_metric = self.metrics[0]
        columns = {abbreviate_slice(slice_name): (first_metric, slice_name) for slice_name in self.slices} | {
            slice_name: (first_metric, slice_name) for slice_name in self.slices
        }
        columns |= {metric: (metric, self.headline) for metric in self.metrics}
        columns |= {MEAN: (first_metric, self.headline), ALL: (first_metric, ALL)}
        values_by_cell = {columns[_match_name(name, columns, "column")]: value for name, value in published.items()}
        if self.slices and all((first_metric, slice_name) in values_by_cell for slice_name in self.slices):
            values_by_cell.setdefault(
                (first_metric, MEAN),
                float(np.mean([values_by_cell[first_metric, slice_name] for slice_name in self.slices])),
            )
        return values_by_cell


def abbreviate_slice(slice_name: str) -> str:
    """Return `slice_name` without its field names: `en,Gao` for `lang=en,domain=Gao`."""
    return ",".join(condition.partition("=")[2] or condition for condition in slice_name.split(","))


def build_view(runs: list[Run]) -> ResultView:
    """Return the view of the experiment that `runs` belong to. Validates its metrics, slices and published scores."""
    experiment, track = runs[0].experiment, runs[0].track
    metrics = tuple(_match_name(name, track.metrics, "metric") for name in experiment.metrics or track.metrics[:1])
    choices: dict[str, dict[str, None]] = {}
    for run in runs:
        for slicing in run.truth.tracks[track.name].slicings[1:]:
            fields = ",".join(
                condition.partition("=")[0] for condition in slicing.names[0].split(",") if "=" in condition
            )
            choices.setdefault(fields, {}).update(dict.fromkeys(slicing.names))
    choices |= {name: {name: None} for names in choices.values() for name in names}
    slices = dict.fromkeys(
        name for requested in experiment.slices for name in choices[_match_name(requested, choices, "slice")]
    )
    if slices and (
        whole_split_metrics := [metric for metric in metrics if track.get_metric(metric).is_whole_split_only]
    ):
        raise BaselineError(
            f"{whole_split_metrics[0]} is defined only for the whole split. Remove slices, or choose other metrics."
        )
    view = ResultView(tuple(dict.fromkeys(metrics)), tuple(slices))
    view.map_to_cells(experiment.published)
    view.map_to_cells(experiment.published_difference)
    return view


def measure_run(run: Run, view: ResultView) -> dict[Cell, Measure]:
    """Score the predictions of `run` for each cell of `view`.

    Scores are never cached, so other metrics, other slices or corrected labels need no training.
    """
    [track_score] = score(run.truth, run.predictions_directory, track=run.track.name)
    replicates = _compute_slice_replicates(run, track_score, view) | {
        (name, ALL): values for name, values in track_score.replicates.items()
    }
    measures = {}
    for slice_name in (ALL, *view.slices):
        intervals, size_key = (
            (track_score.metrics, "") if slice_name == ALL else (track_score.slices.get(slice_name, {}), slice_name)
        )
        for metric in view.metrics:
            group_count = track_score.sizes[size_key].group_count if size_key in track_score.sizes else 0
            interval = intervals.get(metric, Interval(None, None, None))
            has_test = run.track.get_metric(metric).permutation_test is not None
            permute = partial(permute_runs, run.truth, run.track.name, metric) if has_test else None
            measures[metric, slice_name] = Measure(
                interval,
                replicates.get((metric, slice_name)),
                group_count,
                run.test_set,
                track_score.item_arrays,
                permute,
            )
    return measures


def _compute_slice_replicates(run: Run, track_score: TrackScore, view: ResultView) -> dict[Cell, np.ndarray]:
    """Return the replicates of the view's slices.

    The scorer retains only those of the whole split. These use the same formulas and resampling weights.
    """
    truth = run.truth.tracks[run.track.name]
    slicings = [slicing for slicing in truth.slicings if not set(view.slices).isdisjoint(slicing.names)]
    if not slicings or not (predictions := _read_predictions(run, track_score, truth)):
        return {}
    replicates_by_cell: dict[Cell, np.ndarray] = {}
    for slicing in slicings:
        results = compute_metrics(truth.spec, LabelSample.build(truth, predictions, slicing))
        replicates = {name: result.replicates for name, result in results.items()}
        for metric in replicates.keys() & view.metrics:
            replicates_by_cell |= {
                (metric, name): row for name, row in zip(slicing.names, replicates[metric], strict=True)
            }
    return replicates_by_cell


def _read_predictions(run: Run, track_score: TrackScore, truth: TrackTruth) -> Predictions | None:
    """Return the run's predicted labels and scores, or None for a profiling task that is not binary."""
    if run.truth.spec.kind_declaration.input_layout is InputLayout.FEEDS:
        is_binary = len(truth.spec.labels) == 2
        return (
            Predictions(np.where(track_score.outcomes == CORRECT, truth.label, 1 - truth.label), None)
            if is_binary
            else None
        )
    captured = []

    def capture_predictions(_: TrackTruth, predictions: Predictions) -> TrackScore:
        captured.append(predictions)
        return track_score

    score_tracks(run.truth, run.predictions_directory, run.track.name, capture_predictions)
    return captured[0]


def _match_name(requested: str, names: Iterable[str], noun: str) -> str:
    """Return the one of `names` that equals `requested`, ignoring case and spaces. `noun` is for the error message."""
    choices = list(names)
    by_normalised_name = {name.casefold().replace(" ", ""): name for name in choices}
    if match := requested if requested in choices else by_normalised_name.get(requested.casefold().replace(" ", "")):
        return match
    raise BaselineError(
        f"There is no {noun} {quote_value(requested)}. Choose from {format_examples(choices, 20) or 'none'}."
    )
