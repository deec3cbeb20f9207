"""A team's models page. With JavaScript, its form receives an archive's digest, and the API receives the bytes."""

from django import forms
from django.conf import settings
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from blindrun.core.errors import RuleViolationError
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.http.lookups import get_user_team_or_404
from blindrun.http.upload_policy import accepts_upload
from blindrun.services.team_models import management, uploads
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import build_form_error_json, capture_form_errors, flash_errors, get_form_data, get_upload_path
from blindrun.web.pages import render_task_page


class ModelUploadForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Such as my-model. Your code then loads team/my-model.")
    archive = forms.FileField(
        label="Model archive",
        required=False,
        help_text="The model's directory as zip, tar or tar.gz. To resume an upload, give the same name and file.",
    )
    sha256 = forms.CharField(widget=forms.HiddenInput, required=False)
    size = forms.IntegerField(widget=forms.HiddenInput, required=False)


@accepts_upload("MAX_MODEL_BYTES", uploader="team")
@authentication_required
def model_list(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    team, form = get_user_team_or_404(request, slug), ModelUploadForm(*get_form_data(request))
    expects_json = request.headers.get("Accept") == "application/json"
    if form.is_valid():
        with capture_form_errors(form):
            name, archive, digest, size = (form.cleaned_data[key] for key in ("name", "archive", "sha256", "size"))
            if archive:
                uploads.add_model(request.user, team, name, get_upload_path(archive))
            elif digest:
                uploads.register_model(request.user, team, name, digest=digest, size=size or 0)
            else:
                raise RuleViolationError("Choose the model's archive.")
            return JsonResponse({"url": request.path}) if expects_json else redirect("team_models", slug)
    if expects_json:
        return build_form_error_json(form)
    return render_task_page(
        request,
        team.task,
        "participant/team_models.html",
        team=team,
        form=form,
        models=team.uploaded_models.order_by("short_name"),
        max_bytes=settings.MAX_MODEL_BYTES,
    )


@require_POST
@authentication_required
def delete_model(request: AuthenticatedRequest, slug: str, model: str) -> HttpResponse:
    team = get_user_team_or_404(request, slug)
    confirm_action(request, "Delete this model", f"“{model}” cannot be restored.")
    with flash_errors(request, success="The model is deleted. Its storage is free in about a minute."):
        management.delete_model(request.user, team, model)
    return redirect("team_models", slug)
