"""The pages on which a team describes, downloads and publishes a submission, and the public pages of systems."""

from http import HTTPStatus

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from blindrun.access.permissions import can_manage_team, require_permission
from blindrun.core.errors import WithdrawnError
from blindrun.export.client_wheel import get_wheel_url
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.http.lookups import get_submission_or_404, get_task_or_404
from blindrun.queries import systems
from blindrun.services.submissions import details, publication
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data
from blindrun.web.pages import paginate, redirect_with_message, render_task_page
from blindrun.web.participant.submission_forms import DetailsForm


class PublicationForm(forms.Form):
    licence = forms.CharField(
        widget=forms.TextInput({"list": "licences"}),
        help_text="An SPDX identifier. For a licence of your own, enter LicenseRef-Own and link it in the description.",
    )


@authentication_required
@atomic_post
def edit_details(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    submission = get_submission_or_404(request, pk)
    require_permission(request.user, can_manage_team, submission.team)
    lock_form_records(request, submission.team, submission)
    form = DetailsForm(*get_form_data(request), initial=details.get_details(submission).model_dump())
    if form.is_valid():
        with capture_form_errors(form):
            details.update_details(request.user, submission, **form.cleaned_data)
            return redirect_with_message(request, "The description is saved.", submission)
    template = "participant/submission_details.html"
    return render_task_page(request, submission.team.task, template, submission=submission, form=form)


@authentication_required
def own_system_detail(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    """List the files of the submission `pk`, and publish it on POST."""
    submission, form = get_submission_or_404(request, pk), PublicationForm(*get_form_data(request))
    if form.is_valid():
        require_permission(request.user, can_manage_team, submission.team)
        confirm_action(request, "Publish this system", "Anyone can then download its files, without an account.")
        with capture_form_errors(form):
            published = publication.publish_system(request.user, submission, **form.cleaned_data)
            return redirect_with_message(request, "The system is published.", published)
    with flash_errors(request):
        system = systems.load_own_system(request.user, submission)
        return render_task_page(
            request,
            submission.team.task,
            "participant/own_system.html",
            submission=submission,
            system=system.describe(),
            form=form if can_manage_team(request.user, submission.team) else None,
            rejection_reason=publication.get_rejection_reason(submission),
            has_restricted_data=systems.has_restricted_training_data(submission.team.task),
        )
    return redirect(submission)


@require_safe
@authentication_required
def download_own_file(request: AuthenticatedRequest, pk: int, file_name: str) -> HttpResponseBase:
    submission = get_submission_or_404(request, pk)
    with flash_errors(request):
        return send_attachment(systems.load_own_system(request.user, submission).open_file(file_name))
    return redirect(submission)


@require_POST
@authentication_required
def withdraw_system(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    submission = get_submission_or_404(request, pk)
    confirm_action(
        request,
        "Withdraw this system",
        "Its link stops working permanently.",
        "Copies that people have downloaded keep their licence.",
    )
    publication.withdraw_system(request.user, submission)
    return redirect_with_message(request, "The system is withdrawn.", submission)


@require_safe
def system_list(request: HttpRequest, slug: str) -> HttpResponse:
    task = get_task_or_404(request, slug)
    page = paginate(request, systems.get_task_publications(task))
    return render_task_page(request, task, "results/systems.html", page=page)


@require_safe
def system_detail(request: HttpRequest, system_key: str, file_name: str = "") -> HttpResponseBase:
    """Show a published system, or send its file `file_name`."""
    published = systems.get_publication(system_key)
    try:
        system = systems.load_published_system(published)
    except WithdrawnError as error:
        return render(request, "results/withdrawn_system.html", {"error": error}, status=HTTPStatus.GONE)
    if file_name:
        return send_attachment(system.open_file(file_name))
    task = published.submission.team.task
    return render_task_page(request, task, "results/system.html", system=system.describe(), wheel_url=get_wheel_url())
