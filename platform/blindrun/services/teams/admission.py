"""Admission: whether a team may submit to a phase, and which submission time and upload deadline apply."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import DeadlineExtension, Phase, RunState, Submission, Team
from blindrun.services.teams.quota import QuotaBalance, get_day_bounds, get_quota_balances
from blindrun_tasks.core.formatting import format_count, format_examples

MAX_UPLOAD_TIME = timedelta(days=3)


@dataclass(frozen=True)
class SubmissionWindow:
    """The deadline of a phase for one team, including its extension."""

    closes_at: datetime | None
    grace_ends_at: datetime | None
    admits_late: bool

    @property
    def is_closed(self) -> bool:
        """Whether the deadline has passed, and the team cannot submit late."""
        return self.closes_at is not None and self.closes_at < timezone.now() and not self.admits_late


@dataclass(frozen=True)
class Admission:
    """The terms of an admitted submission. `replaces` is the failed submission that a resubmission repeats."""

    entered_at: datetime
    upload_due_at: datetime
    late: bool = False
    replaces: Submission | None = None


def get_submission_window(team: Team, phase: Phase) -> SubmissionWindow:
    extension = DeadlineExtension.objects.filter(team=team, phase=phase).first() or DeadlineExtension()
    closes_at = phase.closes_at and max(phase.closes_at, extension.closes_at or phase.closes_at)
    grace_ends_at = closes_at and closes_at + timedelta(minutes=phase.grace_minutes)
    return SubmissionWindow(closes_at, grace_ends_at, phase.admits_late or extension.admits_late)


def check_admission(
    team: Team, phase: Phase, *, kind: str = "", archive: str = "", track: str | None = None, at: datetime | None = None
) -> Admission:
    """Return the admission of a submission of `kind` at the time `at`, or raise RuleViolationError.

    `archive` is the digest of its image, which identifies a resubmission. `track` is the track that it declares: "" for
    all, or None for whichever has a run left. This writes nothing, so it can be called before a long upload.
    """
    now = at or timezone.now()
    if phase.task_id != team.task_id:
        raise RuleViolationError("That phase belongs to another task.")
    if Phase.objects.filter(Q(task__archived=True) | Q(split__archived=True), pk=phase.pk).exists():
        raise RuleViolationError(f"The phase “{phase}” is archived, so it accepts no submission.")
    if team.is_baseline:
        return Admission(now, now + MAX_UPLOAD_TIME)
    _check_team(team, now)
    if kind and not phase.accepts_kind(kind):
        raise RuleViolationError(f"The phase “{phase}” accepts only {phase.get_accepts_display()}.")
    admission = (
        Admission(now, now + MAX_UPLOAD_TIME)
        if team.is_trial
        else _check_submission_window(team, phase, kind, archive, now)
    )
    if not team.is_trial and kind != Submission.Kind.TRAINING:
        _check_quota(team, phase, track, admission)
    return admission


def get_retryable_submissions(team: Team, phase: Phase) -> list[Submission]:
    """Return the on-time submissions of `team` whose smoke run failed, newest first.

    Each can be resubmitted once with the same image during the grace period.
    """
    failed = team.submissions.filter(
        phase=phase, late=False, replacement=None, runs__hidden=False, runs__state=RunState.FAILED
    )
    return list(failed.exclude(runs__hidden=True).select_related("image").order_by("-entered_at").distinct())


def update_upload_deadlines(team: Team, phase: Phase) -> None:
    """Recompute the deadlines of the pending uploads of `team` in `phase`. The caller holds the team's lock."""
    grace_ends_at = get_submission_window(team, phase).grace_ends_at
    if team.is_trial or team.is_baseline:
        return
    waiting_runs = team.runs.filter(
        phase=phase, state=RunState.QUEUED, upload_due_at__isnull=False, submission__late=False
    )
    for run_id, registered_at in waiting_runs.values_list("id", "submission__created_at"):
        latest_due_at = registered_at + MAX_UPLOAD_TIME
        waiting_runs.filter(pk=run_id).update(upload_due_at=min(grace_ends_at or latest_due_at, latest_due_at))


