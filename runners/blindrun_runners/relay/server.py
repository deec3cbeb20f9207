"""The relay's HTTP server, for one attempt at a run."""

import asyncio
import logging
import socket
import time
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp import web

from blindrun_runners.endpoint import MAX_CONCURRENT_CALLS, EndpointAccess, EndpointUsage
from blindrun_runners.errors import EndpointError
from blindrun_runners.job import MB
from blindrun_runners.relay.budget import BUDGET_ERROR_CODE, TokenBudget
from blindrun_runners.relay.cache_isolation import isolate_call
from blindrun_runners.relay.calls import BODY_TYPES, Call, parse_call
from blindrun_runners.relay.errors import CallError, UpstreamError
from blindrun_runners.relay.responses import TokenCounts, filter_response, get_token_counts, parse_response
from blindrun_runners.relay.upstream import Upstream, encode_json, generate_salt, read_body

MAX_REQUEST_BYTES = 4 * MB
MAX_CONNECTIONS = 2 * MAX_CONCURRENT_CALLS
# A token has at least one byte, so a prompt has at most its body's bytes and what the chat template adds.
TEMPLATE_TOKENS = 256
# Longer than the one-minute window of a hosted service's rate limit, which a run can fill.
OUTAGE_TIMEOUT_S = 70
# Responses that cost no tokens are sent at this interval, so that a run cannot occupy the worker's CPU with them.
THROTTLE_DELAY_S = 0.01

# aiohttp logs a malformed request with its bytes, which can be hidden inputs.
_disabled_logger = logging.Logger(__name__)
_disabled_logger.disabled = True


