"""A run's status, scores and logs, filtered for one audience by `access.visibility`."""

from blindrun.access.visibility import (
    Audience,
    Disclosure,
    ScoreFilter,
    can_view_log,
    describe_usage,
    get_run_disclosure,
    get_score_filter,
    get_status_label,
)
from blindrun.core.schemas.results import AttemptDetail, ConfusionMatrix, RunDetail, TrackResult
from blindrun.models import Attempt, FailureCause, Run, RunState, Score
from blindrun.queries.queue_position import get_queue_position, get_run_notice
from blindrun_tasks.data.score_json import ScoreDetailJson

# Past these sizes over all its tracks, a `RunDetail` has slices and a confusion matrix only for a requested track.
MAX_CONFUSION_CELLS = 40_000
MAX_SLICES = 1000
MAX_ATTEMPTS = 10
MAX_RUNS_PER_SUBMISSION = 20
MAX_LOG_TAIL_CHARACTERS = 20_000


def truncate_logs(run: RunDetail, *, attempts_only: bool = False) -> RunDetail:
    """Reduce `run` in place to its last attempts and the tail of each log, and return it."""
    run.logs_truncated |= len(run.attempts) > MAX_ATTEMPTS
    run.attempts = run.attempts[-MAX_ATTEMPTS:]

    def truncate_log(log: str) -> str:
        if (omitted_count := len(log) - MAX_LOG_TAIL_CHARACTERS) <= 0:
            return log
        run.logs_truncated = True
        return f"[{omitted_count:,} characters omitted]\n{log[omitted_count:]}"

    for attempt in run.attempts:
        attempt.log = truncate_log(attempt.log)
    if not attempts_only:
        run.log = run.log and truncate_log(run.log)
        run.evaluator_log = run.evaluator_log and truncate_log(run.evaluator_log)
    return run


def get_run_detail(run: Run, audience: Audience, *, detail_track: str | None = None) -> RunDetail:
    """Return `run` as `audience` may see it.

    Only the track named `detail_track` gets its slices, confusion and chart. With None, all do if they are small.
    """
    disclosure, is_organiser = get_run_disclosure(run, audience), audience is Audience.ORGANISER
    run_detail = RunDetail(
        phase=run.phase.name,
        precomputed=run.by_organiser and run.submission.precomputed_id is not None,
        queue_position=get_queue_position(run),
        id=run.pk,
        data_version=run.data_version,
        hidden=run.hidden,
        kind=run.kind,
        awaits_approval=run.awaits_approval,
        notice=get_run_notice(run),
        status=get_status_label(run),
        active=run.active,
        disclosure=disclosure.precision,
        level=disclosure.level,
    )
    shows_log = can_view_log(run, audience)
    # Under high load, most polled runs have not started, and need no query for scores or attempts.
    has_started = run.state != RunState.QUEUED or run.attempt_number
    if has_started and (
        disclosure is Disclosure.OPEN or (disclosure > Disclosure.HIDDEN and run.state == RunState.FINISHED)
    ):
        run_detail.results = _build_track_results(run, audience, detail_track)
    if not shows_log and disclosure is not Disclosure.OPEN:
        return run_detail
    all_attempts = list(run.attempts.select_related("worker")) if has_started else []
    attempts = [attempt for attempt in all_attempts if not attempt.worker.is_evaluator]
    if attempts:
        last = attempts[-1]
        run_detail.usage = describe_usage(
            last.runtime_s, last.peak_memory_bytes, last.prompt_tokens, last.completion_tokens
        )
    if shows_log:
        run_detail.has_output = run.hidden and bool(run.predictions)
        # These messages describe the worker's machine, or come from a program that has read the hidden ground truth.
        is_detail_private = run.cause == FailureCause.PLATFORM_FAULT or (
            run.hidden and run.cause == FailureCause.EVALUATOR_FAULT
        )
        run_detail.detail = run.detail if is_organiser or not is_detail_private else ""
        if all_attempts and all_attempts[-1].worker.is_evaluator and (is_organiser or not run.hidden):
            run_detail.evaluator_log = all_attempts[-1].log
        if attempts:
            run_detail.log, run_detail.exit_code = attempts[-1].log, attempts[-1].exit_code
    if is_organiser:
        run_detail.attempts = [_build_attempt_detail(attempt) for attempt in all_attempts]
    return run_detail


def _build_track_results(run: Run, audience: Audience, detail_track: str | None) -> list[TrackResult]:
    """Return the disclosed scores of `run` on each track.

    Whether details are omitted depends only on the task and on disclosed slices, never on a hidden size.
    """
    if detail_track is None and sum(len(track.labels) ** 2 for track in run.task.spec.tracks) > MAX_CONFUSION_CELLS:
        detail_track = ""
    scores = run.scores.filter(is_current=True).select_related("track", *["detail"] * (detail_track is None))
    results = [
        _build_track_result(score, score_filter, with_details=detail_track in (None, score.track.name))
        for score in scores.order_by("track")
        if (score_filter := get_score_filter(run, score, audience)).disclosure > Disclosure.HIDDEN
    ]
    if detail_track is None and sum(len(result.slices) for result in results) > MAX_SLICES:
        return _build_track_results(run, audience, "")
    return results


def _build_track_result(score: Score, score_filter: ScoreFilter, *, with_details: bool) -> TrackResult:
    detail: ScoreDetailJson = score.detail.data if with_details else {"slices": {}, "sizes": {}}
    is_open = score_filter.disclosure is Disclosure.OPEN
    slices, decimals = score_filter.filter_slices(detail), score_filter.get_decimals(score.item_count)
    return TrackResult(
        track=score.track.name,
        level=score_filter.disclosure.level,
        decimals=decimals,
        metrics=score_filter.filter_metrics(score.metrics, score.item_count),
        slices=slices,
        slice_decimals=dict.fromkeys(slices, decimals),
        confusion=ConfusionMatrix(**confusion) if is_open and (confusion := detail.get("confusion")) else None,
        chart=detail.get("chart") if is_open else None,
        # The sizes of slices by a hidden field reveal information about the ground truth.
        slice_items={name: size["items"] for name, size in detail["sizes"].items()} if is_open else {},
        left_out=detail.get("left_out", {}) if is_open else {},
        details_omitted=not with_details,
    )


def _build_attempt_detail(attempt: Attempt) -> AttemptDetail:
    cause = attempt.get_cause_display() or ("finished" if attempt.ended_at else "running")
    return AttemptDetail(
        number=attempt.number, worker=attempt.worker.name, cause=cause, detail=attempt.detail, log=attempt.log
    )
