"""The data page and its downloads."""

from collections.abc import Callable
from functools import wraps

from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect

from blindrun.access.permissions import (
    can_download_inputs,
    can_download_truth,
    has_public_data,
    is_public_split,
    require_registration,
)
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.export.starter_kit import build_starter_kit
from blindrun.http.attachments import send_attachment
from blindrun.http.lookups import get_split_or_404, get_task_or_404
from blindrun.models import Task
from blindrun.services.tasks import downloads
from blindrun.web.decorators import View, authentication_required
from blindrun.web.forms import flash_errors
from blindrun.web.pages import paginate, render_task_page


def _download_view(view: Callable[..., downloads.Download]) -> View:
    """Pass the task to `view` instead of `slug`, and send the file that it returns.

    The services check the permission. If they reject the download, redirect to a page with the reason.
    """

    def send_file(request: HttpRequest, slug: str, **parameters: object) -> HttpResponseBase:
        with flash_errors(request):
            return send_attachment(view(request, get_task_or_404(request, slug), **parameters))
        return redirect("data" if has_public_data(slug) else "team", slug)

    @wraps(view)
    def wrapper(request: HttpRequest, slug: str, **parameters: object) -> HttpResponseBase:
        handler = send_file if has_public_data(slug) else authentication_required(send_file)
        return handler(request, slug=slug, **parameters)

    return wrapper


def download_list(request: HttpRequest, slug: str) -> HttpResponse:
    task, rejection_reason = get_task_or_404(request, slug), ""
    try:
        require_registration(request.user, task)
    except RuleViolationError as error:
        rejection_reason = str(error)
    anonymous_user = AnonymousUser()  # so that an organiser, too, sees what teams can download
    splits = [
        (split, can_download_inputs(anonymous_user, split), can_download_truth(anonymous_user, split))
        for split in task.splits.all()
        if not rejection_reason or is_public_split(split)
    ]
    page = paginate(request, task.data_versions.all()) if task.data_version > 1 else None
    return render_task_page(
        request, task, "participant/data.html", splits=splits, page=page, rejection_reason=rejection_reason
    )


@_download_view
def download_training_data(request: HttpRequest, task: Task) -> downloads.Download:
    version = request.GET.get("version", "")
    if version and not (version.isdecimal() and len(version) < 10):
        raise NotFoundError
    return downloads.open_training_data(request.user, task, int(version) if version else None)


@_download_view
def download_starter_kit(request: HttpRequest, task: Task) -> downloads.Download:
    return build_starter_kit(request.user, task)


@_download_view
def download_bundle(request: HttpRequest, task: Task) -> downloads.Download:
    return downloads.open_bundle_archive(request.user, task)


@_download_view
def download_inputs(request: HttpRequest, task: Task, name: str) -> downloads.Download:
    return downloads.open_split_inputs(request.user, get_split_or_404(task, name))


@_download_view
def download_truth(request: HttpRequest, task: Task, name: str) -> downloads.Download:
    return downloads.open_split_truth(request.user, get_split_or_404(task, name))
