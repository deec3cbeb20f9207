"""The organiser page that lists a task's editions and starts a new one."""

from django.http import HttpResponse
from django.shortcuts import redirect

from blindrun.access.permissions import can_create_task
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import Task
from blindrun.queries.editions import list_other_editions
from blindrun.services.tasks.preparation import start_preparation
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import capture_form_errors, get_form_data, get_upload_path
from blindrun.web.organiser.forms.preparation import DatasetUploadForm
from blindrun.web.pages import render_organiser_page


@accepts_upload("MAX_DATA_BYTES", uploader="organiser")
@organiser_required
def edition_list(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    """List the other editions, and upload the data of a new one."""
    form = DatasetUploadForm(*get_form_data(request), accepts_bundle=True)
    if form.is_valid():
        source, file = form.cleaned_data["source"], form.cleaned_data["file"]
        with capture_form_errors(form):
            path = get_upload_path(file)
            return redirect(start_preparation(request.user, None, source, path, name=file.name, previous_edition=task))
    return render_organiser_page(
        request,
        task,
        "organiser/editions.html",
        tab="overview",
        upload_form=form,
        can_create_task=can_create_task(request.user),
        editions=list_other_editions(request.user, task),
        preparations=request.user.preparations.filter(previous_edition=task),
    )
