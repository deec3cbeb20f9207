"""The participant pages for a team: creation, profile, invitations and terms."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from blindrun.access.permissions import can_view_task, has_accepted_terms, is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.http.lookups import get_task_or_404, get_user_team_or_404
from blindrun.models import Task, Team
from blindrun.queries.registrations import describe_registration
from blindrun.queries.run_list import list_runs
from blindrun.queries.run_summaries import load_run_summaries
from blindrun.services.teams import membership
from blindrun.services.teams.admission import get_submission_window
from blindrun.services.teams.quota import get_quota_balances
from blindrun.services.teams.registration import list_missing_answers
from blindrun.web.accounts import INVITATION_SESSION_KEY
from blindrun.web.conflicts import add_version_field, atomic_post, lock_form_records
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data
from blindrun.web.pages import paginate, render_task_page
from blindrun.web.participant.registration import add_registration_fields, get_service_arguments


class ProfileForm(forms.ModelForm):
    paper_url = forms.URLField(label="Paper link", required=False, max_length=500, assume_scheme="https")

    class Meta:
        model = Team
        fields = ["name", *membership.PROFILE_FIELDS]
        labels = {"name": "Team name"}
        help_texts = {"description": "For the overview paper. It is shown beside your ranked runs."}
        widgets = {"description": forms.Textarea({"rows": 5})}


class TermsVersionForm(forms.Form):
    """A form beside the task's terms, which is stale once they change."""

    def __init__(self, task: Task, *args: Any) -> None:
        super().__init__(*args)
        add_version_field(self, "terms", label="The task's terms", value=task.terms_digest)

    def clean(self) -> None:
        self.cleaned_data.pop("terms", None)


class TermsForm(TermsVersionForm):
    accepts_terms = forms.BooleanField(label="I accept the task's terms")

    def __init__(self, task: Task, *args: Any) -> None:
        super().__init__(task, *args)
        if not task.terms:
            del self.fields["accepts_terms"]


class NewTeamForm(TermsForm):
    name = forms.CharField(label="Team name", max_length=60, help_text="Shown on the leaderboard.")
    affiliation = forms.CharField(required=False, max_length=200)
    field_order = ["name", "affiliation"]


class InvitationForm(forms.Form):
    email = forms.EmailField(label="E-mail address", max_length=254)


@authentication_required
def team_detail(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    """Show the user's team, or the form that creates one."""
    task = get_task_or_404(request, slug)
    if team := membership.get_team(request.user, task):
        return _render_team(request, task, team)
    form = NewTeamForm(task, *get_form_data(request))
    if task.anonymises_teams:
        form.fields["name"].help_text = "The leaderboard shows an alias instead until the results are published."
    add_registration_fields(form, task, request.user, answers={}, is_trial=is_organiser(request.user, task))
    if form.is_valid():
        with capture_form_errors(form):
            team = membership.create_team(request.user, task, **get_service_arguments(form))
            return redirect("team" if task.restricts_data and not team.approved else "submit", slug)
    return render_task_page(request, task, "participant/new_team.html", form=form)


@authentication_required
@atomic_post
def team_settings(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    team = get_user_team_or_404(request, slug)
    lock_form_records(request, team)
    form = ProfileForm(*get_form_data(request), initial=forms.model_to_dict(team))
    if form.is_valid():
        with capture_form_errors(form):
            membership.update_team(request.user, team, **form.cleaned_data)
            messages.success(request, "Saved.")
            return redirect("team", slug)
    return render_task_page(
        request,
        team.task,
        "participant/team_settings.html",
        team=team,
        form=form,
        members=team.memberships.select_related("user").order_by("id"),
        page=paginate(request, team.invitations.filter(expires_at__gt=timezone.now()).order_by("id")),
        invitation_form=InvitationForm(),
    )


@require_POST
@authentication_required
def send_invitation(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    team, form = get_user_team_or_404(request, slug), InvitationForm(request.POST)
    with flash_errors(request):
        if not form.is_valid():
            raise RuleViolationError("Enter a valid e-mail address.")
        link = membership.invite_member(request.user, team, email=form.cleaned_data["email"])
        messages.success(
            request, f"The invitation is being sent. You can also share its link: {settings.SITE_URL}{link}"
        )
    return redirect("team_settings", slug)


@require_POST
@authentication_required
def withdraw_invitation(request: AuthenticatedRequest, slug: str, pk: int) -> HttpResponse:
    membership.withdraw_invitation(request.user, get_user_team_or_404(request, slug), pk)
    return redirect("team_settings", slug)


@require_POST
@authentication_required
def accept_terms(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    task = get_user_team_or_404(request, slug).task
    form = TermsVersionForm(task, request.POST)
    if not form.is_valid():
        messages.error(request, form.non_field_errors().as_text().removeprefix("* "))
        return redirect("team", slug)
    membership.accept_terms(request.user, task)
    return redirect("data", slug)


@require_POST
@authentication_required
def leave_team(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    team = get_user_team_or_404(request, slug)
    confirm_action(request, "Leave this team", f"To return to “{team}”, you need an invitation.")
    with flash_errors(request):
        membership.leave_team(request.user, team)
    return redirect("team", slug)


@atomic_post
def accept_invitation(request: AuthenticatedRequest, token: str) -> HttpResponse:
    """Show an invitation to whoever has its `token`, and let a signed-in user accept it."""
    try:
        team = membership.find_invitation(token).team
    except RuleViolationError as error:
        return render(request, "error.html", {"heading": "No such invitation", "message": error}, status=404)
    if not request.user.is_authenticated:
        request.session[INVITATION_SESSION_KEY] = request.path
        if not team.task.published:
            return redirect_to_login(request.path)
        return render_task_page(request, team.task, "participant/invitation.html", team=team)
    require_permission(request.user, can_view_task, team.task)
    lock_form_records(request, team.task)
    form = TermsForm(team.task, *get_form_data(request))
    add_registration_fields(form, team.task, request.user, is_trial=team.is_trial)
    if form.is_valid():
        with capture_form_errors(form):
            membership.accept_invitation(request.user, token, **get_service_arguments(form))
            return redirect("team", team.task.slug)
    return render_task_page(request, team.task, "participant/invitation.html", team=team, form=form)


def _render_team(request: AuthenticatedRequest, task: Task, team: Team) -> HttpResponse:
    phases = [
        (phase, get_quota_balances(team, phase), get_submission_window(team, phase)) for phase in task.phases.all()
    ]
    has_accepted = has_accepted_terms(request.user, task)
    runs = list_runs(team.runs.all(), before=request.GET.get("before"))
    return render_task_page(
        request,
        task,
        "participant/team.html",
        team=team,
        phases=phases,
        registration=describe_registration(team),
        missing_answers=list_missing_answers(team),
        terms_form=TermsVersionForm(task),
        must_accept_terms=task.terms and not has_accepted,
        runs=runs,
        summaries=load_run_summaries(team, (run.id for run in runs.runs)),
    )
