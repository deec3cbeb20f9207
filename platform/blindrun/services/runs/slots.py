"""Worker slot scheduling that keeps a team from learning about a confidential run through its other runs.

The slot and GPUs of a confidential attempt stay held until a grid time. The worker removes the container after it
reports, which takes a time that the image controls, so that grid time is the first after the slot's next claim.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from blindrun import messaging
from blindrun.access.timing_grid import get_next_grid_time
from blindrun.models import Attempt, FailureCause, Membership, Run, RunState, Team, Worker
from blindrun_runners.transport.protocol import WorkerCapabilities

# A worker with other free slots may not claim with this one for days, so the hold also expires.
MAX_TEARDOWN = timedelta(seconds=30)
CONFIDENTIAL = Q(timed_from__isnull=False)


class Occupant(NamedTuple):
    """An attempt that occupies a slot: it is running, or its slot is held."""

    id: int
    worker: int
    started_at: datetime
    slot_held_until: datetime | None
    run__state: str
    run__timed_from: datetime | None
    run__team: int
    run__team__approved: bool
    run__resource_class__gpus: int


def get_occupants(worker: Worker) -> list[Occupant]:
    """Return the attempts that occupy the slots of `worker`, oldest first."""
    attempts = _get_occupying_attempts()
    # Filtered here, since the index on `worker` would make the database read every attempt that it ever made.
    return sorted(
        row for row in map(Occupant._make, attempts.values_list(*Occupant._fields)) if row.worker == worker.pk
    )


def get_endpoint_occupants() -> dict[Occupant, str]:
    """Return the attempts on any worker that occupy a slot and use a model endpoint, with that endpoint's name."""
    attempts = _get_occupying_attempts().filter(run__submission__endpoint__gt="", worker__is_evaluator=False)
    return {
        Occupant._make(row): name for name, *row in attempts.values_list("run__submission__endpoint", *Occupant._fields)
    }


def get_hold_expiry(run: Run) -> datetime | None:
    """Return `slot_held_until` for an attempt of `run` that ends now."""
    if run.timed_from is None or run.state != RunState.RUNNING or not settings.TIMING_GRID:
        return None
    return get_next_grid_time(run.timed_from, timezone.now() + MAX_TEARDOWN)


def extend_cancelled_hold(worker: Worker, run_id: int, attempt_number: int) -> None:
    """Extend the hold of a cancelled attempt that `worker` is still stopping, which can exceed MAX_TEARDOWN."""
    attempts = Attempt.objects.filter(
        run=run_id, number=attempt_number, worker=worker, cause=FailureCause.CANCELLED, slot_held_until__isnull=False
    )
    for started_at in attempts.values_list("started_at", flat=True):
        attempts.update(slot_held_until=get_next_grid_time(started_at, timezone.now() + MAX_TEARDOWN))


def has_held_slot(team: Team) -> bool:
    """Return whether a confidential attempt of `team` occupies a slot, or will hold one when it ends."""
    attempts = _get_occupying_attempts().filter(run__team=team, run__timed_from__isnull=False)
    return bool(settings.TIMING_GRID) and attempts.filter(worker__is_evaluator=False).exists()


def subtract_held_slots(capabilities: WorkerCapabilities, occupants: list[Occupant]) -> WorkerCapabilities | None:
    """Return `capabilities` without the GPUs that are held, or None if the claiming slot is held.

    A claim with a held slot or GPU shows that the teardown is complete, so the hold is shortened to the next grid time.
    """
    held_occupants = [occupant for occupant in occupants if occupant.slot_held_until]
    if held_occupants and len(occupants) >= capabilities.slots:
        _shorten_hold(held_occupants[0], capabilities.slots)
        return None
    free_gpus = max(0, capabilities.gpus - sum(occupant.run__resource_class__gpus for occupant in occupants))
    if capabilities.free_gpus > free_gpus and (
        held_occupants := [occupant for occupant in held_occupants if occupant.run__resource_class__gpus]
    ):
        _shorten_hold(held_occupants[0], capabilities.slots)
        return capabilities.model_copy(update={"free_gpus": free_gpus})
    return capabilities


def exclude_contending_runs(waiting_runs: QuerySet[Run], occupants: list[Occupant]) -> QuerySet[Run]:
    """Return the `waiting_runs` that can run concurrently with `occupants`.

    A run whose log is readable can measure the load that a confidential run puts on the machine. So the two never
    share a worker if their teams share a member, or if the reader's team is not approved: anyone can register one.
    """
    # The container of a cancelled or requeued run lives until the worker's next heartbeat.
    live_occupants = [
        occupant for occupant in occupants if occupant.run__state not in (RunState.FINISHED, RunState.FAILED)
    ]
    if team_ids := {occupant.run__team for occupant in live_occupants if occupant.run__timed_from}:
        waiting_runs = waiting_runs.filter(
            CONFIDENTIAL | (Q(team__approved=True) & ~Q(team__in=_get_related_teams(team_ids)))
        )
    readers = [occupant for occupant in live_occupants if not occupant.run__timed_from]
    if not all(occupant.run__team__approved for occupant in readers):
        # Allow one run of an unapproved team at a time, or they could keep confidential runs off this worker.
        return waiting_runs.filter(~CONFIDENTIAL, team__approved=True)
    if team_ids := {occupant.run__team for occupant in readers}:
        waiting_runs = waiting_runs.exclude(CONFIDENTIAL & Q(team__in=_get_related_teams(team_ids)))
    return waiting_runs


def release_due_slots(now: datetime) -> None:
    due_attempts = Attempt.objects.filter(slot_held_until__lte=now).order_by()
    for attempt_id, worker_id in due_attempts.values_list("id", "worker"):
        due_attempts.filter(pk=attempt_id).update(slot_held_until=None)
        wake_worker(worker_id)


def get_worker_queue(worker_id: int) -> str:
    """Return the queue that only this worker listens to. No resource class has a dot in its name."""
    return f"worker.{worker_id}"


def wake_worker(worker_id: int) -> None:
    messaging.wake_workers(get_worker_queue(worker_id))


def _get_occupying_attempts() -> QuerySet[Attempt]:
    # A hold that is this overdue means that the jobs process is down. That must not stop the workers too.
    cutoff = timezone.now() - timedelta(seconds=settings.LEASE_S)
    return Attempt.objects.filter(Q(lease_expires_at__gt=cutoff) | Q(slot_held_until__gt=cutoff)).order_by()


def _shorten_hold(occupant: Occupant, slot_count: int) -> None:
    due_at = get_next_grid_time(occupant.started_at, timezone.now())
    attempts = Attempt.objects.filter(pk=occupant.id, slot_held_until__gt=due_at)
    if slot_count > 1:  # the claim can be another slot's, while this one is still stopping its container
        attempts = attempts.exclude(cause=FailureCause.CANCELLED)
    # See `endpoint_holds`: the end of the endpoint's hold is this attempt's second observable time.
    attempts = attempts.exclude(cause=FailureCause.PLATFORM_FAULT, run__submission__endpoint__gt="")
    attempts.update(slot_held_until=due_at)


def _get_related_teams(team_ids: set[int]) -> set[int]:
    """Return `team_ids` and their members' teams in other tasks. A copy in a later edition counts as its origin."""
    members = Membership.objects.filter(Q(team__in=team_ids) | Q(team__copies__in=team_ids)).values("user")
    member_teams = Membership.objects.filter(user__in=members).values("team")
    related_teams = Team.objects.filter(Q(pk__in=member_teams) | Q(origin__in=member_teams))
    return team_ids | set(related_teams.values_list("id", flat=True))