class RelayServer:
    """Serves the allowed calls from `upstream`, and adds their tokens to `usage`.

    A response is read to its end even if the run has disconnected. Its tokens are then counted exactly, and a run
    cannot leave work on the server that a later run could time.
    """

    def __init__(self, endpoint: EndpointAccess, upstream: Upstream, usage: EndpointUsage) -> None:
        self._endpoint, self._upstream, self._usage = endpoint, upstream, usage
        self._budget = TokenBudget(endpoint.token_budget, endpoint.max_concurrent_calls, usage)
        self._salt = generate_salt()
        self._admission_lock, self._throttle_lock = asyncio.Lock(), asyncio.Lock()
        self._healthy_at = 0.0
        self._call_count = 0
        self._server = web.Server(self._handle, logger=_disabled_logger, access_log=None, auto_decompress=False)
        self.active_call_count = 0
        self.outage: EndpointError | None = None

    async def accept_connections(self, listener: socket.socket) -> None:
        """Serve the connections of `listener` until cancelled. Those over MAX_CONNECTIONS wait in its backlog."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        while True:
            while len(self._server.connections) >= MAX_CONNECTIONS:
                await asyncio.sleep(THROTTLE_DELAY_S)
            with suppress(ConnectionError):
                connection, _ = await loop.sock_accept(listener)
                await loop.connect_accepted_socket(self._server, connection)

    def close_connections(self) -> None:
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path.removeprefix("/v1/")
        try:
            if request.method == "POST" and path in BODY_TYPES:
                return await self._relay_call(request, parse_call(path, await _read_request(request)))
            response = self._create_response(self._describe_models(request.method, path))
        except CallError as error:
            if request.transport:
                self._usage.last_error = str(error)
            response = self._create_response(error.as_json(), error.status)
            if error.code == BUDGET_ERROR_CODE:
                response.headers["X-Should-Retry"] = "false"
        async with self._throttle_lock:
            await asyncio.sleep(THROTTLE_DELAY_S)
        return response

    def _describe_models(self, method: str, path: str) -> dict[str, Any]:
        """Return the model list or its only entry. The server's own list could show other models and their state."""
        model = {"id": self._endpoint.model, "object": "model", "created": 0, "owned_by": "blindrun"}
        if method == "GET" and path in ("models", f"models/{self._endpoint.model}"):
            return {"object": "list", "data": [model]} if path == "models" else model
        allowed = ", ".join(f"POST /v1/{allowed_path}" for allowed_path in BODY_TYPES)
        raise CallError(404, "unsupported_call", f"A run can call only {allowed} and GET /v1/models.")

    async def _relay_call(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        """Send `call` to the server, and once more if it fails before the run has received anything."""
        isolate_call(call, self._endpoint.cache_isolation, self._salt)
        stream = self._limit_keep_alive(web.StreamResponse(headers={"Content-Type": "text/event-stream"}))
        can_retry = True
        self.active_call_count += 1
        try:
            while True:
                try:
                    return await self._forward_call(request, call, stream)
                except UpstreamError as error:
                    await self.check_health()
                    if stream.prepared:
                        self._usage.last_error = str(error)
                        await _write_event(request, stream, encode_json(error.as_json()))
                        return stream
                    if not can_retry:
                        raise
                    can_retry = False
        finally:
            self.active_call_count -= 1

    async def _forward_call(
        self, request: web.BaseRequest, call: Call, stream: web.StreamResponse
    ) -> web.StreamResponse:
        prompt_tokens = len(encode_json(call.body)) + TEMPLATE_TOKENS
        async with self._admission_lock:
            reservation = await self._budget.reserve(
                prompt_tokens, call.choice_count, call.max_tokens or self._endpoint.default_max_tokens
            )
        counts = None  # without a report from the server, the whole reservation is charged
        try:
            if self.outage or request.transport is None:
                raise CallError(503, "endpoint_error", "The call was not sent: the endpoint or the connection is down.")
            limit = {self._upstream.get_limit_field(call.path): reservation.max_tokens} if call.choice_count else {}
            self._call_count += 1
            identity = {"id": f"call-{self._call_count}", "created": int(time.time()), "model": self._endpoint.model}
            async with self._upstream.send(call.path, call.body | limit) as content:
                if call.is_stream:
                    counts = await _copy_events(content, request, stream, call, identity)
                    return stream
                response = parse_response(await read_body(content))
                counts = get_token_counts(response)
                return self._create_response(identity | filter_response(response))
        except CallError as error:
            if not (isinstance(error, UpstreamError) and error.is_charged):
                counts = TokenCounts(0, 0)
            raise
        finally:
            self._budget.settle(reservation, counts or reservation.counts)

    async def check_health(self) -> None:
        """Set `outage` if the server fails a fixed call.

        None of the run's calls is in flight during the check, so the run cannot fail it by overloading the server.
        """
        requested_at = time.monotonic()
        async with self._admission_lock:
            if self.outage or self._healthy_at > requested_at:
                return
            await self._budget.wait_until_idle()
            try:
                await self._upstream.require_health(OUTAGE_TIMEOUT_S)
                self._healthy_at = time.monotonic()
            except EndpointError as error:
                self.outage = error

    def _create_response(self, body: dict[str, Any], status: int = 200) -> web.StreamResponse:
        return self._limit_keep_alive(
            web.Response(body=encode_json(body), status=status, content_type="application/json")
        )

    def _limit_keep_alive(self, response: web.StreamResponse) -> web.StreamResponse:
        """Return `response`, set to close its connection if idle ones could otherwise block those in the backlog."""
        if len(self._server.connections) > MAX_CONCURRENT_CALLS:
            response.force_close()
        return response


async def _read_request(request: web.BaseRequest) -> bytes:
    body = bytearray()
    while max(len(body), request.content_length or 0) <= MAX_REQUEST_BYTES:
        if not (chunk := await request.content.readany()):
            return bytes(body)
        body += chunk
    raise CallError(413, "request_too_large", f"The request exceeds the limit of {MAX_REQUEST_BYTES // MB} MB.")


async def _copy_events(
    content: aiohttp.StreamReader,
    request: web.BaseRequest,
    stream: web.StreamResponse,
    call: Call,
    identity: dict[str, Any],
) -> TokenCounts | None:
    """Copy the filtered server-sent events of `content` to `stream`, and return the last token use that they report."""
    counts, has_events = None, False
    async for line in content:
        if not line.startswith(b"data:") or (data := line.removeprefix(b"data:").strip()) == b"[DONE]":
            continue
        event, has_events = filter_response(parse_response(data)), True
        counts = get_token_counts(event) or counts
        if not call.includes_usage:
            event.pop("usage", None)
        if event.get("choices") or event.get("usage"):
            await _write_event(request, stream, encode_json(identity | event))
    if not has_events:
        raise UpstreamError("The endpoint's response is not an event stream.")
    await _write_event(request, stream, b"[DONE]")
    return counts


async def _write_event(request: web.BaseRequest, stream: web.StreamResponse, data: bytes) -> None:
    with suppress(ConnectionError):  # the run has closed its connection
        await stream.prepare(request)
        await stream.write(b"data: %s\n\n" % data)
