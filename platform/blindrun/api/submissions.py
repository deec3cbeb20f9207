"""API operations that check admission, and create, show, cancel and select submissions."""

from typing import Literal

from django.conf import settings
from django.db.models import prefetch_related_objects
from ninja import Router

from blindrun.access.permissions import can_submit_for_team, require_permission
from blindrun.access.visibility import get_audience
from blindrun.api.access import SIGNED_IN, require_user_team, resolve_phase
from blindrun.api.bodies import FILE_REQUEST_OPENAPI, require_body_size, save_body_to_file
from blindrun.core.errors import RuleViolationError
from blindrun.core.schemas.base import Text
from blindrun.core.schemas.code import SubmittedCodeOut
from blindrun.core.schemas.submissions import AdmissionOut, FinalSelectionIn, ImageSubmissionIn, SubmissionOut
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_submission_or_404
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import Submission, Team
from blindrun.models.submission_details import DETAIL_FIELDS
from blindrun.queries.run_detail import MAX_RUNS_PER_SUBMISSION, get_run_detail, truncate_logs
from blindrun.services.code.uploads import register_build
from blindrun.services.images.registration import PendingImage, RegistryImage
from blindrun.services.submissions import creation, final_selection
from blindrun.services.submissions.details import get_details
from blindrun.services.submissions.preview import preview_admission

router = Router(auth=SIGNED_IN, tags=["submissions"])
ARTIFACT_FIELDS = ("sha256", "size", "reference", "code", "runtime")


@router.get("tasks/{slug:slug}/admission")
def check_admission(
    request: AuthenticatedRequest,
    slug: str,
    kind: Literal["image", "predictions", "training"] = "image",
    phase: str = "",
    sha256: Text = "",
    size: int | None = None,
    idempotency_key: Text = "",
    track: Text | None = None,
) -> AdmissionOut:
    """Return whether such a submission would be admitted now. This changes nothing.

    An empty `track` stands for all tracks, and an absent one for whichever has a run left.
    """
    team = require_user_team(request, slug)
    selected_phase = resolve_phase(team.task, phase)
    require_permission(request.user, can_submit_for_team, team)
    existing_id = team.submissions.filter(idempotency_key=idempotency_key).values_list("id", flat=True).first()
    preview = preview_admission(request.user, team, selected_phase, kind=kind, archive=sha256, size=size, track=track)
    return AdmissionOut(
        phase=selected_phase.pk,
        admitted=not preview.rejection_reason,
        reason=preview.rejection_reason,
        late=preview.is_late,
        second_tries=preview.retryable_archives,
        submission=existing_id,
    )


@router.post("tasks/{slug:slug}/submissions")
def submit_image(request: AuthenticatedRequest, slug: str, body: ImageSubmissionIn) -> SubmissionOut:
    """Submit an image or uploaded `code`, which fixes the submission time.

    For `sha256`, then upload the image's bytes, unless they are `ready`.
    """
    team, options = require_user_team(request, slug), body.model_dump(exclude={*ARTIFACT_FIELDS, "phase"})
    options["details"] = {name: options.pop(name) for name in DETAIL_FIELDS}
    phase = resolve_phase(team.task, str(body.phase))
    image = _resolve_image(request, team, body)
    return _serialise_submission(request, creation.submit(request.user, team, phase, image, **options))


