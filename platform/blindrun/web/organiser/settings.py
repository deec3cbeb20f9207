"""The organiser page for a task's registration, run limits, resources, runtimes and organisers."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from blindrun.access.permissions import is_organiser
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import Task
from blindrun.services.code import runtimes
from blindrun.services.endpoints.administration import offer_endpoints
from blindrun.services.runs.resources import offer_resources
from blindrun.services.tasks import content, roles
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data, get_upload_path, precheck_posted_text
from blindrun.web.organiser.forms.settings import (
    EndpointsForm,
    OrganiserForm,
    RegistrationForm,
    ResourcesForm,
    RunLimitsForm,
    RuntimeForm,
)
from blindrun.web.pages import redirect_with_message, render_organiser_page


@organiser_required
def task_settings(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    return _render_settings(request, task)


@organiser_required
@atomic_post
def edit_registration(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    precheck_posted_text(request, task, "terms")
    lock_form_records(request, task)
    form = RegistrationForm(*get_form_data(request), task=task)
    if form.is_valid():
        with capture_form_errors(form):
            content.update_task(request.user, task, **form.cleaned_data)
            return redirect_with_message(request, "Registration is saved.", "organise_settings", task.slug)
    return _render_settings(request, task, registration_form=form)


@organiser_required
@atomic_post
def edit_limits(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    lock_form_records(request, task)
    form = RunLimitsForm(*get_form_data(request), task=task)
    if form.is_valid():
        with capture_form_errors(form):
            content.update_task(request.user, task, limits=form.cleaned_data)
            message = "The limits are saved. They apply to runs that start from now on."
            return redirect_with_message(request, message, "organise_settings", task.slug)
    return _render_settings(request, task, limits_form=form)


@organiser_required
@atomic_post
def edit_resources(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    lock_form_records(request, task)
    form = ResourcesForm(*get_form_data(request), task=task)
    if form.is_valid():
        with capture_form_errors(form, "models"):
            values = form.cleaned_data
            offer_resources(request.user, task, classes=list(values["classes"]), models=values["models"])
            return redirect_with_message(request, "Resources and models are saved.", "organise_settings", task.slug)
    return _render_settings(request, task, resources_form=form)


@accepts_upload("MAX_IMAGE_BYTES", uploader="organiser")
@organiser_required
def add_runtime(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    form = RuntimeForm(*get_form_data(request))
    if form.is_valid():
        with capture_form_errors(form):
            name, description = form.cleaned_data["runtime_name"], form.cleaned_data["runtime_description"]
            archive = get_upload_path(form.cleaned_data["archive"])
            runtimes.add_runtime(request.user, task, name, archive, description=description)
            return redirect_with_message(request, f"The runtime {name} is added.", "organise_settings", task.slug)
    return _render_settings(request, task, runtime_form=form)


@require_POST
@organiser_required
def remove_runtime(request: AuthenticatedRequest, task: Task, name: str) -> HttpResponse:
    confirm_action(request, "Remove this runtime", f"Existing submissions keep “{name}”.")
    with flash_errors(request, success="The runtime is removed."):
        runtimes.remove_runtime(request.user, task, name)
    return redirect("organise_settings", task.slug)


@organiser_required
@atomic_post
def edit_endpoints(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    lock_form_records(request, task)
    form = EndpointsForm(*get_form_data(request), task=task)
    if form.is_valid():
        with capture_form_errors(form, "accepts_disclosure"):
            offer_endpoints(request.user, task, **form.cleaned_data)
            return redirect_with_message(request, "The endpoints are saved.", "organise_settings", task.slug)
    return _render_settings(request, task, endpoints_form=form)


@organiser_required
def add_organiser(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    form = OrganiserForm(*get_form_data(request))
    if form.is_valid():
        with capture_form_errors(form, "email"):
            organiser = roles.add_organiser(request.user, task, **form.cleaned_data)
            return redirect_with_message(request, f"{organiser} is now an organiser.", "organise_settings", task.slug)
    return _render_settings(request, task, organiser_form=form)


@require_POST
@organiser_required
def remove_organiser(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    organiser = get_object_or_404(task.organisers, pk=pk)
    confirm_action(request, "Remove this organiser", f"{organiser} loses access to the organiser pages.")
    with flash_errors(request, success="The organiser is removed."):
        roles.remove_organiser(request.user, task, organiser)
    return redirect("organise_settings", task.slug) if is_organiser(request.user, task) else redirect("home")


def _render_settings(request: AuthenticatedRequest, task: Task, **bound_forms: forms.Form) -> HttpResponse:
    """Render the settings page. `bound_forms` replace the unbound forms of the same name."""
    context = {
        "registration_form": RegistrationForm(task=task),
        "limits_form": RunLimitsForm(task=task),
        "resources_form": ResourcesForm(task=task),
        "runtime_form": RuntimeForm(),
        "runtimes": runtimes.list_runtimes(task).values(),
        "endpoints_form": EndpointsForm(task=task),
        "organiser_form": OrganiserForm(),
        "organisers": task.organisers.order_by("email"),
    }
    return render_organiser_page(request, task, "organiser/settings.html", tab="settings", **context | bound_forms)
