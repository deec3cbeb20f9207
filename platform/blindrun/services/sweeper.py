"""The sweeper: requeues runs whose lease has expired, and resumes other work that a crash left incomplete."""

from collections.abc import Callable, Sequence
from itertools import batched

from django.utils import timezone

from blindrun.models import FormRequest, Run, RunState
from blindrun.models.form_requests import RECORD_LIFETIME, RESPONSE_LIFETIME
from blindrun.services.images.uploads import sweep_uploads
from blindrun.services.runs import scoring
from blindrun.services.tasks.preparation import sweep_preparations
from blindrun.services.team_models.uploads import sweep_model_uploads
from blindrun.services.workers.leases import requeue_expired_runs

RUNS_PER_BATCH = 500


def _score_runs(run_ids: Sequence[int]) -> None:
    for run_id in run_ids:
        scoring.score_run(run_id)


def _sweep_form_requests() -> None:
    now = timezone.now()
    with_response = FormRequest.objects.filter(encrypted_response__isnull=False)
    with_response.filter(finished_at__lt=now - RESPONSE_LIFETIME).update(encrypted_response=None)
    FormRequest.objects.filter(created_at__lt=now - RECORD_LIFETIME).delete()


def sweep_overdue_work(
    *, expire_leases: bool = True, score_runs: Callable[[Sequence[int]], None] = _score_runs
) -> None:
    """Resume overdue work. `score_runs` receives the ids of the runs to score; the default scores them at once."""
    now = timezone.now()
    if expire_leases:
        requeue_expired_runs(now)
    # Do not send a broker message, because the broker may be the component that failed.
    overdue_ids = Run.objects.filter(state=RunState.SCORING, scoring_due_at__lt=now).values_list("id", flat=True)
    for run_ids in batched(overdue_ids, RUNS_PER_BATCH, strict=False):
        score_runs(run_ids)
    sweep_uploads()
    sweep_model_uploads()
    sweep_preparations()
    _sweep_form_requests()
