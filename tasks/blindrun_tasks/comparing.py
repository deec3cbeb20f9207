"""Comparing runs from their predictions. Per-item results are as secret as the ground truth."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.data.results import CORRECT, INCORRECT, UNPREDICTED, Interval, TrackScore
from blindrun_tasks.data.score_json import ConfusionJson
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.scoring import Truth, score
from blindrun_tasks.spec import TaskSpec, TrackSpec
from blindrun_tasks.statistics.comparison import (
    SIGNIFICANCE_LEVEL,
    Difference,
    compute_shared_ranks,
    compute_sign_test,
    get_usable_replicates,
    paired,
    tied_with_best,
)
from blindrun_tasks.statistics.explanations import explain_mcnemar, explain_verdict
from blindrun_tasks.statistics.permutation import permute_difference


class McNemar(NamedTuple):
    both_right: int
    only_a: int  # items that only A classifies correctly
    only_b: int
    both_wrong: int
    p_value: float
    applies: bool  # false where a group holds several items: the paired bootstrap then decides


class RankedRun(NamedTuple):
    name: str
    rank: int | None
    score: Interval  # on the ranking metric
    tied_with_best: bool


class Pair(NamedTuple):
    a: str
    b: str
    differences: dict[str, Difference]  # A minus B
    mcnemar: McNemar | None  # None unless the track's kind has item outcomes
    notes: list[str]  # why the ranking metric's test disagrees with the intervals or the tie marks, if it does


class Comparison(NamedTuple):
    track: str
    metric: str
    higher_is_better: bool
    entries: list[RankedRun]  # in the order of `predictions`
    pairs: list[Pair]  # the first run against each of the others


def compare(truth: Truth, predictions: Sequence[Path], *, track: str | None = None) -> Comparison:
    """Score each of `predictions` on `track`, rank them, and test the first against each of the others."""
    scores = _score_runs(predictions, lambda path: _score_track(truth, path, track))
    return _compare_scores(truth.spec, list(map(str, predictions)), scores, truth)


def compare_evaluated(
    spec: TaskSpec,
    predictions: Sequence[Path],
    evaluate: Callable[[Path, str], list[TrackScore]],
    *,
    track: str | None = None,
) -> Comparison:
    """Return what `compare` does for a task with its own evaluator. `evaluate` scores a path on the named track."""
    track = spec.get_track(track, option=OptionRef("track")).name
    scores = _score_runs(predictions, lambda path: evaluate(path, track)[0])
    return _compare_scores(spec, list(map(str, predictions)), scores, None)


def _score_runs(predictions: Sequence[Path], score_path: Callable[[Path], TrackScore]) -> list[TrackScore]:
    scores = []
    for path in predictions:
        try:
            scores.append(score_path(path))
        except PredictionError as error:
            raise PredictionError(t"{path}: {error}") from None
    return scores


def _compare_scores(spec: TaskSpec, names: list[str], scores: list[TrackScore], truth: Truth | None) -> Comparison:
    """Rank and test `scores`, which share a track. `truth` is None for an evaluator's scores."""
    track = spec.get_track(scores[0].track)
    metric = track.metrics[0]
    higher_is_better = spec.is_higher_better(metric)
    intervals = [result.metrics.get(metric, Interval(None, None, None)) for result in scores]
    values = np.array([interval.value for interval in intervals], float)
    replicates = np.stack([_get_replicates(result, metric) for result in scores])

    def permute(index_a: int, index_b: int) -> np.ndarray | None:
        return _permute_scores(truth, metric, scores[index_a], scores[index_b])

    group_count = count_test_groups(track, metric, scores[0].sizes[""].group_count, scores[0].confusion)
    tied = tied_with_best(
        values,
        replicates,
        higher_is_better=higher_is_better,
        groups=group_count,
        permute=permute,
        is_jackknife=spec.has_jackknife,
    )
    has_value = ~np.isnan(values)
    remaining_ranks = iter(compute_shared_ranks((-values if higher_is_better else values)[has_value].tolist()))
    ranks = [next(remaining_ranks) if is_ranked else None for is_ranked in has_value]
    runs = list(map(RankedRun, names, ranks, intervals, tied.tolist(), strict=True))
    pairs = []
    for run, result in zip(runs[1:], scores[1:], strict=True):
        differences = _compute_differences(track, scores[0], result, truth)
        test = (
            _compute_mcnemar(truth, scores[0], result) if truth and track.kind_declaration.has_item_outcomes else None
        )
        p_values = {name: difference.p_value for name, difference in differences.items()}
        is_significant = None if (p_value := p_values.get(metric)) is None else p_value <= SIGNIFICANCE_LEVEL
        both_tied = runs[0].tied_with_best and run.tied_with_best
        notes = explain_verdict(is_significant, runs[0].score[1:], run.score[1:], both_tied=both_tied)
        notes += explain_mcnemar(test.p_value, p_values.get("accuracy")) if test and test.applies else []
        pairs.append(Pair(names[0], run.name, differences, test, notes))
    return Comparison(scores[0].track, metric, higher_is_better, runs, pairs)


