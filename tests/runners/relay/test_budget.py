"""The token budget, and the limits on concurrent calls and connections."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import openai
import pytest

from blindrun_runners.relay import server
from tests.support.live_site import wait_until
from tests.support.model_servers import MODEL, run_local_relay

PROMPT = {"prompt": "a"}


def generate_to_limit(handler, body):
    """Respond as a model that uses every token that it may."""
    time.sleep(0.01)
    usage = {"prompt_tokens": 280, "completion_tokens": body["max_tokens"] * body.get("n", 1)}
    return None if handler.is_probe else (200, {"choices": [], "usage": usage})


def test_concurrent_calls_cannot_exceed_budget(start_relay, model_server):
    model_server.respond = generate_to_limit
    relay = start_relay(token_budget=5500)
    body = PROMPT | {"max_tokens": 360, "n": 2}
    with ThreadPoolExecutor(20) as pool:
        statuses = list(pool.map(lambda _: relay.client.post("completions", json=body).status_code, range(20)))
    assert sorted(statuses) == [200] * 6 + [429] * 14
    assert 5400 < relay.usage.total_tokens <= 5500
    assert model_server.calls[-1].body["max_tokens"] < 360


def test_openai_client_does_not_retry_when_budget_is_used_up(start_relay):
    relay, requests = start_relay(token_budget=100), []
    http_client = openai.DefaultHttpxClient(event_hooks={"request": [requests.append]})
    with (
        openai.OpenAI(base_url=relay.url, api_key="a", http_client=http_client) as client,
        pytest.raises(openai.RateLimitError, match="budget of 100 tokens"),
    ):
        client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": "a"}])
    assert len(requests) == 1
    assert "budget" in relay.usage.last_error


@pytest.mark.parametrize("is_stream", [False, True])
def test_response_without_usage_is_charged_its_reservation(start_relay, model_server, is_stream):
    relay = start_relay()
    events = [{"choices": [{"text": "a"}]}]
    model_server.respond = lambda handler, _: handler.send_events(events) if is_stream else (200, events[0])
    assert relay.client.post(
        "completions", json={"prompt": ["a", "b"], "max_tokens": 50, "stream": is_stream}
    ).is_success
    assert relay.usage.completion_tokens == 100
    assert relay.usage.prompt_tokens > server.TEMPLATE_TOKENS


def test_stream_arrives_as_generated_and_is_charged_after_abort(model_server):
    has_disconnected = threading.Event()

    def generate_events():
        yield {"choices": [{"text": "first"}]}
        assert has_disconnected.wait(30)
        time.sleep(0.2)  # the relay is told to stop meanwhile
        yield from [{"choices": [{"text": "later"}]}] * 50
        yield {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 51}}

    with run_local_relay(model_server.get_access()) as relay:
        model_server.respond = lambda handler, _: handler.send_events(generate_events())
        with httpx.stream("POST", f"{relay.url}/completions", json=PROMPT | {"stream": True}) as response:
            assert "first" in next(response.iter_lines())
        has_disconnected.set()
    assert (relay.usage.prompt_tokens, relay.usage.completion_tokens) == (3, 51)


def test_server_gets_at_most_the_concurrent_calls(start_relay, model_server):
    relay, released = start_relay(max_concurrent_calls=3), threading.Event()
    model_server.respond = lambda *_: released.wait(30) and None
    with ThreadPoolExecutor(100) as pool:
        futures = [pool.submit(relay.client.post, "completions", json=PROMPT) for _ in range(100)]
        wait_until(lambda: len(model_server.calls) >= 3)
        time.sleep(0.2)
        call_count = len(model_server.calls)
        released.set()
        assert [future.result().status_code for future in futures] == [200] * 100  # more than MAX_CONNECTIONS
    assert call_count == 3


def test_connection_over_limit_waits_for_another_to_close(start_relay, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 2)
    address = ("127.0.0.1", httpx.URL(start_relay().url).port)
    with ExitStack() as stack:
        first, _, third = (stack.enter_context(socket.create_connection(address, 0.2)) for _ in range(3))
        third.sendall(b"GET /v1/models HTTP/1.1\r\nHost: relay\r\n\r\n")
        with pytest.raises(TimeoutError):
            third.recv(100)
        first.close()
        third.settimeout(30)
        assert b" 200 " in third.recv(100)
