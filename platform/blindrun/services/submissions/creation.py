"""Creating and cancelling submissions. The form, the API and the CLI all go through `submit`."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from django.db import transaction
from django.forms import model_to_dict
from django.utils import timezone
from django.utils.text import get_valid_filename

from blindrun import messaging
from blindrun.access.permissions import (
    can_manage_team,
    can_submit_for_team,
    is_organiser,
    require_accepted_terms,
    require_permission,
)
from blindrun.code.archives import NO_COMMAND_MESSAGE
from blindrun.core.confirmation import require_confirmation
from blindrun.core.digests import compute_sha256
from blindrun.core.errors import RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import Image, Phase, RunState, Submission, Task, Team, User
from blindrun.models.runs import ACTIVE_STATES
from blindrun.services.audit import write_audit_entry
from blindrun.services.endpoints.administration import resolve_endpoint
from blindrun.services.images.registration import PendingImage, RegistryImage, register_image
from blindrun.services.images.registry_import import import_image
from blindrun.services.runs import lifecycle
from blindrun.services.runs.mounted_models import check_team_models, resolve_models
from blindrun.services.runs.resources import resolve_resource_class
from blindrun.services.runs.stages import check_parent
from blindrun.services.submissions.details import clean_details, save_details
from blindrun.services.submissions.validation import validate_upload
from blindrun.services.teams import quota
from blindrun.services.teams.admission import check_admission, get_retryable_submissions
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.run_charges import reserve_submission
from blindrun.services.usage.storage import store_file
from blindrun_tasks.errors import InputError

MAX_COMMAND_CHARACTERS = 10_000
Kind = Submission.Kind


class IdempotencyKeyError(RuleViolationError):
    """A request has the idempotency key of a submission with different parameters."""


@dataclass(frozen=True)
class PredictionsFile:
    path: Path
    name: str


Artifact = Image | PendingImage | RegistryImage | PredictionsFile


def submit(
    user: User,
    team: Team,
    phase: Phase,
    artifact: Artifact,
    *,
    command: str = "",
    name: str = "",
    track: str = "",
    resources: str = "",
    models: Sequence[str] = (),
    baseline_models: Mapping[str, str] | None = None,
    baseline_command: str = "",
    endpoint: str = "",
    parent: int | None = None,
    training: bool = False,
    idempotency_key: str = "",
    details: Mapping[str, str] | None = None,
) -> Submission:
    """Create a submission of `artifact` by `team` in `phase`, and queue its first run.

    The submission time is now, even if the image is not uploaded or built yet. A `training` stage costs no quota.
    `baseline_models` maps model names to revisions, and bypasses the check that the team can mount them.
    `baseline_command` identifies a bundle's baseline. A repeated `idempotency_key` returns the existing submission.
    With `track`, only that track is scored. `details` has any of DETAIL_FIELDS; the default commit is that of the code.
    """
    now = timezone.now()
    require_permission(user, can_submit_for_team, team)
    details = clean_details(details or {})
    same_key_submissions = team.submissions.filter(idempotency_key=idempotency_key)
    submission = Submission(
        team=team,
        phase=phase,
        submitted_by=user,
        name=sanitise_for_database(" ".join(name.split())),
        track=_resolve_track(team.task, track, training=training),
        resource_class=resolve_resource_class(team.task, resources),
        mounted_models=resolve_models(team, models) | dict(baseline_models or {}),
        baseline_command=baseline_command,
        endpoint=resolve_endpoint(team.task, endpoint),
        idempotency_key=sanitise_for_database(idempotency_key) or uuid.uuid4().hex,
        kind=Kind.PREDICTIONS if isinstance(artifact, PredictionsFile) else Kind.TRAINING if training else Kind.IMAGE,
    )
    submission.clean_fields(exclude=["team", "phase", "submitted_by", "resource_class", "entered_at"])
    if existing := same_key_submissions.first():
        return _require_same_request(existing, submission, artifact, command, parent)
    require_accepted_terms(user, team)
    if isinstance(artifact, RegistryImage):
        # After the deadline, only the digest shows whether this is a resubmission.
        if not get_retryable_submissions(team, phase):
            check_admission(team, phase, kind=submission.kind, track=submission.track, at=now)
        artifact = import_image(team, artifact.reference, user_id=user.pk)
    elif isinstance(artifact, PredictionsFile):
        check_admission(team, phase, kind=submission.kind, track=submission.track, at=now)
        _attach_predictions(submission, artifact)

    with transaction.atomic():
        submission.team = team = lock_team(team.pk)
        if existing := same_key_submissions.first():
            return _require_same_request(existing, submission, artifact, command, parent)
        archive = "" if isinstance(artifact, PredictionsFile) else artifact.archive
        admission = check_admission(team, phase, kind=submission.kind, archive=archive, track=submission.track, at=now)
        if not isinstance(artifact, PredictionsFile):
            _attach_image(submission, register_image(team, artifact), command)
        submission.entered_at, submission.late = admission.entered_at, admission.late
        submission.replaces = admission.replaces
        if parent is not None and not isinstance(artifact, PredictionsFile):
            submission.parent = check_parent(submission, parent)
        check_team_models(submission, models)
        submission.save()
        if not details.get("commit") and (code_archive := submission.code_archive):
            details["commit"] = code_archive.git_commit
        if any(details.values()):
            save_details(submission, details, user_id=user.pk)
        if submission.kind != Kind.TRAINING:
            quota.charge_submission(submission)
        is_upload_pending = submission.image is not None and submission.image.received_at is None
        lifecycle.start_submission(submission, upload_due_at=admission.upload_due_at if is_upload_pending else None)
        reserve_submission(submission)
        if submission.image and submission.image.is_from_code and not submission.image.is_ready:
            messaging.send_on_commit("build_code")
    return submission


def find_interrupted_submission(team: Team, phase: Phase, archive: str) -> Submission | None:
    """Return the latest submission of `team` in `phase` that waits for the upload of the image `archive`."""
    waiting = team.submissions.filter(
        phase=phase, image__archive=archive, runs__state=RunState.QUEUED, runs__upload_due_at__gt=timezone.now()
    )
    return waiting.order_by("id").last()


@transaction.atomic
def cancel_submission(user: User, submission: Submission, *, confirmation: str | None = None) -> None:
    """Cancel the active runs of `submission`. If that costs quota, a `confirmation` other than None is checked."""
    require_permission(user, can_manage_team, submission.team)
    lock_team(submission.team_id)
    active_runs = list(submission.runs.filter(state__in=ACTIVE_STATES, by_organiser=False))
    if not active_runs:
        raise RuleViolationError("This submission has already ended.")
    is_charged = not submission.team.is_trial and any(
        run.hidden and run.state != RunState.QUEUED for run in active_runs
    )
    if is_charged and confirmation is not None:
        consequences = [
            f"Its hidden run has started, so it still uses one run of your quota in the phase “{submission.phase}”.",
            "It gets no score, and cannot be resumed.",
        ]
        require_confirmation(confirmation, "Cancel this submission", consequences)
    for run in active_runs:
        lifecycle.cancel_run(run)


@transaction.atomic
def submit_trial_as_baseline(user: User, trial: Submission) -> Submission:
    """Submit the image of the organiser's `trial` submission as a baseline with the same name."""
    require_permission(user, is_organiser, trial.team.task)
    task = trial.team.task
    write_audit_entry(user, task, f"Submitted “{trial}” as a baseline in “{trial.phase}”.")
    if not (trial.team.is_trial and trial.kind == Kind.IMAGE and trial.image and trial.image.is_ready) or trial.parent:
        raise RuleViolationError("A baseline must be an image from an organiser's trial team, with no parent.")
    name = str(trial)[:60]
    team = task.teams.filter(name__iexact=name, is_baseline=True).first() or task.teams.create(
        name=name, is_baseline=True
    )
    image_fields = model_to_dict(trial.image, exclude=["id", "team"])
    image = Image.objects.get_or_create(team=team, archive=trial.image.archive, defaults=image_fields)[0]
    options = {
        "resources": trial.resource_class_id,
        "baseline_models": trial.mounted_models,
        "idempotency_key": str(trial.pk),
    }
    return submit(
        user,
        team,
        trial.phase,
        image,
        command=trial.command,
        name=name,
        track=trial.track,
        endpoint=trial.endpoint,
        **options,
    )


