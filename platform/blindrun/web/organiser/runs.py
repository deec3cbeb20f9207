"""The organiser pages for runs, and the moderation actions on a run and its submission."""

from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from blindrun.access.visibility import Audience
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action, get_confirmation
from blindrun.models import Run, Task
from blindrun.queries.run_detail import MAX_RUNS_PER_SUBMISSION, get_run_detail, truncate_logs
from blindrun.queries.run_list import list_runs
from blindrun.services.moderation import runs as run_moderation
from blindrun.services.moderation import submissions as submission_moderation
from blindrun.services.moderation.consequences import confirm_leaderboard_changes
from blindrun.services.runs.faults import get_faulted_runs, get_unrefunded_runs
from blindrun.services.submissions.creation import submit_trial_as_baseline
from blindrun.services.tasks.downloads import open_run_output
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data
from blindrun.web.organiser.forms.runs import RunFilterForm
from blindrun.web.organiser.forms.teams import DisqualificationForm
from blindrun.web.pages import redirect_back, redirect_with_message, render_organiser_page


@organiser_required
def run_list(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    form = RunFilterForm(request.GET, task)
    faulted_count = get_faulted_runs(task.pk).count()
    return render_organiser_page(
        request,
        task,
        "organiser/runs.html",
        tab="runs",
        form=form,
        runs=list_runs(form.filter_runs(), before=request.GET.get("before")),
        faulted_count=faulted_count,
        unrefunded_count=faulted_count and get_unrefunded_runs(task.pk).count(),
    )


@require_POST
@organiser_required
def rerun_faulted_runs(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    confirm_action(request, "Queue these runs again", "The new runs use no quota.")
    with flash_errors(request, success="The runs are queued again."):
        run_moderation.rerun_faulted_runs(request.user, task)
    return redirect_back(request, "organise_runs", task.slug)


@require_POST
@organiser_required
def refund_faulted_runs(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    confirm_action(request, "Refund these runs", "Each returns to its team's quota.")
    with flash_errors(request, success="The runs are refunded."):
        run_moderation.refund_faulted_runs(request.user, task)
    return redirect_back(request, "organise_runs", task.slug)


@organiser_required
def run_detail(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    return _render_run(request, task, _get_run(task, pk), DisqualificationForm())


@organiser_required
def download_predictions(request: AuthenticatedRequest, task: Task, pk: int) -> FileResponse:
    return send_attachment(open_run_output(_get_run(task, pk)))


@require_POST
@organiser_required
def stop_run(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    run = _get_run(task, pk)
    confirm_action(request, "Stop this run", f"It is a run of the team “{run.team}”.")
    with flash_errors(request, success="The run is stopped."):
        run_moderation.stop_run(request.user, run)
    return redirect("organise_run", task.slug, pk)


@require_POST
@organiser_required
def rerun(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    run = _get_run(task, pk)
    confirm_action(
        request, "Run this submission again", "The new run uses no quota, and replaces this run once it finishes."
    )
    with flash_errors(request):
        new_run = run_moderation.rerun_submission(request.user, run)
        return redirect_with_message(request, "This is the new run.", "organise_run", task.slug, new_run.pk)
    return redirect("organise_run", task.slug, pk)


@require_POST
@organiser_required
def reveal_scores(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    run = _get_run(task, pk)
    confirm_action(
        request,
        "Reveal these scores",
        f"“{run.team}” sees this run as if the phase had a live leaderboard.",
        "This cannot be undone.",
    )
    with flash_errors(request, success="The team can now see this run's live scores."):
        run_moderation.reveal_scores(request.user, run)
    return redirect("organise_run", task.slug, pk)


@require_POST
@organiser_required
def reveal_log(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    run = _get_run(task, pk)
    confirm_action(
        request,
        "Reveal this log and output",
        f"“{run.team}” can then read them, and they can contain the whole hidden input, also in encoded form.",
        "This cannot be undone.",
    )
    with flash_errors(request, success="The team can now see this run's log and output."):
        run_moderation.reveal_log(request.user, run)
    return redirect("organise_run", task.slug, pk)


@require_POST
@organiser_required
def submit_as_baseline(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    with flash_errors(request):
        submission = submit_trial_as_baseline(request.user, _get_run(task, pk).submission)
        return redirect_with_message(request, "The image is submitted as a baseline.", submission)
    return redirect("organise_run", task.slug, pk)


@organiser_required
def disqualify_submission(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    run, form = _get_run(task, pk), DisqualificationForm(*get_form_data(request))
    if form.is_valid():
        with capture_form_errors(form):
            _confirm_decision(request, "Disqualify this submission", run)
            submission_moderation.disqualify_submission(request.user, run.submission, **form.cleaned_data)
            return redirect_with_message(request, "The submission is disqualified.", "organise_run", task.slug, pk)
    return _render_run(request, task, run, form)


@require_POST
@organiser_required
def reinstate_submission(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    run = _get_run(task, pk)
    _confirm_decision(request, "Reinstate this submission", run)
    with flash_errors(request, success="The submission is reinstated."):
        submission_moderation.reinstate_submission(request.user, run.submission)
    return redirect("organise_run", task.slug, pk)


def _confirm_decision(request: AuthenticatedRequest, action: str, run: Run) -> None:
    runs = run.submission.runs.all()
    confirm_leaderboard_changes(get_confirmation(request), action, runs, viewed_phase_id=run.phase_id)


def _get_run(task: Task, pk: int) -> Run:
    return get_object_or_404(task.runs.select_related("submission", "team", "phase__split"), pk=pk)


def _render_run(request: AuthenticatedRequest, task: Task, run: Run, form: DisqualificationForm) -> HttpResponse:
    other_runs = run.submission.runs.exclude(pk=run.pk).select_related("phase")
    return render_organiser_page(
        request,
        task,
        "organiser/run.html",
        tab="runs",
        record=run,
        run=truncate_logs(get_run_detail(run, Audience.ORGANISER, detail_track="")),
        submission=run.submission,
        other_runs=other_runs.reverse()[:MAX_RUNS_PER_SUBMISSION],
        disqualification_form=form,
    )