@router.post("tasks/{slug:slug}/predictions", openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_DATA_BYTES", uploader="team")
def submit_predictions(
    request: AuthenticatedRequest,
    slug: str,
    filename: Text,
    phase: str = "",
    name: Text = "",
    track: Text = "",
    idempotency_key: Text = "",
    description: Text = "",
    paper_url: Text = "",
    source_url: Text = "",
    commit: Text = "",
) -> SubmissionOut:
    """Submit the predictions file in the request body. With `track`, only that track is scored."""
    team = require_user_team(request, slug)
    selected_phase = resolve_phase(team.task, phase)
    require_permission(request.user, can_submit_for_team, team)
    creation.check_predictions_size(team.task, require_body_size(request))
    details = {"description": description, "paper_url": paper_url, "source_url": source_url, "commit": commit}
    with save_body_to_file(request) as path:
        file = creation.PredictionsFile(path, filename)
        submission = creation.submit(
            request.user,
            team,
            selected_phase,
            file,
            name=name,
            track=track,
            idempotency_key=idempotency_key,
            details=details,
        )
    return _serialise_submission(request, submission)


@router.get("submissions/{int:id}")
def show_submission(request: AuthenticatedRequest, id: int) -> SubmissionOut:
    """Return a submission with each run's status and queue position, and the smoke run's log so far."""
    return _serialise_submission(request, get_submission_or_404(request, id))


@router.post("submissions/{int:id}/cancel")
def cancel_submission(request: AuthenticatedRequest, id: int) -> SubmissionOut:
    creation.cancel_submission(request.user, get_submission_or_404(request, id))
    return show_submission(request, id)


@router.put("submissions/{int:id}/final")
def choose_final(request: AuthenticatedRequest, id: int, body: FinalSelectionIn) -> SubmissionOut:
    submission = get_submission_or_404(request, id)
    final_selection.set_final_selection(request.user, submission, final=body.final, tracks=body.tracks)
    return show_submission(request, id)


def _resolve_image(request: AuthenticatedRequest, team: Team, body: ImageSubmissionIn) -> creation.Artifact:
    if body.code and (body.sha256 or body.reference):
        raise RuleViolationError("`code` excludes `sha256` and `reference`.")
    if body.runtime and not body.code:
        raise RuleViolationError("`runtime` is valid only with `code`.")
    if body.code:
        return register_build(request.user, team, body.code, body.runtime)
    return RegistryImage(body.reference) if body.reference else PendingImage(body.sha256, body.size)


def _serialise_code(submission: Submission) -> SubmittedCodeOut | None:
    if not (submission.image and (archive := submission.code_archive)):
        return None
    return SubmittedCodeOut(
        sha256=archive.digest,
        size=archive.size,
        git_commit=archive.git_commit,
        main_script=archive.main_script,
        runtime=submission.image.build.runtime,
        lock=submission.image.build.lock,
    )


def _serialise_submission(request: AuthenticatedRequest, submission: Submission) -> SubmissionOut:
    audience, runs = get_audience(request.user, submission), list(submission.runs.select_related("resource_class"))
    for run in runs:  # teams poll this at a deadline, so it reuses the loaded records
        run.team, run.task = submission.team, submission.team.task
        if run.phase_id == submission.phase_id:
            run.phase = submission.phase
    prefetch_related_objects(runs, "phase__split")
    submission.phase.task = submission.team.task
    latest = [run for run in runs if run.phase_id == submission.phase_id][-1]
    run_details = {}
    for run in (run for run in runs if run == latest or run in runs[-MAX_RUNS_PER_SUBMISSION:]):
        is_complete = run in (runs[0], latest)  # a client that follows the submission prints their logs
        run_details[run] = truncate_logs(get_run_detail(run, audience), attempts_only=is_complete)
    return SubmissionOut(
        **{
            field: getattr(submission, field)
            for field in ("id", "name", "kind", "track", "command", "entered_at", "late")
        },
        **get_details(submission).model_dump(),
        url=settings.SITE_URL + submission.get_absolute_url(),
        resources=submission.resource_class_id,
        models=submission.mounted_models,
        endpoint=submission.endpoint,
        parent=submission.parent_id,
        task=submission.team.task.slug,
        team=submission.team.name,
        phase=submission.phase.name,
        sha256=submission.image.archive if submission.image else submission.predictions,
        code=_serialise_code(submission),
        status=run_details[latest].status,
        active=latest.active,
        upload_due_at=latest.upload_due_at,
        chosen_as_final=final_selection.is_selected_as_final(submission),
        final_tracks=final_selection.list_final_tracks(submission),
        disqualification=submission.disqualification.reason if hasattr(submission, "disqualification") else "",
        runs=list(run_details.values()),
    )
