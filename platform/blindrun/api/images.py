"""API operations on a team's image archives, including resumable uploads."""

from django.http import Http404
from ninja import Router

from blindrun.api.access import SIGNED_IN, require_user_team
from blindrun.api.bodies import FILE_REQUEST_OPENAPI, require_body_size
from blindrun.api.pagination import Offset, select_page
from blindrun.core.schemas.base import Text
from blindrun.core.schemas.images import ImageOut, UploadStatusOut
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import find_user_team
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import Image
from blindrun.services.images.uploads import count_received_bytes, receive_bytes

router = Router(auth=SIGNED_IN, tags=["images"])
IMAGE_PATH = "tasks/{slug:slug}/images/{slug:sha256}"


@router.get("tasks/{slug:slug}/images", response=list[ImageOut])
def list_images(request: AuthenticatedRequest, slug: str, image_id: Text = "", offset: Offset = 0) -> list[ImageOut]:
    """List your team's complete archives: at most 1,000, newest first. One image can have several archives."""
    images = require_user_team(request, slug).images.exclude(architecture="").order_by("-id")
    return [
        ImageOut(
            sha256=image.archive,
            size=image.size,
            image_id=image.image_id,
            has_default_command=image.has_default_command,
            created_at=image.created_at,
        )
        for image in select_page(images.filter(image_id=image_id) if image_id else images, offset)
    ]


@router.get(IMAGE_PATH, url_name="image_bytes")
def show_upload_status(request: AuthenticatedRequest, slug: str, sha256: str) -> UploadStatusOut:
    """Return how many bytes of your team's archive the site has received."""
    return _serialise_upload(_get_image_or_404(request, slug, sha256))


@router.put(IMAGE_PATH, url_name="image_bytes", openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_IMAGE_BYTES")
def upload_bytes(request: AuthenticatedRequest, slug: str, sha256: str, offset: int) -> UploadStatusOut:
    """Upload bytes of a submitted archive from `offset` on. They are stored only if `offset` equals `received`."""
    image = _get_image_or_404(request, slug, sha256)
    require_body_size(request)
    return _serialise_upload(receive_bytes(request.user, image, offset, request))


def _get_image_or_404(request: AuthenticatedRequest, slug: str, sha256: str) -> Image:
    team = find_user_team(request, slug)
    if team and (image := team.images.filter(archive=sha256).first()):
        return image
    raise Http404


def _serialise_upload(image: Image) -> UploadStatusOut:
    return UploadStatusOut(ready=image.is_ready, received=count_received_bytes(image), size=image.size)
