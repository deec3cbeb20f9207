"""A read-only client for one repository of a registry, which contacts only the origins on the allowlist."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO
from urllib.request import parse_http_list

import httpx
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from blindrun.core.errors import RegistryUnavailableError, RuleViolationError
from blindrun.registry.allowlist import ImageSource, get_origin
from blindrun.registry.signing import sign_token
from blindrun_runners.images.contents import MAX_DOCUMENT_BYTES
from blindrun_runners.images.references import MANIFEST_TYPES

MAX_REDIRECTS = 5
PUSH_AGAIN_HINT = "Build the image with `docker build` and push it again"


class _TokenResponse(BaseModel):
    token: str = Field(validation_alias=AliasChoices("token", "access_token"), pattern="^[!-~]+$")


def parse_bearer_challenge(challenges: str) -> dict[str, str]:
    """Return the realm, service and scope of the Bearer challenge in the WWW-Authenticate value `challenges`.

    A registry may list several schemes in any order, write names in any case, and leave values unquoted.
    """
    fields, is_bearer = {}, False
    for item in parse_http_list(challenges):
        if match := re.fullmatch(r"(?:(\w+) +)?(\w+) *= *(.*)", item):
            scheme, name, value = match.groups()
            is_bearer = scheme.lower() == "bearer" if scheme else is_bearer
            if is_bearer and name.lower() in ("realm", "service", "scope"):
                fields[name.lower()] = value.strip('"')
    return fields


class RegistryClient:
    def __init__(self, source: ImageSource) -> None:
        self.source, self.reference = source, source.reference
        self._anonymous_token = ""
        # A proxy from the environment would see the site's own tokens.
        self._http = httpx.Client(timeout=httpx.Timeout(60, connect=10), trust_env=not source.is_internal)
        self._http.headers.update({"Accept": f"{MANIFEST_TYPES}, */*", "Accept-Encoding": "identity"})

    def close(self) -> None:
        self._http.close()

    def fetch_manifest(self, version: str) -> bytes:
        """Return the manifest with the tag or digest `version`."""
        hint = "Push it first, or check its tag." if self.source.is_internal else "Check its name. It must be public."
        with self._open_path("GET", f"manifests/{version}", f"There is no image {self.reference}. {hint}") as response:
            return self._read_document(response, version if version.startswith("sha256:") else "")

    def fetch_config(self, digest: str) -> bytes:
        with self._open_blob("GET", digest) as response:
            return self._read_document(response, digest)

    def require_blob(self, digest: str) -> None:
        """Raise RuleViolationError unless the repository has the blob `digest`."""
        with self._open_blob("HEAD", digest) as response:
            response.read()

    def download_blob(self, digest: str, size: int, target: Path) -> None:
        with self._open_blob("GET", digest) as response, target.open("wb") as file:
            self._copy_body(response, file, size, digest)

    @contextmanager
    def _open_blob(self, method: str, digest: str) -> Iterator[httpx.Response]:
        not_found_message = f"A part of the image ({digest[:19]}) is not in {self.reference.name}. {PUSH_AGAIN_HINT}."
        with self._open_path(method, f"blobs/{digest}", not_found_message) as response:
            yield response

    def _read_document(self, response: httpx.Response, digest: str = "") -> bytes:
        content = io.BytesIO()
        self._copy_body(response, content, MAX_DOCUMENT_BYTES, digest)
        return content.getvalue()

    def _copy_body(self, response: httpx.Response, file: IO[bytes], max_bytes: int, digest: str) -> None:
        """Copy the body of `response` to `file`, and verify `max_bytes` and, unless it is empty, `digest`."""
        hasher = hashlib.sha256()
        for chunk in response.iter_raw():
            if response.num_bytes_downloaded > max_bytes:
                raise RuleViolationError(
                    f"A part of the image has more than the {max_bytes:,} bytes expected. {PUSH_AGAIN_HINT}."
                )
            hasher.update(chunk)
            file.write(chunk)
        if digest and digest != f"sha256:{hasher.hexdigest()}":
            raise RuleViolationError(
                f"A part of the image ({digest[:19]}) does not match its digest. {PUSH_AGAIN_HINT}."
            )

    @contextmanager
    def _open_path(self, method: str, path: str, not_found_message: str) -> Iterator[httpx.Response]:
        url, is_internal = f"{self.source.origin}/v2/{self.reference.repository}/{path}", self.source.is_internal
        try:
            response = self._send_request(method, httpx.URL(url))
            if response.status_code == httpx.codes.UNAUTHORIZED and not is_internal:
                response.close()
                self._anonymous_token = self._request_token(response.headers.get("WWW-Authenticate", ""))
                response = self._send_request(method, httpx.URL(url))
            with closing(response):
                if response.status_code in ((404,) if is_internal else (401, 403, 404)):
                    raise RuleViolationError(not_found_message)
                if not response.is_success:
                    raise self._create_error(f"returned HTTP status {response.status_code}")
                yield response
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise self._create_error("cannot be reached from the site") from error

    def _send_request(self, method: str, url: httpx.URL) -> httpx.Response:
        """Send a request, and follow its redirects within the allowlist. Only the registry's origin gets the token."""
        for _ in range(MAX_REDIRECTS):
            origin = get_origin(url)
            if origin not in (self.source.origin, *self.source.extra_origins):
                raise self._create_error(f"redirected to {origin[:200]}, which is not on the site's allowlist")
            token = self._get_token() if origin == self.source.origin else ""
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            response = self._http.send(self._http.build_request(method, url, headers=headers), stream=True)
            if response.next_request is None:
                return response
            response.close()
            url = response.next_request.url
        raise self._create_error(f"redirected {MAX_REDIRECTS} times or more")

    def _get_token(self) -> str:
        if self.source.is_internal:
            return sign_token("site", {self.reference.repository: ["pull"]})
        return self._anonymous_token

    def _request_token(self, challenge: str) -> str:
        """Return an anonymous token for `challenge`, or "" if the registry issues none."""
        self._anonymous_token, fields = "", parse_bearer_challenge(challenge)
        if not (realm := fields.pop("realm", "")):
            return ""
        parameters = {"scope": f"repository:{self.reference.repository}:pull", **fields}
        with closing(self._send_request("GET", httpx.URL(realm).copy_merge_params(parameters))) as response:
            if response.status_code == httpx.codes.TOO_MANY_REQUESTS or response.is_server_error:
                raise self._create_error(f"returned HTTP status {response.status_code}")
            try:
                return _TokenResponse.model_validate_json(self._read_document(response)).token
            except ValidationError:
                return ""

    def _create_error(self, problem: str) -> RegistryUnavailableError:
        hint = "Try again later, or submit the image as an archive."
        return RegistryUnavailableError(f"The registry {self.reference.host} {problem}. {hint}")
