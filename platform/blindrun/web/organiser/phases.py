"""The organiser page for a phase, and the actions that disclose its scores."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.http.lookups import get_phase_or_404
from blindrun.models import Phase, Task
from blindrun.queries.leak_budget import compute_leak_budget
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.tasks import disclosure, phases
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data
from blindrun.web.organiser.forms.phases import PhaseForm, RunArchivedForm
from blindrun.web.pages import redirect_with_message, render_organiser_page
from blindrun_tasks.core.formatting import format_count

MAX_NOTICES = 10


@organiser_required
@atomic_post
def edit_phase(request: AuthenticatedRequest, task: Task, pk: int | None = None) -> HttpResponse:
    """Edit the phase `pk`, or add one if `pk` is None."""
    phase = None if pk is None else get_phase_or_404(task, pk)
    lock_form_records(request, task, phase)
    form = PhaseForm(*get_form_data(request), task=task, phase=phase, split_id=request.GET.get("split"))
    if form.is_valid():
        with capture_form_errors(form):
            saved_phase = phases.save_phase(request.user, task, phase, **form.cleaned_data)
            return redirect_with_message(request, f"The phase “{saved_phase}” is saved.", "organise", task.slug)
    return _render_phase(request, task, phase, form, RunArchivedForm(phase=phase, user=request.user) if phase else None)


@organiser_required
def run_archived(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    phase = get_phase_or_404(task, pk)
    form = RunArchivedForm(*get_form_data(request), phase=phase, user=request.user)
    if form.is_valid():
        confirm_action(request, "Queue these runs", f"They run on the test set of “{phase}” now.")
        with capture_form_errors(form):
            result = run_archived_submissions(request.user, phase, **form.cleaned_data)
            for notice in result.notices[:MAX_NOTICES]:
                messages.warning(request, notice)
            if len(result.notices) > MAX_NOTICES:
                messages.warning(request, f"The audit log has all {len(result.notices)} notices.")
            return redirect_with_message(
                request, f"Queued {format_count(result.queued_count, 'run')}.", "organise_runs", task.slug
            )
    return _render_phase(request, task, phase, PhaseForm(task=task, phase=phase), form)


@require_POST
@organiser_required
def delete_phase(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    phase = get_phase_or_404(task, pk)
    confirm_action(request, "Delete this phase", f"The settings of “{phase}” cannot be restored.")
    with flash_errors(request):
        phases.delete_phase(request.user, phase)
        return redirect_with_message(request, "The phase is deleted.", "organise", task.slug)
    return redirect("organise_phase", task.slug, pk)


@require_POST
@organiser_required
def release_scores(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    phase = get_phase_or_404(task, pk)
    confirm_action(request, "Show these scores", f"Everyone sees the scores of “{phase}”, now and for later runs.")
    with flash_errors(request, success="Live scores are shown."):
        disclosure.release_scores(request.user, phase)
    return redirect("organise", task.slug)


@require_POST
@organiser_required
def publish_results(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    phase = get_phase_or_404(task, pk)
    confirm_action(request, "Publish these results", *disclosure.list_publication_consequences(phase))
    with flash_errors(request, success="The results are published."):
        disclosure.publish_results(request.user, phase, with_slices="slices" in request.POST)
    return redirect("organise", task.slug)


@require_POST
@organiser_required
def withdraw_results(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    phase = get_phase_or_404(task, pk)
    confirm_action(
        request,
        "Withdraw these results",
        f"The published results of “{phase}” are hidden again, and their permanent links are withdrawn.",
        "Teams keep what they have seen, and final runs stay fixed.",
    )
    with flash_errors(request, success="The results are withdrawn."):
        disclosure.withdraw_results(request.user, phase)
    return redirect("organise", task.slug)


def _render_phase(
    request: AuthenticatedRequest, task: Task, phase: Phase | None, form: PhaseForm, archive_form: forms.Form | None
) -> HttpResponse:
    return render_organiser_page(
        request,
        task,
        "organiser/phase.html",
        tab="overview",
        phase=phase,
        form=form,
        archive_form=archive_form,
        budget=phase and compute_leak_budget(phase),
    )
