"""API operations on the models that a team uploads."""

from django.http import FileResponse, Http404
from ninja import Router

from blindrun.api.access import SIGNED_IN, require_user_team
from blindrun.api.bodies import FILE_REQUEST_OPENAPI, FILE_RESPONSE_OPENAPI, require_body_size
from blindrun.core.schemas.images import UploadStatusOut
from blindrun.core.schemas.team_models import TeamModelIn, TeamModelOut
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_user_team_or_404
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import TeamModel
from blindrun.services.tasks.downloads import Download
from blindrun.services.team_models import management, uploads
from blindrun.storage import blobs

router = Router(auth=SIGNED_IN, tags=["models"])
MODELS_PATH = "tasks/{slug:slug}/team/models"
UPLOAD_PATH = "tasks/{slug:slug}/team/model-uploads/{slug:sha256}"


@router.get(MODELS_PATH, response=list[TeamModelOut])
def list_models(request: AuthenticatedRequest, slug: str) -> list[TeamModelOut]:
    """List your team's models and unfinished uploads, by name."""
    return list(map(_serialise_model, require_user_team(request, slug).uploaded_models.order_by("short_name")))


@router.post(MODELS_PATH)
def register_model(request: AuthenticatedRequest, slug: str, body: TeamModelIn) -> TeamModelOut:
    """Register a model's archive, whose bytes you then upload. Repeating the request changes nothing."""
    team = require_user_team(request, slug)
    return _serialise_model(uploads.register_model(request.user, team, body.name, digest=body.sha256, size=body.size))


@router.delete(f"{MODELS_PATH}/{{model}}", response={204: None})
def delete_model(request: AuthenticatedRequest, slug: str, model: str) -> None:
    """Delete a model that no stored submission mounts, or an unfinished upload. `model` has no `team/`."""
    management.delete_model(request.user, get_user_team_or_404(request, slug), model)


@router.get(f"{MODELS_PATH}/{{model}}/archive", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_model(request: AuthenticatedRequest, slug: str, model: str) -> FileResponse:
    """Download a model as a tar file, whose SHA-256 is its `revision`."""
    record = management.get_model(get_user_team_or_404(request, slug), model)
    if record.status != TeamModel.Status.READY:
        raise Http404
    return send_attachment(Download(blobs.open_blob(record.revision), f"{record.short_name}.tar"))


@router.get(UPLOAD_PATH, url_name="model_bytes")
def show_model_upload(request: AuthenticatedRequest, slug: str, sha256: str) -> UploadStatusOut:
    """Return how many bytes of a registered archive the site has received."""
    return _serialise_upload(_get_upload_or_404(request, slug, sha256))


@router.put(UPLOAD_PATH, url_name="model_bytes", openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_MODEL_BYTES")
def upload_model_bytes(request: AuthenticatedRequest, slug: str, sha256: str, offset: int) -> UploadStatusOut:
    """Upload bytes of a registered archive from `offset` on. They are stored only if `offset` equals `received`."""
    model = _get_upload_or_404(request, slug, sha256)
    require_body_size(request)
    return _serialise_upload(uploads.receive_bytes(request.user, model, offset, request))


def _get_upload_or_404(request: AuthenticatedRequest, slug: str, sha256: str) -> TeamModel:
    if model := uploads.find_upload(get_user_team_or_404(request, slug), sha256):
        return model
    raise Http404


def _serialise_upload(model: TeamModel) -> UploadStatusOut:
    is_ready = model.status == TeamModel.Status.READY
    return UploadStatusOut(ready=is_ready, received=uploads.count_received_bytes(model), size=model.size)


def _serialise_model(model: TeamModel) -> TeamModelOut:
    fields = {name: getattr(model, name) for name in TeamModelOut.model_fields if name != "sha256"}
    return TeamModelOut(sha256=model.upload_digest, **fields)
