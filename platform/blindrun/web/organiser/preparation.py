"""The pages that create a task, or a further test set, from uploaded files."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from blindrun.access.permissions import can_create_task, is_organiser, require_permission
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.upload_policy import accepts_upload
from blindrun.isolation.calls import read_dataset
from blindrun.models import Preparation, Task, User
from blindrun.services.tasks import preparation as preparation_service
from blindrun.services.tasks.editions import create_edition
from blindrun.services.tasks.hosting import create_hosted_task
from blindrun.services.tasks.splits import add_test_set
from blindrun.web.conflicts import add_version_field
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import capture_form_errors, get_form_data, get_upload_path
from blindrun.web.organiser.forms.preparation import BundleForm, DatasetUploadForm, EditionForm, TaskForm, TestSetForm
from blindrun.web.organiser.forms.source_options import SourceOptionsForm
from blindrun.web.pages import redirect_with_message
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import SOURCES, preview_table
from blindrun_tasks.sources.generic.preview import Preview


@accepts_upload("MAX_DATA_BYTES", uploader="organiser")
@authentication_required
def new_task(request: AuthenticatedRequest) -> HttpResponse:
    """Show both ways to create a task, and create one from a posted bundle."""
    require_permission(request.user, can_create_task)
    form = BundleForm(*get_form_data(request))
    if "bundle" in request.FILES and form.is_bound:
        # The bundle is stored before the other fields are validated, so that an error needs no second upload.
        with capture_form_errors(form):
            preparation = store_upload(request.user, None, preparation_service.BUNDLE, request.FILES["bundle"])
            return _process_creation_form(request, preparation, TaskForm(request.POST))
    return _render_new_task(request, DatasetUploadForm(), form)


@accepts_upload("MAX_DATA_BYTES", uploader="organiser")
@authentication_required
def upload_dataset(request: AuthenticatedRequest) -> HttpResponse:
    require_permission(request.user, can_create_task)
    form = DatasetUploadForm(*get_form_data(request))
    if form.is_valid():
        with capture_form_errors(form):
            return redirect(store_upload(request.user, None, **form.cleaned_data))
    return _render_new_task(request, form, BundleForm())


@authentication_required
def preparation_detail(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    """Show the options and the report of an upload, and create its task or test set on POST."""
    preparation = _get_permitted_preparation(request, pk)
    return _process_creation_form(request, preparation, _build_creation_form(preparation, *get_form_data(request)))


@accepts_upload("MAX_DATA_BYTES", uploader="organiser")
@authentication_required
def read_files(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    """Read the uploaded files with the posted source options, and check them for leaks."""
    preparation = _get_permitted_preparation(request, pk)
    if request.method != "POST" or preparation.source == preparation_service.BUNDLE:
        return redirect(preparation)
    preview, preview_error = _read_preview(preparation)
    form = SourceOptionsForm(request.POST, request.FILES, preparation=preparation, preview=preview)
    is_valid = form.is_valid()
    _store_option_files(preparation, form.cleaned_data)
    if not is_valid:
        return _render_preparation(request, preparation, _build_creation_form(preparation), form, preview_error)
    try:
        preparation_service.prepare_bundle(preparation, form.get_options())
    except InputError as error:
        if preview_error and _read_preview(preparation)[0]:
            messages.info(request, "The table can be read now. Check its columns, and read it again.")
        else:
            messages.error(request, str(error))
    return redirect(preparation.get_absolute_url() + ("" if preparation.report is None else "#report"))


@require_POST
@authentication_required
def discard_preparation(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    preparation = _get_permitted_preparation(request, pk)
    url = reverse("organise_data", args=[preparation.task.slug]) if preparation.task else reverse("new_task")
    preparation_service.delete_preparation(preparation)
    return redirect_with_message(request, "The upload is discarded.", url)


def store_upload(user: User, task: Task | None, source: str, file: Any) -> Preparation:
    """Start a preparation from the uploaded `file`: of a test set of `task`, or of a new task if `task` is None."""
    return preparation_service.start_preparation(user, task, source, get_upload_path(file), name=file.name)


def _get_permitted_preparation(request: AuthenticatedRequest, pk: int) -> Preparation:
    """Return the user's own preparation `pk`, if the user still has the permission that starting it required."""
    preparation = get_object_or_404(request.user.preparations, pk=pk)
    if preparation.task:
        require_permission(request.user, is_organiser, preparation.task)
    else:
        require_permission(request.user, can_create_task)
    return preparation


