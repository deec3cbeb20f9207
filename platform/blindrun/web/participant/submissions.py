"""A submission's page, cancellation and final-run selection."""

from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST
from django.views.decorators.vary import vary_on_headers

from blindrun.access.permissions import can_manage_team
from blindrun.access.visibility import get_audience
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import get_confirmation
from blindrun.http.lookups import get_submission_or_404
from blindrun.queries.run_detail import MAX_RUNS_PER_SUBMISSION, get_run_detail, truncate_logs
from blindrun.services.submissions.creation import cancel_submission
from blindrun.services.submissions.details import get_details
from blindrun.services.submissions.final_selection import (
    can_be_final,
    is_final_selection_locked,
    is_selected_as_final,
    list_eligible_tracks,
    list_final_tracks,
    set_final_selection,
)
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import flash_errors
from blindrun.web.pages import render_task_page


@authentication_required
@vary_on_headers("Blindrun-Fragment")
def submission_detail(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    submission = get_submission_or_404(request, pk)
    audience, can_manage = get_audience(request.user, submission), can_manage_team(request.user, submission.team)
    runs = list(submission.runs.select_related("phase__split"))
    is_final = is_selected_as_final(submission)
    eligible_tracks = list_eligible_tracks(submission, submission.team.task.spec)
    final_tracks = list_final_tracks(submission)
    return render_task_page(
        request,
        submission.team.task,
        "participant/submission.html" + ("#runs" if "Blindrun-Fragment" in request.headers else ""),
        submission=submission,
        details=get_details(submission),
        runs=[truncate_logs(get_run_detail(run, audience, detail_track="")) for run in runs[-MAX_RUNS_PER_SUBMISSION:]],
        is_active=any(run.active for run in runs),
        upload_due_at=next((run.upload_due_at for run in runs if run.upload_due_at), None),
        can_manage=can_manage,
        can_cancel=can_manage and any(run.active and not run.by_organiser for run in runs),
        can_select_final=can_manage
        and (is_final or can_be_final(submission))
        and not is_final_selection_locked(submission.team, submission.phase),
        is_final=is_final,
        track_selections=[(name, name in final_tracks) for name in eligible_tracks if len(eligible_tracks) > 1],
        # Before release, even whether a score is defined could leak information from the run.
        is_ranked=submission.phase.shows_scores
        and submission.leaderboard_entries.filter(phase=submission.phase_id, late=False).exists(),
    )


@require_POST
@authentication_required
def cancel(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    submission = get_submission_or_404(request, pk)
    with flash_errors(request):
        cancel_submission(request.user, submission, confirmation=get_confirmation(request))
    return redirect(submission)


@require_POST
@authentication_required
def select_final(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    submission = get_submission_or_404(request, pk)
    with flash_errors(request):
        is_final, tracks = request.POST.get("final") == "yes", request.POST.getlist("track")
        set_final_selection(request.user, submission, final=is_final, tracks=tracks)
    return redirect(submission)
