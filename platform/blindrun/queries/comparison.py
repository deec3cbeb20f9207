"""Pairwise comparison of two runs. Their replicates are secret, so only the test results are returned."""

from functools import lru_cache, partial

from blindrun.access.permissions import RequestUser, can_view_run, can_view_task
from blindrun.access.precision import Grid, get_p_value_band, round_p_value
from blindrun.access.publication import PairDetail
from blindrun.access.visibility import Disclosure, ScoreFilter, get_audience, get_run_disclosure
from blindrun.core.errors import BusyError, NotFoundError, RuleViolationError
from blindrun.core.schemas.comparisons import ComparedRun, McNemarTest, MetricComparison, PairwiseComparison
from blindrun.core.schemas.results import Estimate
from blindrun.isolation.calls import UnreadableFileError, limit_concurrency, run_with_truth
from blindrun.models import Run, RunState, Score, Track
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.queries.leaderboard.ranking import get_direction, get_sort_key
from blindrun.services.runs.paired_tests import compute_difference, is_outdated
from blindrun.services.runs.scoring import open_predictions
from blindrun_tasks.comparing import mcnemar
from blindrun_tasks.errors import InputError
from blindrun_tasks.statistics.comparison import SIGNIFICANCE_LEVEL, Difference
from blindrun_tasks.statistics.explanations import explain_mcnemar, explain_verdict


def compare_runs(
    user: RequestUser, run_a: Run, run_b: Run, track: Track, *, ranking_only: bool = False
) -> PairwiseComparison:
    """Return the comparison of `run_a` with `run_b` on `track`, at the lower of their disclosure levels for `user`.

    With `ranking_only`, it has only the ranking metric, without McNemar's test and notes.
    Raise NotFoundError if `user` cannot view both, and RuleViolationError if their scores are not comparable.
    """
    runs = run_a, run_b
    if not all(can_view_run(user, run) for run in runs):
        raise NotFoundError
    filters = [
        ScoreFilter(run.phase, track, get_run_disclosure(run, get_audience(user, run.submission), track))
        for run in runs
    ]
    strictest_filter = min(filters, key=lambda score_filter: score_filter.disclosure)
    disclosure = strictest_filter.disclosure
    if disclosure is Disclosure.HIDDEN:
        raise RuleViolationError("Runs can be compared once the organisers have released their scores.")
    a, b = (_get_current_score(run, track) for run in runs)
    if a.truth != b.truth:
        raise RuleViolationError(
            "These runs were not scored against the same ground truth, so they cannot be compared."
        )
    compared_a, compared_b = (ComparedRun(run=run.pk, team=run.team.name, name=run.submission.name) for run in runs)
    supports_mcnemar = disclosure is Disclosure.OPEN and strictest_filter.track_spec.kind_declaration.has_item_outcomes
    withheld = _explain_withheld_test(run_a, run_b, strictest_filter)
    if not withheld and any(is_outdated(track, score.scorer_version) for score in (a, b)):
        withheld = "The site is recomputing these runs' statistics after an upgrade. The paired test follows shortly."
    comparison = PairwiseComparison(
        a=compared_a,
        b=compared_b,
        track=track.name,
        metric=track.metrics[0],
        disclosure=disclosure.precision,
        level=disclosure.level,
        decimals=max(score_filter.get_decimals(min(a.item_count, b.item_count)) for score_filter in filters),
        metrics=_compare_metrics(a, b, filters, with_tests=not withheld, ranking_only=ranking_only),
        withheld=withheld,
        mcnemar=_get_mcnemar(user, run_a, run_b, track, a.truth) if supports_mcnemar and not ranking_only else None,
    )
    comparison.notes = [] if ranking_only else _explain_disagreements(user, a, b, comparison)
    return comparison


def _get_current_score(run: Run, track: Track) -> Score:
    scores = run.scores.filter(track=track, is_current=True, run__state=RunState.FINISHED)
    if (score := scores.select_related("detail", "replicates").first()) is None:
        raise RuleViolationError(f"Run {run.pk} has no score on the track “{track.name}”.")
    score.track = track
    return score


def _explain_withheld_test(run_a: Run, run_b: Run, score_filter: ScoreFilter) -> str:
    """Return why the leak budget allows no paired test of `run_a` and `run_b`, or "" if it allows one."""
    if score_filter.disclosure is Disclosure.OPEN or not score_filter.phase.task.spec.has_statistics:
        return ""
    if score_filter.disclosure is Disclosure.LIVE or run_a.phase_id != run_b.phase_id:
        return "Paired tests are shown only between the final runs of one phase, once its results are published."
    track, row_count = score_filter.track, score_filter.plan.tested_row_count
    finals = run_a.phase.leaderboard_entries.filter(track=track, late=False, value__isnull=False)
    top_runs = finals.order_by("-value" if track.higher_is_better else "value", "submission")[:row_count]
    if {run_a.pk, run_b.pk} <= set(top_runs.values_list("run", flat=True)):
        return ""
    return f"To stay within the leak budget, paired tests are shown only among the first {row_count} final runs."


