"""The submit page. With JavaScript, this form receives an archive's digest, and the API receives its bytes."""

from django.conf import settings
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect

from blindrun.export.client_wheel import get_wheel_url
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.idempotency import allow_repetition
from blindrun.http.lookups import get_task_or_404, select_phase
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import Submission
from blindrun.registry.names import get_team_repository
from blindrun.services.submissions.preview import AdmissionPreview, preview_admission
from blindrun.services.teams.admission import get_submission_window
from blindrun.services.teams.membership import get_team
from blindrun.services.teams.quota import get_quota_balances
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import build_form_error_json, capture_form_errors, get_form_data
from blindrun.web.pages import render_task_page
from blindrun.web.participant.submission_forms import ImageForm, PredictionsForm

TEMPLATE = "participant/submit.html"


@accepts_upload("MAX_IMAGE_BYTES", uploader="team")
@authentication_required
def new_submission(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    task = get_task_or_404(request, slug)
    team = get_team(request.user, task)
    if team is None:
        return redirect("team", slug)
    phases = list(task.phases.all())
    phase = select_phase(phases, request.POST.get("phase") or request.GET.get("phase"))
    if phase is None:
        return render_task_page(request, task, TEMPLATE, rejection_reason="This task has no test set yet.")

    form_data, unbound = get_form_data(request), (None, None)
    is_predictions = request.POST.get("kind") == Submission.Kind.PREDICTIONS
    image_form = ImageForm(team, phase, *(unbound if is_predictions else form_data))
    predictions_form = PredictionsForm(phase, *(form_data if is_predictions else unbound))
    form = predictions_form if is_predictions else image_form
    expects_json = request.headers.get("Accept") == "application/json"
    if form.is_valid():
        with capture_form_errors(form):
            submission = form.create_submission(request, team, phase)
            return JsonResponse({"url": submission.get_absolute_url()}) if expects_json else redirect(submission)
    allow_repetition(request)  # a rejected submission can have stored its code or image
    if expects_json:
        return build_form_error_json(form)

    preview = AdmissionPreview() if form.is_bound else preview_admission(request.user, team, phase)
    return render_task_page(
        request,
        task,
        TEMPLATE,
        team=team,
        phase=phase,
        phases=phases,
        window=get_submission_window(team, phase),
        balances=get_quota_balances(team, phase),
        rejection_reason=preview.rejection_reason,
        is_resubmission=preview.is_resubmission,
        image_form=image_form if phase.accepts_kind(Submission.Kind.IMAGE) else None,
        predictions_form=predictions_form
        if phase.accepts_kind(Submission.Kind.PREDICTIONS) and not preview.is_resubmission
        else None,
        repository=get_team_repository(team),
        wheel_url=get_wheel_url(),
        architecture=settings.WORKER_ARCHITECTURE,
        max_image_bytes=settings.MAX_IMAGE_BYTES,
    )
