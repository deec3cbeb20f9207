"""The organiser overview, task publication and the audit log."""

from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.models import Task
from blindrun.models.runs import ACTIVE_STATES
from blindrun.models.tasks import SMOKE
from blindrun.models.teams import IS_COMPETITOR
from blindrun.services.tasks import content
from blindrun.services.tasks.phases import describe_split_conflict, has_phase_ended
from blindrun.services.teams.membership import get_team
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import flash_errors
from blindrun.web.pages import paginate, render_organiser_page


@organiser_required
def overview(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    phases = list(task.phases.select_related("split"))
    teams = task.teams.filter(IS_COMPETITOR)
    return render_organiser_page(
        request,
        task,
        "organiser/overview.html",
        tab="overview",
        phases=phases,
        ended_phase_ids={phase.pk for phase in phases if has_phase_ended(phase)},
        split_conflicts=dict.fromkeys(filter(None, map(describe_split_conflict, phases))),
        shared_split_phase_ids={
            phase.pk
            for phase in phases
            for other in phases
            if phase != other and phase.split == other.split and not other.shows_scores
        },
        has_test_set=task.splits.exclude(name=SMOKE).exists(),
        unused_splits=task.splits.filter(phases=None).exclude(name=SMOKE),
        team_count=teams.filter(approved=True).count(),
        waiting_team_count=teams.filter(approved=False).count(),
        active_run_count=task.runs.filter(state__in=ACTIVE_STATES).count(),
        trial_team=get_team(request.user, task),
    )


@require_POST
@organiser_required
def publish_task(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    with flash_errors(request, success="The task is published."):
        content.publish_task(request.user, task)
    return redirect("organise", task.slug)


@require_POST
@organiser_required
def unpublish_task(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    confirm_action(request, "Make this task a draft", "It is then hidden from everyone but its organisers.")
    with flash_errors(request, success="The task is a draft again."):
        content.publish_task(request.user, task, published=False)
    return redirect("organise", task.slug)


@organiser_required
def audit_log(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    page = paginate(request, task.audit_entries.select_related("actor"))
    return render_organiser_page(request, task, "organiser/log.html", tab="log", page=page)