def _build_creation_form(preparation: Preparation, *form_data: Any) -> forms.Form:
    form: forms.Form
    if preparation.previous_edition:
        form = EditionForm(*form_data)
        form.initial["title"] = preparation.previous_edition.title
    else:
        form = TestSetForm(*form_data, task=preparation.task) if preparation.task else TaskForm(*form_data)
    add_version_field(form, "report", label="The import report", value=(preparation.options, preparation.report))
    return form


def _process_creation_form(request: AuthenticatedRequest, preparation: Preparation, form: forms.Form) -> HttpResponse:
    """Create the task or test set if `form` is valid and the service accepts it. Otherwise render the upload's page."""
    if form.is_valid():
        form.cleaned_data.pop("report", None)
        with capture_form_errors(form):
            return _create_from_preparation(request, preparation, form.cleaned_data)
    preview, preview_error = _read_preview(preparation)
    options_form = SourceOptionsForm(preparation=preparation, preview=preview)
    return _render_preparation(request, preparation, form, options_form, preview_error)


def _create_from_preparation(
    request: AuthenticatedRequest, preparation: Preparation, values: dict[str, Any]
) -> HttpResponse:
    bundle = preparation_service.get_prepared_bundle(preparation)
    if task := preparation.task:
        split, warnings = add_test_set(request.user, task, bundle, name=values["name"])
        message = f"The test set “{split}” is added. Submissions are evaluated on it once it has a phase."
        url = reverse("organise_new_phase", args=[task.slug], query={"split": split.pk})
    elif preparation.previous_edition:
        task, warnings = create_edition(request.user, preparation.previous_edition, bundle, **values)
        message = "The new edition is a draft. Set its times, and check the dates on its pages."
        url = reverse("organise", args=[task.slug])
    else:
        published = request.POST.get("publish") == "yes"
        task, warnings = create_hosted_task(
            request.user, bundle, slug=values["slug"], released=values["release"], published=published
        )
        state = "The task is published." if published else "The task is a draft, which only its organisers see."
        message = f"{state} Set its times under Organise."
        url = task.get_absolute_url()
    reported_warnings = preparation.report["notices"] if preparation.report else []
    for warning in warnings:
        if preparation_service.render_for_form(warning, preparation) not in reported_warnings:
            messages.warning(request, warning)
    preparation_service.delete_preparation(preparation)
    return redirect_with_message(request, message, url)


def _read_preview(preparation: Preparation) -> tuple[Preview | None, str]:
    """Return the first rows of an uploaded table, or the error that reading it raised. Other sources have neither."""
    if preparation.source != "table":
        return None, ""
    options = {name: preparation.options.get(name) for name in ("encoding", "sheet", "dataset")}
    try:
        path = preparation_service.get_main_file(preparation)
        return read_dataset(partial(preview_table, path, rows=5, **options), path), ""
    except InputError as error:
        return None, preparation_service.render_for_form(str(error), preparation)


def _store_option_files(preparation: Preparation, values: dict[str, Any]) -> None:
    """Attach and detach the files in `values`, even if another field is invalid: a browser would not resend them."""
    for name in preparation_service.FILE_OPTIONS:
        if file := values.get(name):
            preparation_service.attach_file(preparation, name, get_upload_path(file), name=file.name)
        elif values.get(f"drop_{name}"):
            preparation_service.detach_file(preparation, name)
    preparation_service.clear_report(preparation)


def _render_new_task(request: AuthenticatedRequest, upload_form: DatasetUploadForm, form: BundleForm) -> HttpResponse:
    context = {"form": form, "upload_form": upload_form, "preparations": request.user.preparations.filter(task=None)}
    return render(request, "organiser/new_task.html", context)


def _render_preparation(
    request: AuthenticatedRequest,
    preparation: Preparation,
    form: forms.Form,
    options_form: SourceOptionsForm,
    preview_error: str,
) -> HttpResponse:
    context = {
        "preparation": preparation,
        "source": SOURCES.get(preparation.source),
        "form": form,
        "options_form": options_form,
        "preview": options_form.preview,
        "preview_error": preview_error,
    }
    return render(request, "organiser/preparation.html", context)
