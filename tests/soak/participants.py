"""A participant with a team in each task, who uses only the API and the registry, and retries after server errors."""

import functools
import hashlib
import threading
import time
from collections import Counter

import httpx

from tests.soak.deployment import SITE_URL
from tests.soak.submissions import Kind
from tests.soak.systems import build_code_zip, build_script
from tests.support.images import (
    build_busybox_layer,
    build_image_config,
    build_tar,
    compute_digest,
    make_member,
    write_busybox_archive,
)
from tests.support.registry import RegistryPusher, build_descriptor, compress_layer

TIMEOUT_S = 300
POLL_INTERVAL_S = 1
# For a submission that is not cancelled, and so occupies no worker while it waits for a poll.
RESULT_POLL_INTERVAL_S = 2.5
CHUNK_BYTES = 1 << 20
METADATA_BYTES = 32 << 10
RETRIED_ERROR_CODES = ("busy", "registry_unavailable")

_compress_layer = functools.cache(compress_layer)


class _IncrementalPusher(RegistryPusher):
    """Uploads only the blobs that the repository lacks, as Docker does."""

    def push_blob(self, content):
        is_stored = self.http.head(f"blobs/{compute_digest(content)}").is_success
        return build_descriptor(content) if is_stored else super().push_blob(content)


class Participant:
    """`min_registry_bytes` and `max_registry_bytes` bound the correct charge for its pushes.

    The first counts the requests that the registry confirmed, and the second all that were sent.
    """

    def __init__(self, email, token, directory):
        self.email, self._token = email, token
        self._transport = httpx.HTTPTransport(limits=httpx.Limits(max_keepalive_connections=0))
        headers = {"Authorization": f"Bearer {token}"}
        self._http = httpx.Client(base_url=f"{SITE_URL}/api/", headers=headers, transport=self._transport, timeout=30)
        self._directory, self._archives = directory, {}
        self._archive_lock, self._push_lock = threading.Lock(), threading.Lock()
        self.retry_counts, self.min_registry_bytes, self.max_registry_bytes = Counter(), 0, 0
        directory.mkdir()

    def complete_submission(self, plan):
        """Submit `plan` and its parent, cancel as they say, and wait for their end.

        Return the API's final submission record by the key of each plan.
        """
        submission_ids, parent_id = {}, None
        for member in plan.lineage:
            submission_ids[member.key] = parent_id = self._submit_plan(member, parent_id)
        return {member.key: self._follow_submission(member, submission_ids[member.key]) for member in plan.lineage}

    def _submit_plan(self, plan, parent_id):
        task_path, archive = f"tasks/{plan.task}", None
        body = {"idempotency_key": plan.key, "training": plan.kind == Kind.STAGE, "parent": parent_id}
        if plan.kind in (Kind.CODE, Kind.REQUIREMENTS):
            options = {"content": build_code_zip(plan), "headers": {"Content-Type": "application/octet-stream"}}
            body["code"] = self._send_request("POST", f"{task_path}/code", **options)["sha256"]
        elif plan.kind == Kind.REGISTRY:
            body["reference"] = self._push_image(self._send_request("GET", task_path)["repository"], plan)
        else:
            archive = self._get_archive(plan.image_index)
            body |= {"sha256": hashlib.sha256(archive).hexdigest(), "size": len(archive), "command": build_script(plan)}
        responses = [
            self._send_request("POST", f"{task_path}/submissions", json=body) for _ in range(1 + plan.is_sent_twice)
        ]
        ids = {response["id"] for response in responses}
        assert len(ids) == 1, f"{plan.key} was accepted as {ids}"
        if archive:
            self._upload_archive(f"{task_path}/images/{body['sha256']}", archive)
        return ids.pop()

    def _follow_submission(self, plan, submission_id):
        path, deadline = f"submissions/{submission_id}", time.monotonic() + TIMEOUT_S
        while (submission := self._send_request("GET", path))["active"]:
            assert time.monotonic() < deadline, f"{plan.key} is still {submission['status']} after {TIMEOUT_S} s"
            is_last_run_running = (
                len(submission["runs"]) == len(plan.expected_outcomes) and submission["status"] == "running"
            )
            if plan.expected_outcomes[-1] != "cancelled":
                time.sleep(RESULT_POLL_INTERVAL_S)
            elif is_last_run_running:
                self._send_request("POST", f"{path}/cancel", accepted_error="already ended")
            else:
                time.sleep(POLL_INTERVAL_S)
        return submission

    def _get_archive(self, index):
        with self._archive_lock:
            if index not in self._archives:
                path = self._directory / f"{index}.tar"
                self._archives[index] = write_busybox_archive(path, files={"marker": str(path)}).read_bytes()
            return self._archives[index]

    def _upload_archive(self, path, archive):
        upload, deadline = self._send_request("GET", path), time.monotonic() + TIMEOUT_S
        while not upload["ready"]:
            assert time.monotonic() < deadline, f"An upload is stuck at {upload}"
            offset = upload["received"]
            upload = self._send_request(
                "PUT", path, params={"offset": offset}, content=archive[offset : offset + CHUNK_BYTES]
            )
            time.sleep(0.2 * (upload["received"] == offset))

    def _push_image(self, team_repository, plan):
        """Push an image whose top layer has the script of `plan`, and return its reference."""
        layers = [build_busybox_layer(), build_tar([make_member("system.sh", build_script(plan))])]
        config = build_image_config(layers, {"Cmd": ["sh", "/system.sh"]})
        repository, deadline = f"{team_repository.partition('/')[2]}/system", time.monotonic() + TIMEOUT_S
        scope, login = {"scope": f"repository:{repository}:pull,push"}, (self.email, self._token)
        with self._push_lock:
            while True:
                try:
                    response = self._http.get(f"{SITE_URL}/registry/token", params=scope, auth=login)
                    token = response.raise_for_status().json()["token"]
                    pusher = _IncrementalPusher(SITE_URL, repository, token, self._transport)
                    pusher.http.event_hooks = {"request": [self._count_sent], "response": [self._count_confirmed]}
                    pusher.http.timeout = self._http.timeout
                    pusher.push_image(plan.key, layers, config=config, pack=_compress_layer)
                    return f"{pusher.name}:{plan.key}"
                except httpx.HTTPError as error:
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"The push of {plan.key} keeps failing: {error!r}") from error
                    self.retry_counts["push"] += 1
                    time.sleep(POLL_INTERVAL_S)

    def _count_sent(self, request):
        self.max_registry_bytes += _compute_push_charge(request)

    def _count_confirmed(self, response):
        self.min_registry_bytes += _compute_push_charge(response.request) if response.is_success else 0

    def _send_request(self, method, path, *, accepted_error=None, **options):
        """Send a request, with retries, and return its JSON body. A 4xx fails unless it contains `accepted_error`."""
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            try:
                response = self._http.request(method, path, **options)
                if not _is_retried(response):
                    assert response.is_success or (accepted_error and accepted_error in response.text), (
                        f"{method} {path}: {response.text}"
                    )
                    return response.json()
                last_error = response.text
            except httpx.TransportError as error:
                last_error = error
            assert time.monotonic() < deadline, f"{method} {path} keeps failing: {last_error}"
            self.retry_counts[method] += 1
            time.sleep(POLL_INTERVAL_S)


def _is_retried(response):
    return response.is_server_error or (response.is_client_error and response.json()["code"] in RETRIED_ERROR_CODES)


def _compute_push_charge(request):
    """Return what docs/limits.md charges for `request`: its body, and 32 KB if it starts an upload or is a manifest."""
    creates_metadata = request.method == "POST" or "/manifests/" in request.url.path
    return len(request.content) + creates_metadata * METADATA_BYTES