def permute_runs(
    truth: Truth, track: str, metric: str, arrays_a: Mapping[str, np.ndarray], arrays_b: Mapping[str, np.ndarray]
) -> np.ndarray | None:
    """Return the `permuted` argument of `paired` from two runs' `item_arrays`, or None if `metric` needs none."""
    track_truth = truth.tracks[track]
    return permute_difference(track_truth.subgroups, track_truth.spec.get_metric(metric), arrays_a, arrays_b)


def count_test_groups(track: TrackSpec, metric: str, group_count: int, confusion: ConfusionJson) -> int:
    """Return the `groups` argument of `paired`. Recall depends only on the positive fraction of `group_count`."""
    if not track.get_metric(metric).depends_only_on_positives or track.positive is None or "counts" not in confusion:
        return group_count
    supports = np.sum(confusion["counts"], axis=1)
    return max(round(group_count * supports[confusion["labels"].index(track.positive)] / supports.sum()), 1)


def _permute_scores(truth: Truth | None, metric: str, a: TrackScore, b: TrackScore) -> np.ndarray | None:
    return permute_runs(truth, a.track, metric, a.item_arrays, b.item_arrays) if truth else None


def _compute_differences(track: TrackSpec, a: TrackScore, b: TrackScore, truth: Truth | None) -> dict[str, Difference]:
    return {
        metric: paired(
            a.metrics[metric].value,
            b.metrics[metric].value,
            _get_replicates(a, metric),
            _get_replicates(b, metric),
            groups=count_test_groups(track, metric, a.sizes[""].group_count, a.confusion),
            permuted=_permute_scores(truth, metric, a, b),
        )
        for metric in a.metrics
        if metric in b.metrics
    }


def _get_replicates(result: TrackScore, metric: str) -> np.ndarray:
    return get_usable_replicates(result.replicates, metric, result.sizes[""].group_count)


def mcnemar(truth: Truth, predictions_a: Path, predictions_b: Path, *, track: str | None = None) -> McNemar:
    """Return McNemar's exact test of equal accuracy, on the items for which both runs have a prediction."""
    return _compute_mcnemar(truth, *(_score_track(truth, path, track) for path in (predictions_a, predictions_b)))


def _compute_mcnemar(truth: Truth, score_a: TrackScore, score_b: TrackScore) -> McNemar:
    a, b = _get_outcomes(score_a), _get_outcomes(score_b)
    is_predicted_by_both = (a != UNPREDICTED) & (b != UNPREDICTED)
    both_wrong, only_b, only_a, both_right = np.bincount(
        (2 * (a == CORRECT) + (b == CORRECT))[is_predicted_by_both], minlength=4
    ).tolist()
    is_independent = np.bincount(truth.tracks[score_a.track].group[is_predicted_by_both]).max(initial=0) == 1
    return McNemar(both_right, only_a, only_b, both_wrong, compute_sign_test(only_a, only_b), bool(is_independent))


def mistakes(truth: Truth, predictions: Path, *, track: str | None = None) -> set[str]:
    """Return the ids that `predictions` gets wrong. Items that it may omit, and does omit, are excluded."""
    result = _score_track(truth, predictions, track)
    return set(compress(truth.tracks[result.track].id_index, (_get_outcomes(result) == INCORRECT).tolist()))


def _score_track(truth: Truth, predictions: Path, track: str | None) -> TrackScore:
    return score(truth, predictions, track=truth.spec.get_track(track, option=OptionRef("track")).name)[0]


def _get_outcomes(result: TrackScore) -> np.ndarray:
    if result.outcomes is None:
        raise InputError(
            f"On the track {quote_value(result.track)}, a prediction is not simply right or wrong. Compare the metrics."
        )
    return result.outcomes
