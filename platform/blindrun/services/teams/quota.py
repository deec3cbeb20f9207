"""The ledger of hidden runs. Callers that write hold the team's lock.

Every hidden container and every scored prediction file has its own charge. A plain refund is for a charge whose
container never started. Any other refund uses up one of the phase's `free_failures` or `fault_refunds`. So a team whose
balance never goes below zero starts at most `get_container_cap` containers, however its runs end.

With `Phase.quota_per_track`, each track has a balance, and an entry without a track applies to all of them. An entry
has the track that its submission declared before any container started, so no output can change what is charged.
`free_failures` and `fault_refunds` are always shared by the tracks.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.db.models import Q, QuerySet, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from blindrun.models import Phase, QuotaEntry, Run, RunState, Submission, Team
from blindrun.models.runs import ACTIVE_STATES

Kind = QuotaEntry.Kind


@dataclass(frozen=True)
class QuotaBalance:
    """A team's remaining runs on `track`, which is empty if all tracks share one quota.

    `daily_count` is the part of `remaining_count` that can be used on the day, or None without a daily quota.
    `next_run_at` is the start of the next day if only the daily quota is used up.
    """

    track: str
    remaining_count: int
    daily_count: int | None = None
    next_run_at: datetime | None = None


def get_quota_balances(team: Team, phase: Phase, *, at: datetime | None = None) -> list[QuotaBalance]:
    """Return the balance of each quota of `team` in `phase`, for the day of `at`. Runs in flight are charged."""
    entries = QuotaEntry.objects.filter(team=team, phase=phase).order_by()
    totals_by_kind: Counter[str] = Counter()
    totals_by_track: Counter[str] = Counter()
    for kind, track, amount in entries.values_list("kind", "track").annotate(Sum("amount")):
        totals_by_kind[kind] += amount
        totals_by_track[track] += amount
    # This bound is the lower one only after an organiser has reduced the number of refunds.
    container_count = _count_uncharged_containers(team.pk, phase, totals_by_kind)
    day_start, day_end = get_day_bounds(phase, at or timezone.now())
    daily_totals = _sum_by_track(entries, day_start, day_end) if phase.daily_quota else Counter()
    balances = []
    for track in list_quota_tracks(phase):
        remaining_count = max(0, min(phase.quota + _select_total(totals_by_track, track), container_count))
        if phase.daily_quota is None:
            balances.append(QuotaBalance(track, remaining_count))
            continue
        daily_count = max(0, min(phase.daily_quota + _select_total(daily_totals, track), remaining_count))
        next_run_at = day_end if remaining_count and not daily_count else None
        balances.append(QuotaBalance(track, remaining_count, daily_count, next_run_at))
    return balances


def get_remaining_quota(team: Team, phase: Phase) -> int:
    """Return how many more submissions `team` can make in `phase`, on the track that has most."""
    return max(balance.remaining_count for balance in get_quota_balances(team, phase))


def list_quota_tracks(phase: Phase) -> list[str]:
    """Return the names of the tracks that have their own quota in `phase`, or [""] if they share one."""
    tracks = phase.task.spec.tracks if phase.quota_per_track else []
    return [track.name for track in tracks] if len(tracks) > 1 else [""]


def get_day_bounds(phase: Phase, timestamp: datetime) -> tuple[datetime, datetime]:
    """Return the start and the exclusive end of the calendar day of `timestamp` in the time zone of `phase`."""
    zone = ZoneInfo(phase.time_zone)
    date = timestamp.astimezone(zone).date()
    start, end = (datetime.combine(day, time.min, zone).astimezone(UTC) for day in (date, date + timedelta(days=1)))
    return start, end


def get_scored_run_cap(phase: Phase, team: Team | None = None) -> int:
    """Return the most runs of one team that can have a score on one track, with the grants of `team` if given.

    A refunded run has failed or was cancelled, so it has no score.
    """
    grants = QuotaEntry.objects.filter(team=team, phase=phase, kind=Kind.GRANT).order_by() if team else None
    totals = Counter(dict(grants.values_list("track").annotate(Sum("amount"))) if grants is not None else {})
    return phase.quota + max(_select_total(totals, track) for track in list_quota_tracks(phase))


def get_container_cap(phase: Phase, team: Team | None = None) -> int:
    """Return the most hidden containers that one team can start in `phase`, with the grants of `team` if given.

    A scored prediction file counts as a container. Runs that an organiser starts are not counted.
    """
    granted_count = _count_granted_containers(team.pk, phase, _sum_by_kind(team.pk, phase)) if team else 0
    return phase.quota * len(list_quota_tracks(phase)) + phase.free_failures + phase.fault_refunds + granted_count


def can_start(run: Run) -> bool:
    """Return whether the container cap allows the queued `run`. An organiser may have reduced it since admission."""
    if not _is_capped(run):
        return True
    active = Run.objects.filter(state__in=ACTIVE_STATES, team=run.team_id, phase=run.phase_id, by_organiser=False)
    unstarted = active.filter(Q(hidden=False) | Q(state=RunState.QUEUED))
    unstarted_count = unstarted.exclude(submission__kind=Submission.Kind.TRAINING).count()
    totals = _sum_by_kind(run.team_id, run.phase)
    return _count_uncharged_containers(run.team_id, run.phase, totals) + unstarted_count > 0


def charge_submission(submission: Submission) -> None:
    _create_entry(submission, Kind.CHARGE, -1, 0)


def charge_retry(run: Run) -> bool:
    """Refund the container of `run` that a platform error ended, and charge for a retry.

    Return whether it is allowed.
    """
    if run.by_organiser or not run.hidden or not _is_capped(run):
        return True
    if refund := refund_fault(run):
        _create_entry(run.submission, Kind.CHARGE, -1, refund.charge_index + 1)
    return refund is not None


def refund_submission(submission: Submission, *, kind: str = Kind.REFUND) -> QuotaEntry | None:
    """Refund the last charge of `submission`, unless it has been refunded. Return the new entry."""
    last_entry = submission.quota_entries.order_by("charge_index", "amount").last()
    return (
        _create_entry(submission, kind, 1, last_entry.charge_index)
        if last_entry and last_entry.kind == Kind.CHARGE
        else None
    )


def refund_failure(run: Run) -> QuotaEntry | None:
    """Refund a started `run` that failed because of the team's software, if a free failure is left."""
    return _refund_up_to(run, Kind.FREE_FAILURE, run.phase.free_failures)


