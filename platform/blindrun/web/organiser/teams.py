"""The organiser pages for teams, and the moderation actions on a team."""

from django import forms
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action, get_confirmation
from blindrun.http.lookups import get_phase_or_404
from blindrun.models import Task, Team, User
from blindrun.models.teams import IS_COMPETITOR
from blindrun.queries.registrations import describe_registration, describe_registrations
from blindrun.queries.run_list import list_runs
from blindrun.services.moderation import teams as team_moderation
from blindrun.services.moderation.consequences import confirm_leaderboard_changes
from blindrun.services.teams.quota import get_quota_balances
from blindrun.services.usage.limits import get_usage, set_extra_limits
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data
from blindrun.web.organiser.forms.teams import DeadlineExtensionForm, DisqualificationForm, ExtraLimitsForm, GrantForm
from blindrun.web.pages import get_search_query, paginate, redirect_back, redirect_with_message, render_organiser_page

STATUS_FILTERS = {
    "waiting": Q(approved=False, disqualification=""),
    "rejected": Q(approved=False) & ~Q(disqualification=""),
    "disqualified": Q(approved=True) & ~Q(disqualification=""),
}


@organiser_required
def team_list(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    status = request.GET.get("show", "")
    teams = task.teams.filter(STATUS_FILTERS.get(status, Q())).defer("description")
    if query := get_search_query(request):
        member_matches = task.teams.filter(
            Q(memberships__user__email__icontains=query) | Q(memberships__full_name__icontains=query)
        )
        teams = teams.filter(Q(name__icontains=query) | Q(affiliation__icontains=query) | Q(pk__in=member_matches))
    page = paginate(request, teams.annotate(member_count=Count("memberships")).order_by("approved", "-id"))
    return render_organiser_page(
        request,
        task,
        "organiser/teams.html",
        tab="teams",
        team_count=task.teams.filter(IS_COMPETITOR, approved=True).count(),
        page=page,
        rows=zip(page, describe_registrations(task, page), strict=True),
        query=query,
        status=status if status in STATUS_FILTERS else "",
    )


@organiser_required
def team_detail(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    return _render_team(request, task, get_object_or_404(task.teams, pk=pk))


@require_POST
@organiser_required
def approve_team(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    with flash_errors(request, success="The team is approved."):
        team_moderation.approve_team(request.user, get_object_or_404(task.teams, pk=pk))
    return redirect_back(request, "organise_team", task.slug, pk)


@organiser_required
def disqualify_team(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    team, form = get_object_or_404(task.teams, pk=pk), DisqualificationForm(*get_form_data(request))
    if form.is_valid():
        with capture_form_errors(form):
            confirm_leaderboard_changes(get_confirmation(request), "Disqualify this team", team.runs.all())
            team_moderation.disqualify_team(request.user, team, **form.cleaned_data)
            message = f"The team is {'disqualified' if team.approved else 'rejected'}."
            return redirect_with_message(request, message, "organise_team", task.slug, pk)
    return _render_team(request, task, team, form)


@require_POST
@organiser_required
def reinstate_team(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    team = get_object_or_404(task.teams, pk=pk)
    confirm_leaderboard_changes(get_confirmation(request), "Reinstate this team", team.runs.all())
    with flash_errors(request, success=f"The team is {'reinstated' if team.approved else 'approved'}."):
        team_moderation.reinstate_team(request.user, team)
    return redirect("organise_team", task.slug, pk)


@require_POST
@organiser_required
def remove_member(request: AuthenticatedRequest, task: Task, pk: int, user_pk: int) -> HttpResponse:
    team = get_object_or_404(task.teams, pk=pk)
    member = get_object_or_404(_get_members(team), pk=user_pk)
    confirm_action(request, "Remove this member", f"{member} can then form a new team, with a new quota.")
    with flash_errors(request, success="The member is removed."):
        team_moderation.remove_member(request.user, team, member)
    return redirect("organise_team", task.slug, pk)


@organiser_required
@atomic_post
def edit_limits(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    team = get_object_or_404(task.teams, pk=pk)
    lock_form_records(request, team)
    form = ExtraLimitsForm(*get_form_data(request), team=team)
    if form.is_valid():
        set_extra_limits(request.user, team, **form.cleaned_data)
        return redirect_with_message(request, "The team's limits are saved.", "organise_team", task.slug, pk)
    return _render_team(request, task, team, form)


@organiser_required
@atomic_post
def extend_deadline(request: AuthenticatedRequest, task: Task, pk: int, phase_pk: int) -> HttpResponse:
    team, phase = get_object_or_404(task.teams, pk=pk), get_phase_or_404(task, phase_pk)
    lock_form_records(request, task, team)
    form = DeadlineExtensionForm(*get_form_data(request), team=team, phase=phase)
    if form.is_valid():
        with capture_form_errors(form):
            team_moderation.extend_deadline(request.user, team, phase, **form.cleaned_data)
            return redirect_with_message(request, "The team's deadline is saved.", "organise_team", task.slug, pk)
    return _render_team(request, task, team, form)


@organiser_required
def grant_runs(request: AuthenticatedRequest, task: Task, pk: int, phase_pk: int) -> HttpResponse:
    team, phase = get_object_or_404(task.teams, pk=pk), get_phase_or_404(task, phase_pk)
    form = GrantForm(*get_form_data(request), phase=phase)
    if form.is_valid():
        with flash_errors(request, success="The runs are granted."):
            team_moderation.grant_runs(request.user, team, phase, **form.cleaned_data)
        return redirect("organise_team", task.slug, pk)
    return _render_team(request, task, team, form)


def _get_members(team: Team) -> QuerySet[User]:
    return User.objects.filter(memberships__team=team).order_by("email")


def _render_team(
    request: AuthenticatedRequest, task: Task, team: Team, bound_form: forms.Form | None = None
) -> HttpResponse:
    """Render the page of `team`. `bound_form` replaces the unbound form of the same class and phase."""

    def prefer_bound(form: forms.Form) -> forms.Form:
        if bound_form is not None and type(bound_form) is type(form) and bound_form.auto_id == form.auto_id:
            return bound_form
        return form

    phases = [
        (
            phase,
            get_quota_balances(team, phase),
            prefer_bound(DeadlineExtensionForm(team=team, phase=phase)),
            prefer_bound(GrantForm(phase=phase)),
        )
        for phase in task.phases.all()
    ]
    return render_organiser_page(
        request,
        task,
        "organiser/team.html",
        tab="teams",
        team=team,
        members=_get_members(team),
        registration=describe_registration(team),
        phases=phases,
        runs=list_runs(team.runs.all(), before=request.GET.get("before"), size=20),
        usage=get_usage(team),
        limits_form=prefer_bound(ExtraLimitsForm(team=team)),
        disqualification_form=prefer_bound(DisqualificationForm()),
    )
