"""Middleware that processes a form's POST once, and answers each copy of it with the first response.

A copy has the same URL, user, session, fields and files, including the random token that `{% csrf_token %}` renders.
A request without that token is always processed.
"""

import base64
import hashlib
import json
import logging
import re
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet
from django.conf import settings
from django.contrib import messages
from django.db import DatabaseError, connection, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.debug import sensitive_variables

from blindrun.core.errors import ErrorCode
from blindrun.http.middleware import Handler, build_error_response, get_local_url
from blindrun.models.form_requests import FORM_TOKEN_FIELD, RESPONSE_LIFETIME, FormRequest

logger = logging.getLogger(__name__)

WAIT_TIMEOUT_S = 60
POLL_INTERVAL_S = 0.1
DOUBLE_CLICK_INTERVAL = timedelta(seconds=10)
REPEATED_MESSAGE = "This form was already submitted, so nothing was done this time."
# The cache and the sessions change even when a request is rejected.
_WRITE_STATEMENT = re.compile(r'(INSERT|UPDATE|DELETE)\b[^"]*"(?!cache"|django_session")')


@dataclass
class _Claim:
    """The right to process the request `key`. `has_effect` becomes true once the view commits a write."""

    key: str
    cipher: Fernet
    has_effect: bool = False

    def detect_write(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        result = execute(sql, *arguments)
        if not self.has_effect and _WRITE_STATEMENT.match(sql):
            transaction.on_commit(lambda: setattr(self, "has_effect", True))
        return result


def allow_repetition(request: HttpRequest) -> None:
    """Let a copy of `request` be processed again. A view calls this if it rejects a form after it has stored a part."""
    if claim := request.META.get("blindrun.claim"):
        claim.has_effect = False


class ReplayMiddleware(MiddlewareMixin):
    """Claim a POST, or wait for the copy that has claimed it and replay its response. It runs after the CSRF check."""

    @sensitive_variables()
    def process_view(self, request: HttpRequest, view: object, *_: object) -> HttpResponse | None:
        # The API is exempt, and reads its own bodies.
        if request.method != "POST" or getattr(view, "csrf_exempt", False) or not request.POST.get(FORM_TOKEN_FIELD):
            return None
        claim, deadline = _derive_claim(request), time.monotonic() + WAIT_TIMEOUT_S
        while True:
            record, is_new = FormRequest.objects.get_or_create(key=claim.key)
            if is_new:
                request.META["blindrun.claim"] = claim
                request.META["blindrun.claim_stack"].enter_context(connection.execute_wrapper(claim.detect_write))
                return None
            if record.finished_at:
                return _replay_response(request, record, timezone.now() - record.finished_at, claim.cipher)
            if time.monotonic() > deadline:
                message = (
                    "This form was already submitted, and that request is still running or was interrupted. "
                    "Check its result before you load the form again."
                )
                return build_error_response(request, 409, ErrorCode.BUSY, "Already submitted", message)
            time.sleep(POLL_INTERVAL_S)


class RecordResponseMiddleware:
    """Store the response to a claimed POST, or release the claim if it failed or had no effect.

    It wraps the session and message middleware, so that the stored response has their cookies.
    """

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with ExitStack() as request.META["blindrun.claim_stack"]:
            response = self.get_response(request)
        if claim := request.META.pop("blindrun.claim", None):
            records = FormRequest.objects.filter(key=claim.key)
            try:
                if claim.has_effect and response.status_code < 400 and not response.streaming:
                    encrypted = claim.cipher.encrypt(_serialise_response(response))
                    records.update(finished_at=timezone.now(), encrypted_response=encrypted)
                else:
                    records.delete()
            except DatabaseError:
                logger.exception("The response to a form was not stored, so a copy of its request gets status 409.")
        return response


@sensitive_variables()
def _derive_claim(request: HttpRequest) -> _Claim:
    """Derive the record's key and the response's cipher from the content of `request`, which is never stored."""
    files = []
    for name, uploads in request.FILES.lists():
        for upload in uploads:
            files.append((name, upload.name, hashlib.file_digest(upload, "sha256").hexdigest()))
            upload.seek(0)
    sender = request.user.pk, request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    content = json.dumps([request.get_full_path(), sender, sorted(request.POST.lists()), files])
    digest = salted_hmac("blindrun.form_requests", content, algorithm="sha512").digest()
    return _Claim(digest[:32].hex(), Fernet(base64.urlsafe_b64encode(digest[32:])))


def _serialise_response(response: HttpResponse) -> bytes:
    cookies = [morsel.OutputString() for morsel in response.cookies.values()]
    head = json.dumps([response.status_code, dict(response.headers), cookies]).encode()
    return zlib.compress(head + b"\n" + response.content)


def _replay_response(request: HttpRequest, record: FormRequest, age: timedelta, cipher: Fernet) -> HttpResponse:
    """Return the response in `record`, or return to the form's page if its `age` exceeds RESPONSE_LIFETIME."""
    if record.encrypted_response is None or age > RESPONSE_LIFETIME:
        messages.warning(request, REPEATED_MESSAGE)
        return HttpResponseRedirect(get_local_url(request, request.headers.get("Referer", "")))
    head, _, content = zlib.decompress(cipher.decrypt(bytes(record.encrypted_response))).partition(b"\n")
    status, headers, cookies = json.loads(head)
    response = HttpResponseRedirect(headers["Location"]) if "Location" in headers else HttpResponse(content)
    response.status_code = status
    for name, value in headers.items():
        response[name] = value
    for cookie in cookies:
        response.cookies.load(cookie)
    if "Location" in response and age > DOUBLE_CLICK_INTERVAL:
        # This replaces the first response's messages, which may no longer be true.
        messages.warning(request, REPEATED_MESSAGE)
    return response