def check_predictions_size(task: Task, size: int) -> None:
    if size > task.spec.limits.output_bytes:
        raise RuleViolationError(
            f"A predictions file must be at most {task.spec.limits.output_mb} MB in this task; got {size:,} bytes."
        )


def _require_same_request(
    existing: Submission, new: Submission, artifact: Artifact, command: str, parent: int | None
) -> Submission:
    """Return `existing` if the new request equals it.

    Raise IdempotencyKeyError if not, or that request would be lost.
    """
    if isinstance(artifact, PredictionsFile):
        is_same = existing.predictions == compute_sha256(artifact.path)
    else:
        image = artifact
        if isinstance(image, RegistryImage):
            image = import_image(new.team, image.reference, user_id=new.submitted_by_id)
        elif isinstance(image, Image) and existing.image and _has_same_source(image, existing.image):
            image = existing.image  # its build may just have replaced its digest
        requested = image.archive, _normalise_command(command), parent, new.resource_class_id, new.mounted_models.keys()
        archive = existing.image and existing.image.archive
        is_same = requested == (
            archive,
            existing.command,
            existing.parent_id,
            existing.resource_class_id,
            existing.mounted_models.keys(),
        )
    is_same &= existing.endpoint == new.endpoint
    if not is_same or (existing.phase_id, existing.kind, existing.track) != (new.phase_id, new.kind, new.track):
        raise IdempotencyKeyError(
            f"That idempotency key belongs to submission {existing.pk}, which has different parameters. Use a new key."
        )
    return existing


