"""A reverse proxy for the registry's API. Distribution has no quota, so the proxy charges every pushed byte."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO
from urllib.parse import urlsplit

import httpx
from django.conf import settings
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.views.decorators.csrf import csrf_exempt

from blindrun.http.upload_policy import accepts_upload
from blindrun.models import StorageCharge, Team
from blindrun.registry.names import parse_team_id
from blindrun.registry.signing import read_push_grants, sign_token
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.storage import (
    Kind,
    StorageLimitError,
    format_megabytes,
    get_storage_limit,
    increase_charge,
    reduce_charge,
    sum_charges,
)
from blindrun_runners.images.references import REPOSITORY_PATTERN

CHUNK_BYTES = 4 << 20
# The directories and link files that Distribution creates for an upload, a mount or a manifest.
METADATA_BYTES = 32 << 10
# A team cannot delete what it has pushed, so pushes must leave it storage for archives and runs.
MAX_STORAGE_FRACTION = 0.5
REQUEST_HEADERS = ("Accept", "Authorization", "Content-Range", "Content-Type", "If-None-Match", "Range")
HOP_BY_HOP_HEADERS = ("connection", "date", "keep-alive", "transfer-encoding")
ROUTE = re.compile(
    rf"(?:(?P<repository>{REPOSITORY_PATTERN.pattern})/"
    r"(?:blobs/uploads/(?P<upload>[\w=-]{0,100})|(?:blobs|manifests)/\w[\w.:-]{0,200}|tags/list|referrers/[\w:]+))?",
    re.ASCII,
)


@dataclass
class MeteredBody:
    """A request body that is charged chunk by chunk. It ends early at the limit, or when the client disconnects."""

    stream: IO[bytes] | HttpRequest
    team_id: int
    user_id: int
    key: str
    charged_bytes: int = 0
    error: str = ""

    def __iter__(self) -> Iterator[bytes]:
        try:
            while chunk := self.stream.read(CHUNK_BYTES):
                _charge_push(self.team_id, self.key, len(chunk), user_id=self.user_id)
                self.charged_bytes += len(chunk)
                yield chunk
        except StorageLimitError as error:
            self.error = str(error)
        except OSError:
            self.error = "The upload was interrupted. Push again."

    def drain(self) -> None:
        """Discard the rest, because Docker reads no response until it has sent the body."""
        try:
            for _ in range(settings.MAX_IMAGE_BYTES // CHUNK_BYTES):
                if not self.stream.read(CHUNK_BYTES):
                    return
        except OSError:
            return


@csrf_exempt
@accepts_upload("MAX_IMAGE_BYTES")
def forward_request(request: HttpRequest, path: str = "") -> HttpResponseBase:
    """Forward a request to the registry, which authorises it. Only here does a team's token allow a push."""
    if not settings.REGISTRY_URL:
        raise Http404
    if settings.REGISTRY_INTERNAL_URL == settings.REGISTRY_URL:  # forwarding would loop
        return _create_error_response(
            403, "DENIED", "The site's admin must set BLINDRUN_REGISTRY_INTERNAL_URL to the registry."
        )
    route = ROUTE.fullmatch(path)
    if route is None:
        return _create_error_response(404, "UNSUPPORTED", "This site's registry does not serve that path.")
    headers = {name: request.headers[name] for name in REQUEST_HEADERS if request.headers.get(name, "é").isascii()}
    url = httpx.URL(f"{settings.REGISTRY_INTERNAL_URL}/v2/{path}", params=list(request.GET.items()))
    user_id, grants = read_push_grants(headers.get("Authorization", "").partition(" ")[2])
    is_push = request.method in ("POST", "PATCH", "PUT") and "push" in grants.get(route["repository"], ())
    try:
        if not is_push:
            return _relay_response(_send_request(request.method or "GET", url, headers))
        headers["Authorization"] = f"Bearer {sign_token(f'user-{user_id}', grants)}"
        team_id = parse_team_id(route["repository"])
        key = route["upload"] or f"metadata-{user_id}"
        if not route["upload"]:
            _charge_push(team_id, key, METADATA_BYTES, user_id=user_id)
        # Django reads no body without a Content-Length, and Docker sends layers in chunked encoding.
        stream = request.META["wsgi.input"] if "Transfer-Encoding" in request.headers else request
        body = MeteredBody(stream, team_id, user_id, key)
        return _forward_push(request.method or "", route["repository"], url, headers, body)
    except StorageLimitError as error:
        return _create_error_response(403, "DENIED", str(error))
    except Team.DoesNotExist:
        return _create_error_response(403, "DENIED", "The team of this repository no longer exists.")
    except httpx.HTTPError:
        return _create_error_response(502, "UNAVAILABLE", "The site cannot reach its registry. Try again later.")


def _forward_push(
    method: str, repository: str, url: httpx.URL, headers: dict[str, str], body: MeteredBody
) -> HttpResponseBase:
    """Forward `body`, and refund the bytes that the registry has confirmed it does not keep."""
    response = _send_request(method, url, headers, body)
    if response.is_client_error:
        reduce_charge(body.team_id, Kind.REGISTRY, body.key, body.charged_bytes)
    if not body.error:
        return _relay_response(response)
    response.close()
    if method == "PATCH" and response.status_code == httpx.codes.ACCEPTED:
        upload_url = url.join(_get_relative_location(response))
        token = sign_token("site", {repository: ["delete"]})
        if _get_client().delete(upload_url, headers={"Authorization": f"Bearer {token}"}).is_success:
            StorageCharge.objects.filter(team=body.team_id, kind=Kind.REGISTRY, key=body.key).delete()
    body.drain()
    return _create_error_response(403, "DENIED", body.error)


@transaction.atomic
def _charge_push(team_id: int, key: str, size: int, *, user_id: int) -> None:
    team = lock_team(team_id)
    limit = int(MAX_STORAGE_FRACTION * get_storage_limit(team))
    if sum_charges(team.storage_charges.filter(kind=Kind.REGISTRY)) + size > limit:
        raise StorageLimitError(
            f"This push would take your team past its {format_megabytes(limit)} of storage in the registry. Submit the "
            "image as an archive, or ask the organisers to raise the limit."
        )
    increase_charge(team_id, Kind.REGISTRY, key, size, user_id=user_id)


@functools.cache
def _get_client() -> httpx.Client:
    # The registry hashes a layer of several GB before it responds. A proxy from the environment would see the tokens.
    return httpx.Client(
        timeout=httpx.Timeout(600, connect=10), trust_env=False, headers={"Accept-Encoding": "identity"}
    )


def _send_request(
    method: str, url: httpx.URL, headers: dict[str, str], body: MeteredBody | None = None
) -> httpx.Response:
    return _get_client().send(_get_client().build_request(method, url, headers=headers, content=body), stream=True)


def _get_relative_location(response: httpx.Response) -> str:
    return urlsplit(response.headers["Location"])._replace(scheme="", netloc="").geturl()


def _relay_response(response: httpx.Response) -> StreamingHttpResponse:
    headers = {name: value for name, value in response.headers.items() if name not in HOP_BY_HOP_HEADERS}
    if "location" in headers:
        headers["location"] = _get_relative_location(response)
    relayed = StreamingHttpResponse(response.iter_raw(), status=response.status_code, headers=headers)
    relayed._resource_closers.append(response.close)  # type: ignore[attr-defined]
    return relayed


def _create_error_response(status: int, code: str, message: str) -> JsonResponse:
    return JsonResponse({"errors": [{"code": code, "message": message}]}, status=status)
