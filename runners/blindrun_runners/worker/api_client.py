"""The HTTP client for the site's worker API."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from blindrun_runners.errors import RunnerError
from blindrun_runners.transport.http import get_retry_after_s, is_loopback
from blindrun_runners.transport.protocol import (
    Assignment,
    AttemptReport,
    Claim,
    DigestList,
    EndpointCheckReport,
    FaultReport,
    Heartbeat,
    WorkerCapabilities,
)

# The site sends no data while it stores a training stage's output of several GB.
OUTPUT_UPLOAD_TIMEOUT = httpx.Timeout(60, connect=5, read=1800)
MAX_RETRY_AFTER_S = 60


class SiteConnectionError(RunnerError):
    """The site is unreachable or overloaded. The request can be retried."""

    retry_after_s = 0


class SiteServerError(SiteConnectionError):
    """The site returned status 500, as it does while its database restarts."""


class RequestRejectedError(RunnerError):
    """The site rejected the request, or sent a corrupt file. The request is not retried."""


class InvalidTokenError(RequestRejectedError):
    """The site rejected the worker's token."""


class LeaseLostError(RequestRejectedError):
    """The run was cancelled, or was reassigned to another attempt."""


class WorkerApiClient:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/worker/",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(60, connect=5),
            # Below the server's keep-alive timeout, so that no request is sent on a connection that is closing.
            limits=httpx.Limits(keepalive_expiry=20),
            trust_env=not is_loopback(self.url),
        )

    def reset_leases(self, *, crashed: bool) -> None:
        """Release every lease that this worker holds. `crashed` says whether its previous process ended abnormally."""
        self._post("reset", params={"crashed": crashed})

    def claim_run(self, capabilities: WorkerCapabilities) -> Claim:
        return Claim.model_validate_json(self._post("claim", json=capabilities.model_dump()))

    def find_erased_digests(self, digests: list[str]) -> list[str]:
        """Return those of `digests` whose files the site has erased."""
        return DigestList.model_validate_json(self._post("erased", json={"digests": digests}, timeout=10)).digests

    def send_heartbeat(self, assignment: Assignment, log: str | None) -> None:
        self._post(f"{assignment.path}/heartbeat", json=Heartbeat(log=log).model_dump(), timeout=10)

    def send_report(self, assignment: Assignment, report: AttemptReport, output_path: Path | None) -> None:
        files: dict[str, Any] = {"report": ("report.json", report.model_dump_json())}
        if output_path is None:
            self._post(f"{assignment.path}/report", files=files)
            return
        with output_path.open("rb") as stream:
            self._post(
                f"{assignment.path}/report",
                files={**files, "output": ("output.tar", stream)},
                timeout=OUTPUT_UPLOAD_TIMEOUT,
            )

    def send_fault(self, assignment: Assignment, report: FaultReport) -> None:
        self._post(f"{assignment.path}/fault", json=report.model_dump())

    def send_endpoint_check(self, report: EndpointCheckReport) -> None:
        self._post("endpoint-check", json=report.model_dump())

    def download(
        self, assignment: Assignment, digest: str, destination: Path, *, on_size: Callable[[int], None]
    ) -> Iterator[None]:
        """Download the file `digest` to `destination` and verify its SHA-256 hash.

        `on_size` first receives its size in bytes. This yields after each chunk, so that the caller can abort.
        """
        sha256 = hashlib.sha256()
        with self._request("GET", f"{assignment.path}/files/{digest}") as response, destination.open("wb") as stream:
            on_size(int(response.headers.get("Content-Length", 0)))
            for chunk in response.iter_bytes(1 << 20):
                sha256.update(chunk)
                stream.write(chunk)
                yield
        if sha256.hexdigest() != digest:
            raise RequestRejectedError(f"The file {digest} from the site does not match its digest.")

    def _post(self, path: str, **options: Any) -> bytes:
        with self._request("POST", path, **options) as response:
            return response.read()

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise self._create_error(response)
                yield response
        except httpx.TransportError as error:
            raise SiteConnectionError(f"{self.url} cannot be reached: {error}") from error

    def _create_error(self, response: httpx.Response) -> RunnerError:
        if response.status_code == 401:
            return InvalidTokenError(f"{self.url} does not accept this worker's token. Ask its admin for a new one.")
        if response.status_code == 409:
            return LeaseLostError("The run was cancelled, or was reassigned to another attempt.")
        message = (
            f"{self.url} returned {response.status_code} {response.reason_phrase} for {response.request.url.path}."
        )
        if response.status_code == 429:
            rate_limit_error = SiteConnectionError(message)
            rate_limit_error.retry_after_s = min(get_retry_after_s(response), MAX_RETRY_AFTER_S)
            return rate_limit_error
        if response.status_code == 500:
            return SiteServerError(message)
        return SiteConnectionError(message) if response.status_code > 500 else RequestRejectedError(message)
