"""The organiser page that releases and withdraws versions of the training data."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import Task
from blindrun.models.training_data import MAX_NOTE_CHARACTERS
from blindrun.services.tasks import data_versions
from blindrun.services.tasks.data_release import release_training_data
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import MultilineField, capture_form_errors, flash_errors, get_form_data, get_upload_path
from blindrun.web.pages import paginate, redirect_with_message, render_organiser_page


class DataReleaseForm(forms.Form):
    file = forms.FileField()
    note = MultilineField(
        rows=3, max_length=MAX_NOTE_CHARACTERS, required=False, help_text="Teams get it with the list of changes."
    )
    dry_run = forms.BooleanField(label="Only check the file and list the changes", required=False)


@accepts_upload("MAX_DATA_BYTES", uploader="organiser")
@organiser_required
def version_list(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    """List the versions, and check or release the next one."""
    form, preview = DataReleaseForm(*get_form_data(request)), None
    if form.is_valid():
        with capture_form_errors(form):
            upload, note, dry_run = (form.cleaned_data[name] for name in ("file", "note", "dry_run"))
            path = get_upload_path(upload)
            release = release_training_data(request.user, task, path, name=upload.name, note=note, dry_run=dry_run)
            if release.released:
                message = " ".join([*release.changes, *release.notices])
                return redirect_with_message(request, message, "organise_training_data", task.slug)
            form, preview = DataReleaseForm(initial={"note": note}), release
    page = paginate(request, task.data_versions.all())
    return render_organiser_page(
        request, task, "organiser/data_versions.html", tab="training", form=form, preview=preview, page=page
    )


@require_POST
@organiser_required
def withdraw_version(request: AuthenticatedRequest, task: Task, number: int) -> HttpResponse:
    with flash_errors(request, success=f"Version {number} is withdrawn."):
        data_versions.withdraw_version(request.user, task, number, reason=request.POST.get("reason", ""))
    return redirect("organise_training_data", task.slug)
