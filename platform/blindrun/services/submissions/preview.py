"""Predicting whether a submission would be admitted, for the API and the submit page. It changes nothing."""

from dataclasses import dataclass, field, replace

from blindrun.access.permissions import require_accepted_terms
from blindrun.core.errors import RuleViolationError
from blindrun.models import Phase, Submission, Team, User
from blindrun.services.images.registration import check_image_size
from blindrun.services.submissions.creation import check_predictions_size
from blindrun.services.teams.admission import check_admission, get_retryable_submissions
from blindrun.services.usage.run_charges import check_submission_limits
from blindrun_tasks.spec import find_track


@dataclass(frozen=True)
class AdmissionPreview:
    """The result of `preview_admission`. `rejection_reason` is empty if the submission would be admitted.

    A resubmission repeats an image whose smoke run failed, and keeps the time of that submission.
    `retryable_archives` lists the digests of such images, if this submission would be late or rejected.
    """

    rejection_reason: str = ""
    is_late: bool = False
    is_resubmission: bool = False
    retryable_archives: list[str] = field(default_factory=list)


def preview_admission(
    user: User,
    team: Team,
    phase: Phase,
    *,
    kind: str = "",
    archive: str = "",
    size: int | None = None,
    track: str | None = None,
) -> AdmissionPreview:
    """Return what would happen if `user` submitted a file of `kind`, with the SHA-256 `archive` and `size` bytes, now.

    Without `kind`, preview the best case: any file, or a resubmission of the latest failed image, with no check of
    size or usage limits. `track` is as in `check_admission`, and an unknown one counts as None: `submit` rejects it.
    The caller checks that `user` may see `team`.
    """
    try:
        require_accepted_terms(user, team)
    except RuleViolationError as error:
        return AdmissionPreview(rejection_reason=str(error))
    if track:
        track_spec = find_track(phase.task.spec.tracks, track)
        track = track_spec.name if track_spec else None
    if not kind:
        latest = next(iter(get_retryable_submissions(team, phase)), None)
        return _preview_eligibility(team, phase, kind, latest.image.archive if latest and latest.image else "")
    preview = _preview_eligibility(team, phase, kind, archive, track)
    if not preview.rejection_reason:
        try:
            _check_limits(user, team, kind, archive, size)
        except RuleViolationError as error:
            preview = replace(preview, rejection_reason=str(error))
    if preview.is_late or preview.rejection_reason:
        return replace(preview, retryable_archives=_list_retryable_archives(team, phase, kind))
    return preview


def _preview_eligibility(
    team: Team, phase: Phase, kind: str, archive: str, track: str | None = None
) -> AdmissionPreview:
    """Apply the checks that do not depend on the file's size: the team's status, its quota and the phase's times."""
    try:
        admission = check_admission(team, phase, kind=kind, archive=archive, track=track)
    except RuleViolationError as error:
        return AdmissionPreview(rejection_reason=str(error))
    return AdmissionPreview(is_late=admission.late, is_resubmission=admission.replaces is not None)


def _check_limits(user: User, team: Team, kind: str, archive: str, size: int | None) -> None:
    if size is not None and kind == Submission.Kind.PREDICTIONS:
        check_predictions_size(team.task, size)
    elif size is not None and not team.images.filter(archive=archive, received_at__isnull=False).exists():
        check_image_size(size)
    check_submission_limits(team, kind, digest=archive, size=size or 0, user_id=user.pk)


def _list_retryable_archives(team: Team, phase: Phase, kind: str) -> list[str]:
    archives = {
        failed.image.archive
        for failed in get_retryable_submissions(team, phase)
        if failed.image and failed.kind == kind
    }
    return [archive for archive in sorted(archives) if _preview_eligibility(team, phase, kind, archive).is_resubmission]
