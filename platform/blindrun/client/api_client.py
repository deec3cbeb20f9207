"""The HTTP client of a site's API, with retries after rate limiting and connection errors."""

import re
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from blindrun.client.credentials import Credentials, load_credentials
from blindrun.client.terminal import print_status, show_progress, strip_control_characters
from blindrun.core.errors import ErrorCode
from blindrun.core.schemas.base import RequestSchema, ResponseSchema
from blindrun.core.schemas.errors import ErrorOut
from blindrun_runners.transport.http import get_retry_after_s, is_loopback
from blindrun_tasks.errors import InputError

RETRY_TIMEOUT_S = 600
DEFAULT_RETRY_DELAY_S = 5
CHUNK_BYTES = 1 << 20
# By the first segment of an API path.
LIST_COMMANDS = {"tasks": "task list", "submissions": "runs TASK", "tokens": "tokens"}


class SiteError(InputError):
    """A request failed. `status` is the HTTP status and `code` the API's error code, if the response had them."""

    def __init__(self, message: str, status: int = 0, code: str = "") -> None:
        super().__init__(strip_control_characters(message))
        self.status, self.code = status, code


class SiteConnectionError(SiteError):
    """The site is unreachable or temporarily unavailable, so a retry of the request may succeed."""


def get_task_path(slug: str) -> str:
    """Return the API path of the task `slug`."""
    if not re.fullmatch(r"[-\w]+", slug, re.ASCII):
        raise InputError(f"{slug!r} is not a task's short name. `blindrun task list` shows them.")
    return f"tasks/{slug}"


