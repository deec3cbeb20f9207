"""Scoring a run's predictions. This runs on the site, so that submission workers never read the truth."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from django.db import transaction
from django.db.models import F

from blindrun.core.errors import is_storage_outage
from blindrun.isolation import operations
from blindrun.isolation.calls import run_with_truth
from blindrun.models import FailureCause, Replicates, Run, RunState, Score, ScoreDetail, Track
from blindrun.services.runs import evaluation, lifecycle
from blindrun.services.runs.paired_tests import pack_replicates
from blindrun.services.teams.membership import lock_team
from blindrun.storage import blobs
from blindrun_tasks.errors import EvaluatorError, PredictionError
from blindrun_tasks.scoring import TrackScore, get_scorer_version
from blindrun_tasks.spec import TaskSpec

logger = logging.getLogger(__name__)


def score_run(run_id: int) -> None:
    """Score the run `run_id`. This is idempotent, even for concurrent calls: the first committed result wins."""
    scoring_runs = Run.objects.filter(pk=run_id, state=RunState.SCORING, scoring_due_at__isnull=False)
    # Count the attempt first, so that a run whose scoring is always killed, such as by the OOM killer, still ends.
    if not scoring_runs.update(
        scoring_attempt_count=F("scoring_attempt_count") + 1, scoring_due_at=lifecycle.get_lease_expiry()
    ):
        return
    initial_run = Run.objects.select_related("phase__task", "submission").get(pk=run_id)
    try:
        commit = _compute_result(initial_run)
    except PredictionError as error:
        commit = partial(lifecycle.fail_run, cause=FailureCause.INVALID_OUTPUT, detail=str(error))
    except EvaluatorError as error:
        commit = partial(evaluation.fail_evaluation, detail=str(error))
    except Exception as error:
        logger.exception("Scoring run %s failed. The sweeper will retry it.", run_id)
        if is_storage_outage(error):
            # Do not count this attempt: a full disk or an S3 outage can outlast the retries, and the run may have taken
            # hours.
            scoring_runs.filter(scoring_attempt_count__gt=0).update(
                scoring_attempt_count=F("scoring_attempt_count") - 1
            )
        return
    with transaction.atomic():
        lock_team(initial_run.team_id)
        unchanged_runs = scoring_runs.filter(truth=initial_run.truth, evaluator_output=initial_run.evaluator_output)
        run = unchanged_runs.select_related("submission__phase", "phase__task").first()
        # If a concurrent bundle push changed the scoring configuration, it has already queued a rescoring.
        if run and get_scoring_config(run.phase.task.spec) == get_scoring_config(initial_run.phase.task.spec):
            commit(run)


def _compute_result(run: Run) -> Callable[[Run], None]:
    """Do the slow part of scoring `run`, without a lock. Return a function that commits the result."""
    spec = run.phase.task.spec
    if run.scoring_attempt_count > 1 + lifecycle.MAX_RETRIES:
        detail = "Scoring failed on every attempt. See the site's log for the cause."
        return partial(lifecycle.fail_run, cause=FailureCause.PLATFORM_FAULT, detail=detail)
    if run.evaluator_output:
        return partial(_finish_scoring, scores=evaluation.read_evaluator_output(run))
    with open_predictions(run) as predictions:
        if spec.evaluator is None:
            compute_scores = partial(
                operations.compute_scores, predictions=predictions, track=run.submission.track or None
            )
            return partial(
                _finish_scoring, scores=run_with_truth(compute_scores, spec, run.truth, file_name=predictions.name)
            )
        return partial(_queue_evaluation, input_digest=evaluation.store_evaluator_input(run, predictions))


def get_scoring_config(spec: TaskSpec) -> object:
    """Return the parts of `spec` that a score depends on, for equality comparison."""
    return spec.kind, [track.model_dump(exclude={"title"}) for track in spec.tracks], spec.slices, spec.evaluator


def open_predictions(run: Run) -> AbstractContextManager[Path]:
    return blobs.open_local_copy(run.predictions, get_predictions_name(run))


def get_predictions_name(run: Run) -> str:
    return run.submission.predictions_name or "output.tar"


def _queue_evaluation(run: Run, input_digest: str) -> None:
    run.evaluator_input = input_digest
    lifecycle.await_evaluator(run)


def _finish_scoring(run: Run, scores: list[TrackScore]) -> None:
    _store_scores(run, scores)
    lifecycle.finish_run(run)


def _store_scores(run: Run, scores: list[TrackScore]) -> None:
    tracks = {track.name: track for track in Track.objects.filter(task=run.phase.task_id)}
    scorer_version = get_scorer_version(run.phase.task.spec.kind)
    for result in scores:
        track = tracks[result.track]
        ranking_interval = result.metrics.get(track.metrics[0])
        identity = {"run": run, "track": track, "truth": run.truth, "scorer_version": scorer_version}
        if run.by_organiser:  # an earlier truth may have been restored, or the evaluator fixed
            Score.objects.filter(**identity).delete()
        score = Score.objects.create(
            **identity,
            value=ranking_interval.value if ranking_interval else None,
            item_count=result.sizes[""].item_count,
            metrics=result.serialise_metrics(),
        )
        detail = result.serialise_detail()
        slice_values = ScoreDetail.extract_slice_values(detail, track.metrics[0])
        ScoreDetail.objects.create(score=score, data=detail, slice_values=slice_values)
        Replicates.objects.create(score=score, npz=pack_replicates(result))