def refund_fault(run: Run) -> QuotaEntry | None:
    """Refund a started `run` that the platform, the evaluator or an organiser ended, if a fault refund is left."""
    if not _is_capped(run):
        return refund_submission(run.submission)
    return _refund_up_to(run, Kind.FAULT_REFUND, run.phase.fault_refunds)


def _is_capped(run: Run) -> bool:
    return run.is_confidential and not (run.by_organiser or run.team.is_trial)


def _refund_up_to(run: Run, kind: str, limit: int) -> QuotaEntry | None:
    return refund_submission(run.submission, kind=kind) if _sum_by_kind(run.team_id, run.phase)[kind] < limit else None


def _count_uncharged_containers(team_id: int, phase: Phase, totals: Counter[str]) -> int:
    granted_count = _count_granted_containers(team_id, phase, totals)
    return get_container_cap(phase) + granted_count + totals[Kind.CHARGE] + totals[Kind.REFUND]


def _count_granted_containers(team_id: int, phase: Phase, totals: Counter[str]) -> int:
    """Return the containers that grants add. Extra runs for every track add one for each; a refund adds one in all."""
    other_track_count = len(list_quota_tracks(phase)) - 1
    if not (other_track_count and totals[Kind.GRANT]):
        return totals[Kind.GRANT]
    grants = QuotaEntry.objects.filter(team=team_id, phase=phase, kind=Kind.GRANT, track="", submission=None)
    grants = grants.filter(deleted_submission_time=None)
    return totals[Kind.GRANT] + other_track_count * sum(grants.values_list("amount", flat=True))


def _sum_by_track(entries: QuerySet[QuotaEntry], start: datetime, end: datetime) -> Counter[str]:
    """Return the totals of the `entries` whose submission time is from `start` to `end`, whenever they were written."""
    entries = entries.alias(entered_at=Coalesce("submission__entered_at", "deleted_submission_time"))
    entries = entries.filter(entered_at__gte=start, entered_at__lt=end)
    return Counter(dict(entries.values_list("track").annotate(Sum("amount"))))


def _select_total(totals_by_track: Counter[str], track: str) -> int:
    """Return the total that applies to the quota of `track`, or to the shared quota if `track` is empty."""
    return totals_by_track[""] + totals_by_track[track] if track else totals_by_track.total()


def _sum_by_kind(team_id: int, phase: Phase) -> Counter[str]:
    entries = QuotaEntry.objects.filter(team=team_id, phase=phase).order_by()
    return Counter(dict(entries.values_list("kind").annotate(Sum("amount"))))


def _create_entry(submission: Submission, kind: str, amount: int, charge_index: int) -> QuotaEntry:
    return submission.quota_entries.create(
        team_id=submission.team_id,
        phase_id=submission.phase_id,
        track=submission.track,
        kind=kind,
        amount=amount,
        charge_index=charge_index,
    )