def check_team_eligibility(team: Team) -> None:
    """Raise RuleViolationError if `team` is disqualified, or needs approval to access the data."""
    if team.disqualification:
        raise RuleViolationError(f"The organisers have {team.exclusion} your team: {team.disqualification}")
    # A smoke run can print the training data in its log.
    if not team.approved and team.task.restricts_data:
        raise RuleViolationError("The organisers have not approved your team yet. You will get an e-mail when they do.")


def _check_team(team: Team, now: datetime) -> None:
    check_team_eligibility(team)
    if team.submissions.filter(created_at__gt=now - timedelta(days=1)).count() >= settings.MAX_SUBMISSIONS_PER_DAY:
        raise RuleViolationError(
            f"A team can submit at most {settings.MAX_SUBMISSIONS_PER_DAY} times in 24 hours. Try again later."
        )


def _check_quota(team: Team, phase: Phase, track: str | None, admission: Admission) -> None:
    """Raise RuleViolationError unless each quota that `track` is charged to has a run left on the submission's day."""
    balances = get_quota_balances(team, phase, at=admission.entered_at)
    charged = [balance for balance in balances if not track or balance.track in ("", track)]
    exhausted = [balance for balance in charged if balance.remaining_count == 0 or balance.daily_count == 0]
    if not exhausted or (track is None and len(exhausted) < len(charged)):
        return
    hint = ""
    if len(exhausted) < len(charged):
        hint = " A submission without a track uses a run of every track: select one, or give --track."
    empty = [balance for balance in exhausted if balance.remaining_count == 0]
    if empty and (track is not None or empty == exhausted):
        raise RuleViolationError(
            f"Your team has used all its runs{_describe_tracks(empty)} in the phase “{phase}”. "
            f"The organisers can grant more.{hint}"
        )
    exhausted = [balance for balance in exhausted if balance not in empty]
    next_run_at, window = get_day_bounds(phase, admission.entered_at)[1], get_submission_window(team, phase)
    if admission.replaces:
        outlook = "A resubmission counts toward the day of the original submission."
    elif window.closes_at and window.closes_at < next_run_at and not admission.late:
        outlook = f"The next day begins at {phase.format_time(next_run_at)}, after your deadline."
    else:
        outlook = f"The next run is available at {phase.format_time(next_run_at)}."
    raise RuleViolationError(
        f"Your team has used its daily quota of {format_count(phase.daily_quota or 0, 'run')}"
        f"{_describe_tracks(exhausted)} in the phase “{phase}”. {outlook}{hint}"
    )


def _describe_tracks(balances: list[QuotaBalance]) -> str:
    names = [balance.track for balance in balances if balance.track]
    return f" on the track{'s' * (len(names) > 1)} {format_examples(names)}" if names else ""


def _check_submission_window(team: Team, phase: Phase, kind: str, archive: str, now: datetime) -> Admission:
    if phase.opens_at and now < phase.opens_at:
        raise RuleViolationError(f"The phase “{phase}” opens at {phase.format_time(phase.opens_at)}.")
    window = get_submission_window(team, phase)
    if window.closes_at is None or window.grace_ends_at is None:
        return Admission(now, now + MAX_UPLOAD_TIME)
    # `now` is the start of the request, and the results may have been published during a slow upload or import.
    if window.grace_ends_at < timezone.now() and Phase.objects.filter(pk=phase.pk, published=True).exists():
        now = timezone.now()
    if now <= window.closes_at:
        return Admission(now, min(window.grace_ends_at, now + MAX_UPLOAD_TIME))
    if now <= window.grace_ends_at:
        for failed in get_retryable_submissions(team, phase):
            if failed.image and failed.image.archive == archive and kind in ("", failed.kind):
                return Admission(failed.entered_at, window.grace_ends_at, replaces=failed)
    if window.admits_late:
        return Admission(now, now + MAX_UPLOAD_TIME, late=True)
    raise RuleViolationError(f"The phase “{phase}” closed at {phase.format_time(window.closes_at)}.")