class ApiClient:
    """A connection to the site in `credentials`, by default the stored or configured ones.

    Each `path` is relative to /api/, `schema` is the type of the response, and `params` are query parameters.
    """

    def __init__(self, credentials: Credentials | None = None) -> None:
        self.url, self.token = credentials or load_credentials()
        self._http = httpx.Client(
            base_url=f"{self.url}/api/",
            headers={"Authorization": f"Bearer {self.token}"} if self.token else {},
            # The site verifies every layer before it responds to the last part of an archive.
            timeout=httpx.Timeout(60, connect=10, read=900),
            follow_redirects=False,
            trust_env=not is_loopback(self.url),
        )
        # httpx's connection pool is in a reference cycle, so its sockets would stay open until a garbage collection.
        weakref.finalize(self, self._http.close)

    def get[T: ResponseSchema](self, path: str, schema: type[T], **params: Any) -> T:
        return self.send_request("GET", path, schema, **params)

    def get_list[T: ResponseSchema](self, path: str, schema: type[T], **params: Any) -> list[T]:
        """Return the elements of the JSON array at `path`."""
        return self._fetch("GET", path, lambda elements: list(map(schema.parse_json, elements)), params)

    def get_all[T: ResponseSchema](self, path: str, schema: type[T], **params: Any) -> list[T]:
        """Return every element of the list at `path`, which the site serves in pages by `offset`."""
        elements: list[T] = []
        while (page := self.get_list(path, schema, offset=len(elements), **params)) and page[0] not in elements[:1]:
            elements += page
        return elements

    def send_request[T: ResponseSchema](
        self, method: str, path: str, schema: type[T], body: RequestSchema | None = None, **params: Any
    ) -> T:
        """Send the fields that were set in `body` as JSON, and return the response."""
        content = body.model_dump(exclude_unset=True) if body else None
        return self._fetch(method, path, schema.parse_json, params, json=content)

    def send_action(self, method: str, path: str, body: RequestSchema | None = None) -> None:
        """Send a request to an operation that returns no body."""
        self._fetch(method, path, lambda _: None, {}, json=body.model_dump(exclude_unset=True) if body else None)

    def upload_range[T: ResponseSchema](
        self,
        method: str,
        path: str,
        schema: type[T],
        file: Path,
        byte_range: range,
        on_progress: Callable[[int], None],
        **params: Any,
    ) -> T:
        """Send `byte_range` of `file` as the body. `on_progress` receives the file offset after each chunk."""

        def read_chunks() -> Iterator[bytes]:
            with file.open("rb") as stream:
                stream.seek(byte_range.start)
                while chunk_size := min(CHUNK_BYTES, byte_range.stop - stream.tell()):
                    if not (chunk := stream.read(chunk_size)):
                        raise InputError(f"{file} changed during the upload. Run the command again.")
                    yield chunk
                    on_progress(stream.tell())

        headers = {"Content-Length": str(len(byte_range)), "Content-Type": "application/octet-stream"}
        return self._fetch(method, path, schema.parse_json, params, read_body=read_chunks, headers=headers)

    def upload_file[T: ResponseSchema](self, method: str, path: str, schema: type[T], file: Path, **params: Any) -> T:
        """Send all of `file` as the body, with a progress bar."""
        size = file.stat().st_size
        with show_progress(f"Uploading {file.name}", size) as update_progress:
            return self.upload_range(method, path, schema, file, range(size), update_progress, **params)

    def download_file(self, path: str, destination: Path, *, label: str = "", **params: Any) -> None:
        """Download `path` to `destination`. The progress bar shows `label`, or else the file's name."""
        with self._open_response("GET", path, params=params or None) as response, destination.open("wb") as file:
            size = int(response.headers.get("Content-Length", 0))
            with show_progress(f"Downloading {label or destination.name}", size or None) as update_progress:
                for chunk in response.iter_bytes(CHUNK_BYTES):
                    file.write(chunk)
                    update_progress(file.tell())

    def _fetch[T](self, method: str, path: str, parse: Callable[[Any], T], params: dict[str, Any], **options: Any) -> T:
        """Return `parse` of the decoded response. The `params` that are None are omitted."""
        params = {name: value for name, value in params.items() if value is not None}
        with self._open_response(method, path, params=params, **options) as response:
            try:
                return parse(None if response.status_code == httpx.codes.NO_CONTENT else _read_json(response))
            except ValueError, TypeError:
                raise SiteError(f"{self.url} does not respond as a Blindrun site does. Check the URL.") from None

    @contextmanager
    def _open_response(
        self, method: str, path: str, *, read_body: Callable[[], Iterator[bytes]] | None = None, **options: Any
    ) -> Iterator[httpx.Response]:
        """Yield a successful response. Retry after status 429, which is safe because the site has changed nothing."""
        remaining_s = RETRY_TIMEOUT_S
        try:
            while True:
                with self._http.stream(method, path, content=read_body() if read_body else None, **options) as response:
                    if response.is_success:
                        yield response
                        return
                    delay_s = get_retry_after_s(response) or DEFAULT_RETRY_DELAY_S
                    if response.status_code != httpx.codes.TOO_MANY_REQUESTS or delay_s > remaining_s:
                        raise self._create_error(response)
                print_status(f"The site has had too many requests. Trying again in {delay_s} s…")
                time.sleep(delay_s)
                remaining_s -= delay_s
        except httpx.RequestError as error:
            message = f"{self.url} cannot be reached ({error}). Check the URL and your network."
            raise SiteConnectionError(message) from None
        except UnicodeEncodeError, httpx.InvalidURL:
            raise InputError(
                "An argument cannot be sent in a URL: expected UTF-8 text of at most 65,536 characters."
            ) from None

    def _create_error(self, response: httpx.Response) -> SiteError:
        status = response.status_code
        if response.is_redirect:
            location = response.headers.get("Location", "another URL")
            return SiteError(f"{self.url} redirects to {location}. If you trust that site, log in with its URL.")
        if status == httpx.codes.UNAUTHORIZED:
            hint = f"Create one at {self.url}/account/tokens/ and run `blindrun login {self.url}`."
            return SiteError(f"The site needs a valid token. {hint}")
        try:
            body = ErrorOut.model_validate(_read_json(response))
        except ValueError:
            hint = "Check the URL, or tell the site's admin."
            body = ErrorOut(detail=f"{self.url} responded with {status} {response.reason_phrase}. {hint}")
        collection = response.url.path.partition("/api/")[2].partition("/")[0]
        if body.code == ErrorCode.NOT_FOUND and (command := LIST_COMMANDS.get(collection)):
            body.detail += f" `blindrun {command}` lists what you can see."
        return (SiteConnectionError if status in (502, 503, 504) else SiteError)(body.detail, status, body.code)


def _read_json(response: httpx.Response) -> Any:
    response.read()
    return response.json()


def retry_until_timeout[T](operation: Callable[[], T]) -> T:
    """Return the result of the idempotent `operation`. Retry it after connection errors, for RETRY_TIMEOUT_S."""
    delay_s, deadline = 0.25, None
    while True:
        try:
            return operation()
        except SiteConnectionError as error:
            if deadline is None:
                deadline = time.monotonic() + RETRY_TIMEOUT_S
                print_status("The site cannot be reached. Trying again…")
            elif time.monotonic() > deadline:
                raise SiteError(f"{error} Run the same command again to resume.") from None
        time.sleep(delay_s := min(2 * delay_s, 4))
