"""The organiser pages for a task's splits."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from blindrun.access.permissions import has_downloads_started
from blindrun.core.errors import RuleViolationError
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import get_confirmation
from blindrun.http.lookups import get_split_or_404
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import Split, Task
from blindrun.services.tasks import disclosure, splits
from blindrun.services.tasks.leak_checks import precheck_leaks
from blindrun.services.tasks.preparation import render_for_form, sanitise_file_name
from blindrun.storage import blobs
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data, get_upload_path
from blindrun.web.organiser.forms.preparation import DatasetUploadForm
from blindrun.web.organiser.forms.splits import DownloadsForm, TruthForm
from blindrun.web.organiser.preparation import store_upload
from blindrun.web.pages import redirect_with_message, render_organiser_page
from blindrun_tasks.errors import InputError


@accepts_upload("MAX_DATA_BYTES", uploader="organiser")
@organiser_required
def split_list(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    """List the splits, and upload the files of a new test set."""
    form = DatasetUploadForm(*get_form_data(request), accepts_bundle=True)
    if form.is_valid():
        with capture_form_errors(form):
            return redirect(store_upload(request.user, task, **form.cleaned_data))
    return render_organiser_page(
        request,
        task,
        "organiser/splits.html",
        tab="data",
        splits=[(split, has_downloads_started(split)) for split in task.splits.prefetch_related("phases")],
        upload_form=form,
        preparations=request.user.preparations.filter(task=task),
    )


@organiser_required
def split_detail(request: AuthenticatedRequest, task: Task, name: str) -> HttpResponse:
    return _render_split(request, task, get_split_or_404(task, name))


@organiser_required
@atomic_post
def edit_downloads(request: AuthenticatedRequest, task: Task, name: str) -> HttpResponse:
    split = get_split_or_404(task, name)
    if request.method == "POST" and "accept_overlap" not in request.POST:
        fields = {f"{part}_downloadable": part in request.POST for part in ("inputs", "truth")}
        precheck_leaks(task, split_fields={name: fields})
    lock_form_records(request, task, split)
    form = DownloadsForm(*get_form_data(request), split=split)
    if form.is_valid():
        with capture_form_errors(form):
            splits.share_split(request.user, split, confirmation=get_confirmation(request), **form.cleaned_data)
            return redirect_with_message(request, "The downloads are saved.", "organise_split", task.slug, name)
    return _render_split(request, task, split, downloads_form=form)


@accepts_upload("MAX_DATA_BYTES", uploader="organiser")
@organiser_required
def replace_truth(request: AuthenticatedRequest, task: Task, name: str) -> HttpResponse:
    """Show the changes in an uploaded truth, and apply them when that page posts its `correction`."""
    split, form = get_split_or_404(task, name), TruthForm(*get_form_data(request))
    if token := request.POST.get("correction"):
        with flash_errors(request):
            messages.success(request, splits.apply_truth_preview(request.user, split, token))
        return redirect("organise_split", task.slug, name)
    if form.is_valid():
        with capture_form_errors(form), blobs.create_scratch_directory() as directory:
            path = directory / sanitise_file_name(form.cleaned_data["file"].name)
            path.hardlink_to(get_upload_path(form.cleaned_data["file"]))
            try:
                preview = splits.preview_truth(request.user, split, path, encoding=form.cleaned_data["encoding"])
            except InputError as error:
                raise RuleViolationError(render_for_form(str(error))) from None
            return render_organiser_page(
                request, task, "organiser/truth_preview.html", tab="data", split=split, preview=preview
            )
    return _render_split(request, task, split, truth_form=form)


@require_POST
@organiser_required
def retire_split(request: AuthenticatedRequest, task: Task, name: str) -> HttpResponse:
    with flash_errors(request, success="The split is retired."):
        disclosure.retire_split(request.user, get_split_or_404(task, name), confirmation=get_confirmation(request))
    return redirect("organise_split", task.slug, name)


def _render_split(request: AuthenticatedRequest, task: Task, split: Split, **bound_forms: forms.Form) -> HttpResponse:
    """Render the page of `split`. `bound_forms` replace the unbound forms of the same name."""
    context = {
        "split": split,
        "downloads_form": DownloadsForm(split=split),
        "truth_form": TruthForm(),
    }
    return render_organiser_page(request, task, "organiser/split.html", tab="data", **context | bound_forms)
