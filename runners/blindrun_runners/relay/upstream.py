"""The client of the endpoint's server. Only this module uses the real URL and key."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from aiohttp.http import HttpProcessingError

from blindrun_runners.endpoint import CacheIsolation, EndpointAccess
from blindrun_runners.errors import EndpointCheckError, EndpointError
from blindrun_runners.job import MB
from blindrun_runners.relay.cache_isolation import isolate_call
from blindrun_runners.relay.calls import CHAT, COMPLETIONS, EMBEDDINGS, Call
from blindrun_runners.relay.errors import CallError, UpstreamError
from blindrun_runners.relay.responses import get_error_message, parse_response
from blindrun_runners.transport.http import is_loopback

CALL_TIMEOUT_S = 600  # as in the `openai` client
CONNECT_TIMEOUT_S = 10
PROBE_TIMEOUT_S = 120
PROBE_INTERVAL_S = 2
MAX_RESPONSE_BYTES = 32 * MB
PROBE_MAX_TOKENS = 4
# Longer than a block of vLLM's prefix cache.
PROBE_TEXT = "This request checks that the server is available. " * 3 + "Reply with OK."
# A server is healthy if it accepts one of these. Some hosted models accept only the second name of the token limit,
# which other servers ignore.
PROBES: tuple[tuple[str, dict[str, Any]], ...] = (
    (CHAT, {"max_tokens": PROBE_MAX_TOKENS}),
    (CHAT, {"max_completion_tokens": 16 * PROBE_MAX_TOKENS}),
    (COMPLETIONS, {"max_tokens": PROBE_MAX_TOKENS, "prompt": PROBE_TEXT}),
    (EMBEDDINGS, {"input": PROBE_TEXT}),
)
# The messages of these statuses describe the call. Those of others can describe the key, the account or the machine.
REJECTION_STATUSES = (400, 413, 422)
UNSUPPORTED_STATUSES = (403, 404, 405, 500, 501)  # for a path that the model does not serve


class Upstream:
    """A session with the server of `endpoint`. It follows no redirect and stores no cookie."""

    def __init__(self, endpoint: EndpointAccess) -> None:
        self._endpoint = endpoint
        self._probes = PROBES  # after a success, only that one
        authorization = {"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json", **authorization},
            cookie_jar=aiohttp.DummyCookieJar(),
            # Below the keep-alive timeout of uvicorn and llama.cpp, which is 5 s.
            connector=aiohttp.TCPConnector(keepalive_timeout=4),
            read_bufsize=2 * MB,  # a stream's event can be twice this
            trust_env=not is_loopback(endpoint.url),
        )

    async def aclose(self) -> None:
        await self._session.close()

    def get_limit_field(self, path: str) -> str:
        """Return the name under which the server accepts a token limit at `path`."""
        is_new_name = path == CHAT and "max_completion_tokens" in self._probes[0][1]
        return "max_completion_tokens" if is_new_name else "max_tokens"

    @asynccontextmanager
    async def send(
        self, path: str, body: dict[str, Any], timeout_s: float | None = None
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """Post `body` to `path`, and yield the body of a successful response.

        Raise CallError if the server rejects the call, and UpstreamError if it fails, also while the body is read.
        """
        try:
            async with self._session.post(
                f"{self._endpoint.url.rstrip('/')}/{path}",
                data=encode_json(body | {"model": self._endpoint.model}),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout_s or CALL_TIMEOUT_S, sock_connect=CONNECT_TIMEOUT_S),
            ) as response:
                if (status := response.status) in REJECTION_STATUSES:
                    message = get_error_message(await read_body(response.content), self._endpoint.api_key)
                    raise CallError(
                        status, "rejected_by_endpoint", f"The endpoint rejected the call. {message}".strip()
                    )
                if status != 200:
                    raise UpstreamError(
                        f"The endpoint returned status {status} for /{path}.",
                        server_status=status,
                        is_charged=status >= 500 and status not in (501, 503),
                    )
                yield response.content
        # The library's messages contain the server's address, which a run must not see.
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise UpstreamError(f"The endpoint cannot be reached ({type(error).__name__}).", is_charged=False) from None
        except (aiohttp.ClientError, HttpProcessingError, TimeoutError) as error:
            raise UpstreamError(f"The endpoint's response was interrupted ({type(error).__name__}).") from None

    async def require_readiness(self, retry_timeout_s: float) -> None:
        """Raise EndpointCheckError unless the server is healthy within `retry_timeout_s`, and isolates its cache."""
        try:
            await self.require_health(retry_timeout_s)
            await self._require_cache_isolation()
        except EndpointError as error:
            raise EndpointCheckError(str(error)) from None

    async def require_health(self, retry_timeout_s: float) -> None:
        """Send a fixed call until it succeeds. Raise EndpointError if it still fails after `retry_timeout_s`."""
        deadline = time.monotonic() + retry_timeout_s
        while errors := await self._try_probes():
            if time.monotonic() >= deadline:
                details = " ".join(dict.fromkeys(map(str, errors)))
                raise EndpointError(f"The model endpoint at {self._endpoint.url} is down. {details}")
            await asyncio.sleep(PROBE_INTERVAL_S)

    async def _require_cache_isolation(self) -> None:
        """Repeat the successful probe with another salt, and raise EndpointError if the server reports a cache hit.

        Servers ignore the fields that they do not know, so a wrong `cache_isolation` would go unnoticed.
        """
        if (isolation := self._endpoint.cache_isolation) not in (
            CacheIsolation.CACHE_SALT,
            CacheIsolation.CACHE_PROMPT,
        ):
            return
        try:
            response = await self._send_probe(*self._probes[0])
        except CallError as error:
            raise EndpointError(f"The model endpoint at {self._endpoint.url} is down. {error}") from None
        if ((response.get("usage") or {}).get("prompt_tokens_details") or {}).get("cached_tokens"):
            raise EndpointError(
                f"The model endpoint at {self._endpoint.url} ignores `{isolation}`, so its cache would pass data "
                "between runs. Set its cache isolation to prefix."
            )

    async def _try_probes(self) -> list[CallError]:
        """Send the probes until one succeeds, and keep only that one. Return their errors if none does."""
        errors: list[CallError] = []
        for path, fields in self._probes:
            if "max_completion_tokens" in fields and errors and isinstance(errors[0], UpstreamError):
                continue  # the server has not rejected `max_tokens`
            try:
                await self._send_probe(path, fields)
            except CallError as error:
                errors.append(error)
                if isinstance(error, UpstreamError) and error.server_status not in UNSUPPORTED_STATUSES:
                    break
            else:
                self._probes = ((path, fields),)
                return []
        return errors

    async def _send_probe(self, path: str, fields: dict[str, Any]) -> dict[str, Any]:
        messages = {"messages": [{"role": "user", "content": PROBE_TEXT}]} if path == CHAT else {}
        call = Call(path, fields | messages)
        isolate_call(call, self._endpoint.cache_isolation, generate_salt())
        async with self.send(path, call.body, PROBE_TIMEOUT_S) as content:
            return parse_response(await read_body(content))


def generate_salt() -> str:
    return secrets.token_hex(6)


def encode_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


async def read_body(content: aiohttp.StreamReader) -> bytes:
    """Return all of `content`. Raise UpstreamError if it exceeds MAX_RESPONSE_BYTES."""
    body = bytearray()
    async for chunk in content.iter_any():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise UpstreamError(f"The endpoint's response exceeds the limit of {MAX_RESPONSE_BYTES // MB} MB.")
    return bytes(body)