def _has_same_source(image: Image, other: Image) -> bool:
    """Return whether `image` and `other` are one record, or are built from one code archive in one runtime.

    A request names the runtime but not its version, which changes when the runtime is prepared or replaced.
    """
    if hasattr(image, "build") and hasattr(other, "build"):
        return (image.build.archive_id, image.build.runtime) == (other.build.archive_id, other.build.runtime)
    return image.pk == other.pk


def _resolve_track(task: Task, name: str, *, training: bool) -> str:
    """Return the track `name` as `task` spells it, or "" if `name` is blank."""
    if not name.strip():
        return ""
    if training:
        raise RuleViolationError("A training stage is not scored, so it takes no track.")
    try:
        return task.spec.get_track(name).name
    except InputError as error:
        raise RuleViolationError(str(error)) from None


def _normalise_command(command: str) -> str:
    return sanitise_for_database(command.replace("\r\n", "\n").strip())


def _attach_image(submission: Submission, image: Image, command: str) -> None:
    command = _normalise_command(command)
    if len(command) > MAX_COMMAND_CHARACTERS:
        raise RuleViolationError(
            f"The command must have at most {MAX_COMMAND_CHARACTERS:,} characters; got {len(command):,}. "
            "Put it in a script in the image."
        )
    if not command and image.is_from_code and not image.has_default_command:
        raise RuleViolationError(NO_COMMAND_MESSAGE)
    if not command and image.is_ready and not image.has_default_command:
        raise RuleViolationError("This image has no ENTRYPOINT or CMD, so a command is required.")
    submission.image, submission.command = image, command


def _attach_predictions(submission: Submission, file: PredictionsFile) -> None:
    check_predictions_size(submission.phase.task, file.path.stat().st_size)
    submission.predictions_name = get_valid_filename(f"_{Path(file.name).name}")[1:].lstrip(".")[-60:] or "predictions"
    validate_upload(submission.team, submission.phase, file.path, submission.predictions_name, submission.track or None)
    # Last, so that a rejected file is never stored.
    submission.predictions = store_file(submission.team_id, file.path, user_id=submission.submitted_by_id)
