"""API operations with which organisers moderate runs and their submissions."""

from django.http import FileResponse
from django.shortcuts import get_object_or_404

from blindrun.api.bodies import FILE_RESPONSE_OPENAPI
from blindrun.api.organiser.access import PREFIX, OrganiserRequest, create_router
from blindrun.core.schemas.organiser import NewRunOut, ReasonIn
from blindrun.http.attachments import send_attachment
from blindrun.models import Run
from blindrun.services.moderation import runs as run_moderation
from blindrun.services.moderation import submissions as submission_moderation
from blindrun.services.submissions.creation import submit_trial_as_baseline
from blindrun.services.tasks.downloads import open_run_output

router = create_router()
RUN_PATH = f"{PREFIX}/runs/{{int:id}}"


@router.post(f"{PREFIX}/runs/rerun-faulted", response={204: None})
def rerun_faulted_runs(request: OrganiserRequest, slug: str) -> None:
    """Rerun the runs that ended with a platform or evaluator error, at no quota cost."""
    run_moderation.rerun_faulted_runs(request.user, request.task)


@router.post(f"{PREFIX}/runs/refund-faulted", response={204: None})
def refund_faulted_runs(request: OrganiserRequest, slug: str) -> None:
    """Refund those of them that were not refunded automatically."""
    run_moderation.refund_faulted_runs(request.user, request.task)


@router.get(f"{RUN_PATH}/predictions", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_predictions(request: OrganiserRequest, slug: str, id: int) -> FileResponse:
    return send_attachment(open_run_output(_get_run(request, id)))


@router.post(f"{RUN_PATH}/stop", response={204: None})
def stop_run(request: OrganiserRequest, slug: str, id: int) -> None:
    run_moderation.stop_run(request.user, _get_run(request, id))


@router.post(f"{RUN_PATH}/rerun")
def rerun_submission(request: OrganiserRequest, slug: str, id: int) -> NewRunOut:
    """Queue a new run of the run's submission, at no quota cost."""
    run = run_moderation.rerun_submission(request.user, _get_run(request, id))
    return NewRunOut(submission=run.submission_id, run=run.pk)


@router.post(f"{RUN_PATH}/reveal-scores", response={204: None})
def reveal_scores(request: OrganiserRequest, slug: str, id: int) -> None:
    """Show the run's live scores to its team."""
    run_moderation.reveal_scores(request.user, _get_run(request, id))


@router.post(f"{RUN_PATH}/reveal-log", response={204: None})
def reveal_log(request: OrganiserRequest, slug: str, id: int) -> None:
    """Show the run's log and output to its team. They can hold the hidden inputs."""
    run_moderation.reveal_log(request.user, _get_run(request, id))


@router.post(f"{RUN_PATH}/baseline")
def submit_as_baseline(request: OrganiserRequest, slug: str, id: int) -> NewRunOut:
    """Submit the image of a trial run as a baseline."""
    submission = submit_trial_as_baseline(request.user, _get_run(request, id).submission)
    return NewRunOut(submission=submission.pk, run=submission.runs.values_list("id", flat=True).first())


@router.put(f"{RUN_PATH}/disqualification", response={204: None})
def disqualify_submission(request: OrganiserRequest, slug: str, id: int, body: ReasonIn) -> None:
    """Disqualify the run's submission."""
    submission_moderation.disqualify_submission(request.user, _get_run(request, id).submission, reason=body.reason)


@router.delete(f"{RUN_PATH}/disqualification", response={204: None})
def reinstate_submission(request: OrganiserRequest, slug: str, id: int) -> None:
    submission_moderation.reinstate_submission(request.user, _get_run(request, id).submission)


def _get_run(request: OrganiserRequest, run_id: int) -> Run:
    return get_object_or_404(request.task.runs.select_related("submission", "team", "phase__split"), pk=run_id)
