"""API operations on a team's code archives, and on the runtimes that code runs in."""

from django.http import FileResponse, Http404, HttpRequest
from ninja import Router

from blindrun.access.permissions import can_submit_for_team, is_organiser, require_permission, require_registration
from blindrun.api.access import SIGNED_IN, require_user_team
from blindrun.api.bodies import FILE_REQUEST_OPENAPI, FILE_RESPONSE_OPENAPI, require_body_size, save_body_to_file
from blindrun.core.schemas.base import Text
from blindrun.core.schemas.code import CodeArchiveOut, CodeListingOut, RuntimeImageOut, RuntimeOut
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import Runtime, Task
from blindrun.services.code import runtimes, uploads
from blindrun.services.tasks.downloads import Download
from blindrun.storage import blobs

router = Router(auth=SIGNED_IN, tags=["code"])
CODE_PATH = "tasks/{slug:slug}/code"
TASK_RUNTIME_PATH = "tasks/{slug:slug}/runtimes/{slug:name}"
RUNTIME_PATH = "runtimes/{slug:name}"


@router.get(CODE_PATH, response=list[CodeListingOut], url_name="code")
def list_code(request: AuthenticatedRequest, slug: str) -> list[CodeListingOut]:
    """List the files of your team's three latest code archives, so that the next upload can be a delta to one."""
    listings = uploads.list_recent_files(require_user_team(request, slug))
    return [CodeListingOut(sha256=digest, files=files) for digest, files in listings.items()]


@router.post(CODE_PATH, url_name="code", openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_CODE_BYTES", uploader="team")
def upload_code(request: AuthenticatedRequest, slug: str, base: Text = "") -> CodeArchiveOut:
    """Store the zip of code in the request body. Then submit the returned `sha256` as `code`.

    With `base`, the zip has only the files that differ from that archive, and .blindrun-removed.json may list the
    deleted ones.
    """
    team = require_user_team(request, slug)
    require_permission(request.user, can_submit_for_team, team)
    uploads.check_code_size(require_body_size(request))
    with save_body_to_file(request) as path:
        archive = uploads.store_code(request.user, team, path, base=base)
    return CodeArchiveOut(
        sha256=archive.digest, size=archive.size, git_commit=archive.git_commit, main_script=archive.main_script
    )


@router.get("tasks/{slug:slug}/runtimes", response=list[RuntimeOut])
def list_runtimes(request: AuthenticatedRequest, slug: str) -> list[RuntimeOut]:
    """List the runtimes that the task offers, with their packages. The first is the default."""
    return [_serialise_runtime(runtime) for runtime in runtimes.list_runtimes(get_task_or_404(request, slug)).values()]


@router.put(TASK_RUNTIME_PATH, url_name="task_runtime", openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_IMAGE_BYTES")
def add_runtime(request: AuthenticatedRequest, slug: str, name: str, description: Text = "") -> RuntimeOut:
    """Offer the `docker save` archive in the request body as a runtime of a task that you organise."""
    task = get_task_or_404(request, slug, is_organiser)
    with save_body_to_file(request) as path:
        return _serialise_runtime(runtimes.add_runtime(request.user, task, name, path, description=description))


@router.delete(TASK_RUNTIME_PATH, url_name="task_runtime")
def remove_runtime(request: AuthenticatedRequest, slug: str, name: str) -> None:
    """Stop offering one of the task's own runtimes."""
    runtimes.remove_runtime(request.user, get_task_or_404(request, slug, is_organiser), name)


@router.get(RUNTIME_PATH)
def show_runtime_image(request: AuthenticatedRequest, name: str, task: Text = "") -> RuntimeImageOut:
    """Return the image of a runtime of the site or, with the slug `task`, of that task."""
    return _serialise_image(runtimes.get_runtime(_find_task(request, task), name))


@router.post(RUNTIME_PATH)
def request_runtime_image(request: AuthenticatedRequest, name: str, task: Text = "") -> RuntimeImageOut:
    """Ask the site to prepare a runtime, if it has not, and return its image so far."""
    return _serialise_image(runtimes.request_runtime(_find_task(request, task), name))


@router.get(f"{RUNTIME_PATH}/parts/{{slug:digest}}", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_runtime_part(request: AuthenticatedRequest, name: str, digest: str, task: Text = "") -> FileResponse:
    """Download the configuration or a layer of a runtime."""
    if digest not in runtimes.get_runtime(_find_task(request, task), name).parts:
        raise Http404
    return send_attachment(Download(blobs.open_blob(digest), digest))


def _find_task(request: HttpRequest, slug: str) -> Task | None:
    """Return the task `slug`, if it is given. Its runtimes are downloadable under the same conditions as its data."""
    if not slug:
        return None
    task = get_task_or_404(request, slug)
    require_registration(request.user, task)
    return task


def _serialise_runtime(runtime: Runtime) -> RuntimeOut:
    return RuntimeOut(
        name=runtime.name,
        description=runtime.description,
        ready=bool(runtime.parts),
        python_version=runtime.environment.get("python_version", ""),
        packages={name: package["version"] for name, package in runtime.environment.get("packages", {}).items()},
    )


def _serialise_image(runtime: Runtime) -> RuntimeImageOut:
    failure = "" if runtime.parts else runtime.failure
    return RuntimeImageOut(parts=runtime.parts, environment=runtime.environment or None, failure=failure)
