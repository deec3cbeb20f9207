"""Storage charges of a run: a reservation at submission, its output when it reports, and its records when it ends."""

from pathlib import Path

from django.db.models import Q, Sum, TextField
from django.db.models.functions import Cast, Length

from blindrun.models import Run, Submission, Team
from blindrun.services.usage.storage import (
    Kind,
    StorageLimitError,
    charge_storage,
    check_storage,
    increase_charge,
    store_file,
)
from blindrun.services.usage.worker_time import check_worker_time, has_worker_time
from blindrun.storage import blobs
from blindrun_runners.job import ExitStatus, SandboxLimits
from blindrun_runners.transport.protocol import AttemptReport

RUN_RESERVATION_BYTES = SandboxLimits.log_kb * 1024


def check_submission_limits(team: Team, kind: str, *, digest: str, size: int, user_id: int) -> None:
    """Raise the RuleViolationError that a submission of `kind` would get for a file with this `digest` and `size`."""
    charges = team.storage_charges
    image_keys = [str(image_id) for image_id in team.images.filter(archive=digest).values_list("id", flat=True)]
    if charges.filter(Q(kind=Kind.FILE, key=digest) | Q(kind=Kind.PENDING_IMAGE, key__in=image_keys)).exists():
        size = 0
    if kind != Submission.Kind.PREDICTIONS:
        check_worker_time(team, user_id=user_id)
        size += RUN_RESERVATION_BYTES
    check_storage(team, size, user_id=user_id)


def reserve_submission(submission: Submission) -> None:
    """Reserve storage for the pending image and the first run of a new `submission`, or raise RuleViolationError."""
    image, team, user_id = submission.image, submission.team, submission.submitted_by_id
    if image is None:
        return
    check_worker_time(team, user_id=user_id)
    if image.received_at is None:
        charge_storage(team.pk, Kind.PENDING_IMAGE, {str(image.pk): image.size}, user_id=user_id)
    run_ids = submission.runs.filter(ended_at=None).values_list("id", flat=True)
    charge_storage(team.pk, Kind.RUN, dict.fromkeys(map(str, run_ids), RUN_RESERVATION_BYTES), user_id=user_id)


def is_blocked_by_usage_limit(run_id: int) -> bool:
    """Return whether the queued run must wait for its team's limits. Locks the team until the transaction ends."""
    runs = Run.objects.filter(pk=run_id, hidden=False).select_related("team", "submission")
    run = runs.select_for_update(of=["team"], no_key=True).first()
    return run is not None and bool(get_hold_reason(run))


def get_hold_reason(run: Run) -> str:
    """Return why the queued `run` may not start yet, or "" if it may."""
    if not _is_charged(run):
        return ""
    if not has_worker_time(run.team, user_id=run.submission.submitted_by_id):
        return (
            "The run is waiting for worker time: your team's 24-hour limit is used or reserved by running attempts. "
            "The submission keeps its time, and the organisers can raise the limit."
        )
    try:
        check_storage(run.team, 0)
    except StorageLimitError:
        return "The run is waiting because your team is over its storage limit. Delete files on its Usage page."
    return ""


def store_output(
    run_id: int, report: AttemptReport, output: Path | None, *, is_evaluator: bool
) -> tuple[AttemptReport, str]:
    """Store the `output` of a finished attempt, and return the report to record and the output's digest or "".

    An output that does not fit the team's storage is discarded, and the report then says so.
    """
    if output is None or report.ending is not ExitStatus.FINISHED:
        return report, ""
    run = Run.objects.select_related("submission", "task").defer("task__page", "task__terms").get(pk=run_id)
    if not _is_charged(run):
        return report, blobs.store_blob(output)
    user_id = run.submission.submitted_by_id
    try:
        if run.task.evaluator_id and run.kind == "smoke" and not is_evaluator:
            # For the evaluator's input, which is a second copy.
            increase_charge(run.team_id, Kind.RUN, str(run.pk), output.stat().st_size, user_id=user_id)
        return report, store_file(run.team_id, output, user_id=user_id, enforce=not is_evaluator)
    except StorageLimitError as error:
        detail = f"The output was not stored. {error}"
        return report.model_copy(update={"ending": ExitStatus.INVALID_OUTPUT, "detail": detail}), ""


def settle_run(run: Run) -> None:
    """Replace the reservation of the ended `run` with the size of its logs, scores and evaluator input."""
    if not _is_charged(run):
        return
    user_id = run.submission.submitted_by_id
    log_bytes = sum(len(log.encode()) for log in run.attempts.values_list("log", flat=True))
    score_size = Length("replicates__npz") + Length(Cast("detail__data", TextField()))
    score_bytes = run.scores.aggregate(total=Sum(score_size, default=0))["total"]
    run.team.storage_charges.filter(kind=Kind.RUN, key=str(run.pk)).delete()
    charge_storage(run.team_id, Kind.RUN, {str(run.pk): log_bytes + score_bytes}, user_id=user_id, enforce=False)
    if digest := run.evaluator_input:
        charge_storage(run.team_id, Kind.FILE, {digest: blobs.get_size(digest)}, user_id=user_id, enforce=False)


def _is_charged(run: Run) -> bool:
    return not (run.hidden or run.by_organiser)
