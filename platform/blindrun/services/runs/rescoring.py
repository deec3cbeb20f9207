"""Rescoring the runs of a split from their stored predictions. The caller holds the task's lock."""

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from blindrun import messaging
from blindrun.models import Attempt, FailureCause, Run, RunState, Score, Split, Task
from blindrun.models.runs import ACTIVE_STATES
from blindrun.models.tasks import SMOKE
from blindrun.services.runs.leaderboard_entries import delete_leaderboard_entries
from blindrun.services.runs.lifecycle import get_lease_expiry

RUNS_PER_MESSAGE = 50


def lock_teams(task: Task) -> None:
    """Lock every team of `task`. Runs are queued under their team's lock, so none can be queued with the old truth."""
    list(task.teams.select_for_update(no_key=True).order_by("id").values_list("id"))


def get_rescorable_runs(split: Split) -> QuerySet[Run]:
    """Return the runs on the current inputs of `split`.

    Ended smoke runs are excluded, because each would queue another hidden run when it finished again.
    """
    condition = Q(hidden=True, phase__split=split)
    if split.name == SMOKE:
        condition |= Q(hidden=False, state__in=ACTIVE_STATES)
    return split.task.runs.filter(condition, revision__inputs=split.revision.inputs)


def rescore_split(split: Split) -> int:
    """Rescore the runs of `split` against its current truth. Return the number that will get a new score."""
    lock_teams(split.task)
    rescore_runs(get_rescorable_runs(split), split.revision.truth)
    return get_rescorable_runs(split).filter(state__in=ACTIVE_STATES).count()


def rescore_runs(runs: QuerySet[Run], truth: str) -> None:
    """Queue the scoring of the stored predictions of `runs` against the digest `truth`.

    A run without predictions uses `truth` when it reaches scoring. This is called within an organiser's request, so its
    query count does not depend on the number of runs.
    """
    runs.update(truth=truth)
    rescored_runs = runs.exclude(predictions="").exclude(state__in=(RunState.QUEUED, RunState.CANCELLED))
    Attempt.objects.filter(run__in=rescored_runs, number=F("run__attempt_number"), ended_at=None).update(
        ended_at=timezone.now(),
        lease_expires_at=None,
        cause=FailureCause.CANCELLED,
        detail="The run is being rescored.",
    )
    Score.objects.filter(
        run__in=rescored_runs.filter(held_until__isnull=False), is_current=True
    ).delete()  # never shown
    Score.objects.filter(run__in=rescored_runs).update(is_current=False)
    delete_leaderboard_entries(rescored_runs.filter(scores__isnull=False))
    ended_runs = rescored_runs.exclude(state__in=ACTIVE_STATES)
    ended_runs.filter(timed_from__isnull=False).update(timed_from=timezone.now())
    ended_runs.update(by_organiser=True)
    Split.objects.filter(pk__in=ended_runs.values("phase__split")).update(was_rescored=True)
    rescored_runs.update(
        state=RunState.SCORING,
        scoring_attempt_count=0,
        scoring_due_at=get_lease_expiry(),
        awaits_evaluator=False,
        evaluator_output="",
        fault_count=0,
        cause="",
        detail="",
        held_until=None,
        held_outcome=None,
    )
    run_ids = list(rescored_runs.order_by("id").values_list("id", flat=True))
    for start in range(0, len(run_ids), RUNS_PER_MESSAGE):
        messaging.send_on_commit("score_run", *run_ids[start : start + RUNS_PER_MESSAGE])
