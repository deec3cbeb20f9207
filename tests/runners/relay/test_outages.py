"""An endpoint is down only if it fails the relay's own call, which a run cannot choose."""

import socket
from contextlib import suppress

import httpx
import pytest

from blindrun_runners.endpoint import CacheIsolation
from blindrun_runners.errors import EndpointCheckError, EndpointError
from blindrun_runners.relay import server
from tests.support.model_servers import API_KEY, run_local_relay

CHAT = {"messages": [{"role": "user", "content": "Hello"}]}


def test_closed_port_fails_on_entry(model_server):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        access = model_server.get_access(url=f"http://127.0.0.1:{bound.getsockname()[1]}/v1")
        with pytest.raises(EndpointCheckError, match="cannot be reached"), run_local_relay(access):
            pytest.fail("The block must not run.")


@pytest.mark.parametrize("status", [400, 401, 404, 503])
def test_error_status_fails_on_entry_without_showing_key(model_server, status):
    model_server.respond = lambda *_: (status, {"error": f"Wrong key {API_KEY}"})
    with pytest.raises(EndpointCheckError, match="is down") as raised, run_local_relay(model_server.get_access()):
        pytest.fail("The block must not run.")
    assert API_KEY not in f"{raised.value} {model_server.get_access()}"


def test_outage_during_run_stops_relay_and_fails_on_exit(model_server):
    access = model_server.get_access()
    with pytest.raises(EndpointError, match="status 503") as raised, run_local_relay(access) as relay:  # noqa: PT012
        model_server.respond = lambda *_: (503, {})
        with suppress(httpx.TransportError):  # the stopping relay may close the connection first
            assert httpx.post(f"{relay.url}/chat/completions", json=CHAT).is_server_error
        assert relay.stopped.wait(30)
    assert relay.usage.total_tokens == 0
    assert not isinstance(raised.value, EndpointCheckError)


@pytest.mark.parametrize("failure", ["status", "disconnect", "stream"])
def test_failure_that_only_the_run_provokes_is_no_outage_and_is_charged(start_relay, model_server, failure):
    def respond(handler, body):
        if not handler.is_probe:
            handler.close_connection = failure != "status"
            if failure == "stream":
                handler.send_events([{"choices": [{"delta": {"content": "a"}}]}, {"error": {"message": "failed"}}])
        return (500, {}) if failure == "status" and not handler.is_probe else None

    relay, model_server.respond = start_relay(), respond
    response = relay.client.post("chat/completions", json=CHAT | {"max_tokens": 7, "stream": failure == "stream"})
    assert "endpoint_error" in response.text
    assert not relay.stopped.is_set()
    assert relay.usage.completion_tokens == 7 * len(model_server.calls) == (7 if failure == "stream" else 14)


def test_call_survives_short_outage(start_relay, model_server, monkeypatch):
    monkeypatch.setattr(server, "OUTAGE_TIMEOUT_S", 30)
    relay, failures = start_relay(), [(503, {})] * 4
    model_server.respond = lambda *_: failures.pop() if failures else None
    assert relay.client.post("chat/completions", json=CHAT).status_code == 200
    assert (failures, relay.usage.total_tokens) == ([], 15)


def test_token_limit_gets_the_name_that_server_accepts(start_relay, model_server):
    model_server.respond = lambda _, body: (400, {}) if "max_tokens" in body else None
    assert start_relay().client.post("chat/completions", json=CHAT | {"max_tokens": 3}).status_code == 200
    assert model_server.calls[0].body["max_completion_tokens"] == 3


def test_embedding_server_is_healthy(start_relay, model_server):
    model_server.respond = lambda handler, _: None if handler.path == "/v1/embeddings" else (404, {})
    relay = start_relay(cache_isolation=CacheIsolation.NONE)
    assert relay.client.post("embeddings", json={"input": ["a"]}).status_code == 200