def _compare_metrics(
    a: Score, b: Score, filters: list[ScoreFilter], *, with_tests: bool, ranking_only: bool
) -> dict[str, MetricComparison]:
    """Compare the scores `a` and `b` on each metric that both `filters` disclose."""
    track, disclosure = filters[0].track, min(score_filter.disclosure for score_filter in filters)
    visible_a, visible_b = (
        filters[0].filter_metrics(a.metrics, a.item_count),
        filters[1].filter_metrics(b.metrics, b.item_count),
    )
    comparisons = {}
    names = track.metrics[:1] if ranking_only else visible_a
    for name in (name for name in names if name in visible_a and name in visible_b):
        row = comparisons[name] = MetricComparison(a=visible_a[name], b=visible_b[name], difference=Estimate())
        if row.a.value is None or row.b.value is None:
            continue
        row.difference.value = round(row.a.value - row.b.value, 12)
        is_ranking_metric = name == track.metrics[0]
        value_a, value_b = row.a.value, row.b.value
        if with_tests and is_ranking_metric and disclosure is Disclosure.PUBLISHED and a.run.phase == b.run.phase:
            # The published ranks already show the exact order.
            value_a, value_b = a.metrics[name]["value"] or 0.0, b.metrics[name]["value"] or 0.0
        if round(value_a - value_b, 12):
            sort_key = get_sort_key(get_direction(track.task.spec, name))
            row.ahead = "a" if sort_key(value_a) < sort_key(value_b) else "b"
        if not with_tests:
            continue
        if disclosure is Disclosure.OPEN:
            test = _test_difference(a, b, name)
            row.difference.low, row.difference.high, row.p_value = test.low, test.high, test.p_value
        elif track.task.spec.has_statistics and (is_ranking_metric or filters[0].plan.pairs is PairDetail.ALL_METRICS):
            # One order for both directions, so that swapping A and B is no second observation.
            test = _test_difference(a, b, name) if a.pk <= b.pk else _test_difference(b, a, name)
            _add_published_test(row, test, filters[0].plan.pairs, filters[0].grids[name])
        else:
            continue
        if test.p_value is not None:
            row.distinguishable = bool(row.ahead) and test.p_value <= SIGNIFICANCE_LEVEL
    return comparisons


def _test_difference(a: Score, b: Score, metric: str) -> Difference:
    try:
        return compute_difference(a, b, metric)
    except UnreadableFileError:
        return Difference(None, None, None, None)


def _explain_disagreements(user: RequestUser, a: Score, b: Score, comparison: PairwiseComparison) -> list[str]:
    """Return notes on the verdict. They depend only on scores and tie marks that `user` can already see."""
    if (row := comparison.metrics.get(comparison.metric)) is None:
        return []
    both_tied = False
    if row.distinguishable and a.run.hidden and can_view_task(user, a.track.task):
        leaderboard = load_leaderboard(user, a.run.phase, a.track, view="finals")
        both_tied = {a.pk, b.pk} <= {
            ranked_score.score_id for ranked_score in leaderboard.ranked_scores if ranked_score.tied
        }
    notes = explain_verdict(row.distinguishable, (row.a.low, row.a.high), (row.b.low, row.b.high), both_tied=both_tied)
    if comparison.mcnemar and comparison.mcnemar.applies and "accuracy" in comparison.metrics:
        notes += explain_mcnemar(comparison.mcnemar.p_value, comparison.metrics["accuracy"].p_value)
    return notes


def _add_published_test(row: MetricComparison, test: Difference, detail: PairDetail, grid: Grid) -> None:
    """Add to `row` the parts of `test` that `detail` allows, rounded to `grid`."""
    value, low, high, p_value = test
    if value is None or low is None or high is None or p_value is None or row.difference.value is None:
        return
    if detail is PairDetail.P_VALUE_BAND:
        row.p_value_at_most = get_p_value_band(p_value)
    elif detail is not PairDetail.VERDICT:
        row.p_value, magnitude = round_p_value(p_value), max(abs(row.a.value or 0), abs(row.b.value or 0))
        if (margin := grid.round_margin(max(value - low, high - value), magnitude)) is not None:
            row.difference.low = round(row.difference.value - margin, 12)
            row.difference.high = round(row.difference.value + margin, 12)


def _get_mcnemar(user: RequestUser, run_a: Run, run_b: Run, track: Track, truth: str) -> McNemarTest | None:
    """Return McNemar's test, or None while an earlier comparison by `user` is still reading predictions."""
    try:
        with limit_concurrency(f"viewer-{user.pk}"):
            return _compute_mcnemar(run_a, run_b, track, (truth, run_a.predictions, run_b.predictions))
    except BusyError:
        return None


@lru_cache(maxsize=256)
def _compute_mcnemar(run_a: Run, run_b: Run, track: Track, digests: tuple[str, str, str]) -> McNemarTest | None:
    """Return McNemar's test, or None if a predictions file is unreadable.

    `digests` are those of the truth and of both runs' predictions. They are part of the cache key, so a cached result
    is never stale.
    """
    with open_predictions(run_a) as a, open_predictions(run_b) as b:
        test = partial(mcnemar, predictions_a=a, predictions_b=b, track=track.name)
        try:
            return McNemarTest(**run_with_truth(test, track.task.spec, digests[0], file_name=a.name)._asdict())
        except InputError:
            return None
