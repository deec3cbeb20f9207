"""Updating the scores of an earlier `Kind.scorer_revision` from their stored predictions.

Their values are unchanged, and their intervals and replicates are replaced in place. Runs keep their state and
leaderboards their rows, so only paired tests and tie marks wait for this.
"""

import logging
import math
import time
from functools import partial

from django.db import transaction
from django.db.models import F, Q

from blindrun.isolation import operations
from blindrun.isolation.calls import run_with_truth
from blindrun.models import LeaderboardChange, Replicates, Score, ScoreDetail, Task
from blindrun.services.runs.paired_tests import pack_replicates
from blindrun.services.runs.scoring import open_predictions
from blindrun_tasks.declarations.kinds import KINDS, get_kind
from blindrun_tasks.errors import PredictionError
from blindrun_tasks.scoring import TrackScore, get_scorer_version

logger = logging.getLogger(__name__)

TIME_SLICE_S = 120


def upgrade_scores() -> None:
    """Upgrade outdated scores for up to TIME_SLICE_S, starting with those on leaderboards."""
    deadline = time.monotonic() + TIME_SLICE_S
    is_outdated = Q(pk__in=[])
    for kind in (name for name in KINDS if get_kind(name).scorer_revision):
        tasks = Task.objects.filter(spec_data__kind=kind)
        is_outdated |= Q(track__task__in=tasks, scorer_version__lt=get_scorer_version(kind))
    outdated = Score.objects.filter(is_outdated, is_current=True)
    for score_id in list(outdated.order_by(F("leaderboard_entry").desc(nulls_last=True)).values_list("id", flat=True)):
        if time.monotonic() > deadline:
            return
        try:
            if score := outdated.filter(pk=score_id).select_related("track__task", "run__submission").first():
                _store_result(score, _recompute_score(score))
        except OSError:
            logger.exception("Upgrading score %s failed, and will be retried.", score_id)


def _recompute_score(score: Score) -> TrackScore | None:
    """Return the new result of `score`, or None if its predictions are deleted or invalid, or its values differ."""
    if not score.run.predictions:
        return None
    try:
        with open_predictions(score.run) as predictions:
            compute_scores = partial(
                operations.compute_scores, predictions=predictions, track=score.run.submission.track or None
            )
            results = run_with_truth(compute_scores, score.track.task.spec, score.truth, file_name=predictions.name)
    except PredictionError:
        return None
    return next(
        (result for result in results if result.track == score.track.name and _has_same_values(result, score)), None
    )


def _has_same_values(result: TrackScore, score: Score) -> bool:
    values = {metric: interval.value for metric, interval in result.metrics.items()}
    return all(
        math.isclose(values.get(metric) or 0, interval["value"] or 0, abs_tol=1e-9)
        for metric, interval in score.metrics.items()
    )


@transaction.atomic
def _store_result(score: Score, result: TrackScore | None) -> None:
    """Without `result`, keep the metrics and drop the replicates, which excludes `score` from paired tests."""
    unchanged = Score.objects.filter(pk=score.pk, is_current=True, scorer_version=score.scorer_version)
    if not unchanged.update(scorer_version=get_scorer_version(score.track.task.spec.kind)):
        return
    if result is None:
        logger.warning(
            "The predictions of run %s no longer reproduce its score, which is excluded from paired tests.",
            score.run_id,
        )
    else:
        Score.objects.filter(pk=score.pk).update(metrics=result.serialise_metrics())
        detail = result.serialise_detail()
        slice_values = ScoreDetail.extract_slice_values(detail, score.track.metrics[0])
        ScoreDetail.objects.filter(pk=score.pk).update(data=detail, slice_values=slice_values)
    Replicates.objects.filter(pk=score.pk).update(npz=pack_replicates(result or TrackScore(score.track.name)))
    LeaderboardChange.objects.create(phase_id=score.run.phase_id)
