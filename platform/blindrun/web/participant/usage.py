"""A team's usage page, and the deletion of its files."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.http.lookups import get_user_team_or_404
from blindrun.services.usage import deletion
from blindrun.services.usage.limits import get_usage
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import flash_errors
from blindrun.web.pages import paginate, redirect_back, render_task_page

DELETED_MESSAGE = "The files are deleted. Their storage is free in about a minute."


@authentication_required
def team_usage(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    team = get_user_team_or_404(request, slug)
    page = paginate(request, deletion.get_deletable_submissions(team).select_related("image"))
    return render_task_page(request, team.task, "participant/usage.html", team=team, usage=get_usage(team), page=page)


@require_POST
@authentication_required
def delete_submission_files(request: AuthenticatedRequest, slug: str, pk: int) -> HttpResponse:
    submission = get_object_or_404(get_user_team_or_404(request, slug).submissions, pk=pk)
    confirm_action(request, "Delete these files", f"The files and logs of “{submission}” cannot be restored.")
    with flash_errors(request, success=DELETED_MESSAGE):
        deletion.delete_submission_files(request.user, submission)
    return redirect_back(request, "team_usage", slug)


@require_POST
@authentication_required
def delete_unused_files(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    team = get_user_team_or_404(request, slug)
    confirm_action(
        request,
        "Delete unused files",
        "The files and logs of all failed and cancelled submissions are deleted, and so are all unused images.",
        "Finished training stages stay.",
    )
    with flash_errors(request, success=DELETED_MESSAGE):
        deletion.delete_unused_files(request.user, team)
    return redirect_back(request, "team_usage", slug)
