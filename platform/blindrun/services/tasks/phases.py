"""Creating, changing and deleting phases: their schedule, accepted submission kinds and live scores."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import Phase, Run, Split, Task, User
from blindrun.models.tasks import SMOKE
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.leaderboard_entries import refresh_leaderboard_entries
from blindrun.services.tasks import precomputed
from blindrun.services.tasks.creation import lock_task
from blindrun.services.tasks.leak_checks import reject_new_leaks
from blindrun.services.teams.admission import MAX_UPLOAD_TIME, update_upload_deadlines
from blindrun.services.teams.membership import lock_team

MAX_GRACE_MINUTES = MAX_UPLOAD_TIME // timedelta(minutes=1)
MAX_PHASES = 100
_LOCAL_TIME_PATTERN = re.compile(r"(2\d{3}-\d\d-\d\d)[T ]+(\d?\d:\d\d)(:\d\d)?", re.ASCII)


def parse_local_time(text: str, time_zone: str, *, closing: bool = False) -> datetime:
    """Parse `text` as a local time in `time_zone`, and return it in UTC. With `closing`, a time such as 23:59 includes
    that whole minute.
    """
    match = _LOCAL_TIME_PATTERN.fullmatch(text.strip())
    try:
        local_time = datetime.fromisoformat(f"{match[1]} {match[2]:0>5}{match[3] or ''}" if match else "")
    except ValueError:
        raise RuleViolationError("Expected a date and a time of day, such as 2030-05-31 23:59.") from None
    if closing and match and local_time.minute == 59 and match[3] in (None, ":59"):
        local_time = local_time.replace(second=59, microsecond=999_999)
    first, second = (local_time.replace(tzinfo=ZoneInfo(time_zone), fold=fold).astimezone(UTC) for fold in (0, 1))
    if first != second:
        problem = "occurs twice" if first < second else "does not exist"
        raise RuleViolationError(
            f"This time {problem} in {time_zone}, because of a clock change. Choose another time, or UTC."
        )
    return first


def has_phase_ended(phase: Phase) -> bool:
    """Return whether the deadline, all extensions and the grace period of `phase` have passed."""
    ends_at = get_phase_end(phase)
    return ends_at is not None and ends_at < timezone.now()


def get_phase_end(phase: Phase) -> datetime | None:
    """Return the latest deadline or extension of `phase` plus its grace period, or None without a deadline."""
    if phase.closes_at is None:
        return None
    latest = max(phase.closes_at, phase.deadline_extensions.aggregate(last=Max("closes_at"))["last"] or phase.closes_at)
    return latest + timedelta(minutes=phase.grace_minutes)


def describe_split_conflict(phase: Phase) -> str:
    """Return a warning if `phase` shares its split with another phase and only one of them shows scores, or else ""."""
    other_phases = phase.split.phases.exclude(pk=phase.pk).filter(released=not phase.released)
    other_phases = other_phases.filter(published=False) if phase.released else other_phases
    if (
        not phase.split.has_hidden_labels
        or (phase.published and not phase.released)
        or (other := other_phases.first()) is None
    ):
        return ""
    released_phase, hidden_phase = (phase, other) if phase.released else (other, phase)
    return f"“{released_phase}” shows scores on the test set of “{hidden_phase}”, whose scores are hidden."


@transaction.atomic
def save_phase(
    user: User,
    task: Task,
    phase: Phase | None = None,
    *,
    share_inputs: bool | None = None,
    accept_exposure: bool = False,
    **fields: Any,
) -> Phase:
    """Set the model `fields` of `phase`, or create a phase if it is None.

    `share_inputs` sets whether teams can download the inputs of its split; None leaves that unchanged.
    `accept_exposure` overrides the warning of `describe_split_conflict`.
    """
    require_permission(user, is_organiser, task)
    lock_task(task)
    old = task.phases.get(pk=phase.pk) if phase else None
    phase = task.phases.get(pk=phase.pk) if phase else Phase(task=task)
    for name, value in fields.items():
        setattr(phase, name, value)
    _validate_phase(phase, old)
    is_disclosure_changed = old is None or (old.split_id, old.released) != (phase.split_id, phase.released)
    if is_disclosure_changed and not accept_exposure and (warning := describe_split_conflict(phase)):
        raise RuleViolationError(f"{warning} Use separate splits, or confirm that this is intended.")
    phase.save()
    _set_input_sharing(user, phase, share_inputs)
    write_audit_entry(
        user, task, f"{'Changed' if old else 'Added'} the phase “{phase}”: {_describe_changes(phase, old)}."
    )
    if old:
        _propagate_changes(phase, old)
    if old is None or old.split_id != phase.split_id:
        precomputed.sync_submissions(task)
    return phase


def find_phase_needing_inputs(split: Split) -> Phase | None:
    """Return a phase on `split` that still accepts prediction files, for which teams need its inputs."""
    return next(
        (phase for phase in split.phases.exclude(accepts=Phase.Accepts.IMAGES) if not has_phase_ended(phase)), None
    )


def _set_input_sharing(user: User, phase: Phase, is_shared: bool | None) -> None:
    split = Split.objects.get(pk=phase.split_id)
    if split.name == SMOKE:
        return
    is_shared = split.inputs_downloadable if is_shared is None else is_shared
    if not is_shared and (dependent_phase := find_phase_needing_inputs(split)):
        raise RuleViolationError(
            f"To make prediction files for the phase “{dependent_phase}”, teams need the inputs of “{split}”. "
            "Allow teams to download them."
        )
    if is_shared != split.inputs_downloadable:
        phase.split.inputs_downloadable = is_shared
        with reject_new_leaks(phase.task):
            phase.split.save(update_fields=["inputs_downloadable"])
        verb = "can" if is_shared else "can no longer"
        write_audit_entry(user, phase.task, f"Teams {verb} download the inputs of the split “{split}”.")


@transaction.atomic
def delete_phase(user: User, phase: Phase) -> None:
    require_permission(user, is_organiser, phase.task)
    write_audit_entry(user, phase.task, f"Deleted the phase “{phase}”.")
    lock_task(phase.task)
    if phase.results_versions.exists():
        raise RuleViolationError(
            "This phase has a citable results version, so it cannot be deleted. Deleting its test set deletes both."
        )
    precomputed.delete_submissions(phase.submissions.all())
    if phase.runs.exists() or phase.submissions.exists():
        raise RuleViolationError("This phase has runs, so it cannot be deleted. Set a deadline to end it.")
    Phase.objects.filter(pk=phase.pk).delete()
    _disable_downloads_if_unused(phase.split_id)


def _validate_phase(phase: Phase, old: Phase | None) -> None:
    phase.clean_fields()
    if phase.split.task_id != phase.task_id:
        raise RuleViolationError("That split belongs to another task.")
    if (phase.task.archived or phase.split.archived) and not (phase.closes_at and phase.closes_at <= timezone.now()):
        raise RuleViolationError("This phase's task or test set is archived. Restore it before you open the phase.")
    if old is None and phase.task.phases.count() >= MAX_PHASES:
        raise RuleViolationError(f"A task can have at most {MAX_PHASES} phases. Delete one that has no runs.")
    if phase.task.phases.filter(name__iexact=phase.name).exclude(pk=phase.pk).exists():
        raise RuleViolationError(f"This task already has a phase called “{phase}”. Choose another name.")
    if phase.opens_at and phase.closes_at and phase.closes_at <= phase.opens_at:
        raise RuleViolationError("The deadline must be after the opening time.")
    if phase.grace_minutes > MAX_GRACE_MINUTES:
        raise RuleViolationError(
            f"The grace period must be at most {MAX_GRACE_MINUTES:,} minutes; got {phase.grace_minutes:,}."
        )
    if old and old.split_id != phase.split_id and old.has_runs:
        raise RuleViolationError("This phase has runs, so its split cannot change. Add a phase for the other split.")
    if old and phase.split.retired and has_phase_ended(old) and not has_phase_ended(phase):
        raise RuleViolationError(f"The split “{phase.split}” is retired, so this phase cannot reopen. Add a new phase.")
    if old and old.published and (not has_phase_ended(phase) or old.final_runs != phase.final_runs):
        raise RuleViolationError(
            f"The results of “{old}” are published, so it cannot reopen or change its number of final runs. "
            "Add a new phase on the same test set."
        )


def _propagate_changes(phase: Phase, old: Phase) -> None:
    """Update the upload deadlines, leaderboard entries and downloads that the change from `old` to `phase` affects."""
    runs = Run.objects.filter(phase=phase)
    is_final_count_changed = old.final_runs != phase.final_runs
    if not is_final_count_changed:
        runs = runs.filter(upload_due_at__isnull=False)
    for team_id in runs.order_by("team_id").values_list("team_id", flat=True).distinct():
        update_upload_deadlines(lock_team(team_id), phase)
        if is_final_count_changed:
            refresh_leaderboard_entries(team_id, phase.pk)
    if old.split_id != phase.split_id:
        _disable_downloads_if_unused(old.split_id)


def _disable_downloads_if_unused(split_id: int) -> None:
    """Disable the downloads of the split `split_id` if it has no phase.

    Downloads start when its first phase opens, so without a phase they would be available immediately.
    """
    Split.objects.filter(pk=split_id, phases=None).update(inputs_downloadable=False, truth_downloadable=False)


def _describe_changes(phase: Phase, old: Phase | None) -> str:
    def list_settings(version: Phase) -> list[str]:
        return [
            f"named {version}",
            f"on the split {version.split}",
            f"opens {version.format_time(version.opens_at)}" if version.opens_at else "open from the start",
            f"closes {version.format_time(version.closes_at)}" if version.closes_at else "no deadline",
            f"grace period {version.grace_minutes} minutes",
            "late submissions accepted" if version.admits_late else "no late submissions",
            f"accepts {version.get_accepts_display()}",
            f"quota {version.quota}",
            f"daily quota {version.daily_quota}" if version.daily_quota else "no daily quota",
            "quotas for each track" if version.quota_per_track else "quotas shared by all tracks",
            f"free failures {version.free_failures}",
            f"fault refunds {version.fault_refunds}",
            f"final runs {version.final_runs}",
            "live scores shown" if version.released else "scores hidden",
        ]

    old_settings = list_settings(old) if old else []
    return "; ".join(setting for setting in list_settings(phase) if setting not in old_settings) or "no changes"
