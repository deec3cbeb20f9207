"""The organisers' buttons that archive, restore and delete a task, a test set or a submission."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action, get_confirmation
from blindrun.http.lookups import get_split_or_404
from blindrun.models import Submission, Task
from blindrun.services.deletion import archiving, submissions, tasks
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import flash_errors
from blindrun.web.pages import redirect_back


@require_POST
@organiser_required
def delete_task(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    with flash_errors(request, success=f"The task “{task}” is deleted."):
        tasks.delete_task(request.user, task, confirmation=get_confirmation(request))
        return redirect("home")
    return redirect("organise_settings", task.slug)


@require_POST
@organiser_required
def archive_task(request: AuthenticatedRequest, task: Task, archived: bool) -> HttpResponse:
    if archived:
        confirm_action(request, "Archive this task", "Its open phases close now.")
    with flash_errors(request, success=f"The task is {_describe_state(archived)}."):
        archiving.archive_task(request.user, task, archived=archived)
    return redirect("organise_settings", task.slug)


@require_POST
@organiser_required
def delete_split(request: AuthenticatedRequest, task: Task, name: str) -> HttpResponse:
    with flash_errors(request, success=f"The test set “{name}” is deleted."):
        tasks.delete_split(request.user, get_split_or_404(task, name), confirmation=get_confirmation(request))
    return redirect("organise_data", task.slug)


@require_POST
@organiser_required
def archive_split(request: AuthenticatedRequest, task: Task, name: str, archived: bool) -> HttpResponse:
    split = get_split_or_404(task, name)
    if archived:
        confirm_action(request, "Archive this test set", "Its open phases close now.")
    with flash_errors(request, success=f"The test set is {_describe_state(archived)}."):
        archiving.archive_split(request.user, split, archived=archived)
    return redirect("organise_split", task.slug, name)


@require_POST
@organiser_required
def delete_submission(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    with flash_errors(request, success=f"Submission {pk} is deleted."):
        submissions.delete_submission(request.user, _get_submission(task, pk), confirmation=get_confirmation(request))
    return redirect("organise_runs", task.slug)


@require_POST
@organiser_required
def archive_submission(request: AuthenticatedRequest, task: Task, pk: int, archived: bool) -> HttpResponse:
    submission = _get_submission(task, pk)
    if archived:
        confirm_action(
            request,
            "Archive this submission",
            "It is removed from every leaderboard, including published ones.",
            "Its team gets an e-mail.",
        )
    with flash_errors(request, success=f"The submission is {_describe_state(archived)}."):
        archiving.archive_submission(request.user, submission, archived=archived)
    return redirect_back(request, "organise_runs", task.slug)


def _get_submission(task: Task, pk: int) -> Submission:
    return get_object_or_404(Submission.objects.select_related("team__task"), team__task=task, pk=pk)


def _describe_state(archived: bool) -> str:
    return "archived" if archived else "restored"
