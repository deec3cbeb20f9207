"""Object look-ups for the pages and the API. An object that the user may not view is a 404, like a missing one."""

from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from django.utils import timezone

from blindrun.access.permissions import (
    Permission,
    can_view_run,
    can_view_submission,
    can_view_task,
    get_permitted_or_404,
)
from blindrun.access.visibility import anonymise_run
from blindrun.models import Phase, Run, Split, Submission, Task, Team
from blindrun.services.teams.membership import get_team


def get_task_or_404(request: HttpRequest, slug: str, permission: Permission[Task] = can_view_task) -> Task:
    """Return the task `slug`, if the user of `request` has `permission` on it."""
    return get_permitted_or_404(request.user, permission, Task.objects.all(), slug=slug)


def get_split_or_404(task: Task, name: str) -> Split:
    return get_object_or_404(task.splits, name=name)


def get_phase_or_404(task: Task, pk: int) -> Phase:
    return get_object_or_404(task.phases.select_related("split"), pk=pk)


def select_phase(phases: list[Phase], phase_id: str | None) -> Phase | None:
    """Return the phase in `phases` with the ID `phase_id`, or raise Http404.

    Without `phase_id`, return the open phase, else the last that has opened, else the first, else None.
    """
    if phase_id:
        for phase in phases:
            if str(phase.pk) == phase_id:
                return phase
        raise Http404
    now = timezone.now()
    started = [phase for phase in reversed(phases) if phase.opens_at is None or phase.opens_at <= now]
    return next(iter([phase for phase in phases if phase.is_open(now)] + started + phases), None)


def find_user_team(request: HttpRequest, slug: str) -> Team | None:
    """Return the team of the request's user in the task `slug`, or None if the user has none."""
    task = get_task_or_404(request, slug)
    if team := get_team(request.user, task):
        team.task = task
    return team


def get_user_team_or_404(request: HttpRequest, slug: str) -> Team:
    if team := find_user_team(request, slug):
        return team
    raise Http404


def get_submission_or_404(request: HttpRequest, pk: int) -> Submission:
    related = ("team__task", "phase__split", "image__build__archive", "final_selection", "disqualification", "details")
    return get_permitted_or_404(request.user, can_view_submission, Submission.objects.select_related(*related), pk=pk)


def get_run_or_404(request: HttpRequest, pk: int) -> Run:
    runs = Run.objects.select_related("task", "team", "submission__details", "phase__split")
    run = get_permitted_or_404(request.user, can_view_run, runs, pk=pk)
    run.phase.task = run.task
    return anonymise_run(request.user, run)
