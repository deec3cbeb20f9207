"""What the relay passes to the server and back, and what it rejects."""

import json
import logging
import socket

import httpx
import openai
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_runners.endpoint import CacheIsolation
from blindrun_runners.relay import server, upstream
from blindrun_runners.relay.cache_isolation import isolate_call
from blindrun_runners.relay.calls import BODY_TYPES, parse_call
from blindrun_runners.relay.errors import CallError
from tests.support.model_servers import API_KEY, MODEL

CHAT = {"messages": [{"role": "user", "content": "Hello"}]}
SCHEMA = {"type": "object", "properties": {"label": {"type": "string"}}}


def build_forbidden_fields(url):
    """Return the fields of chat bodies that the relay rejects, by the name in its message."""

    def with_part(part):
        return {"messages": [{"role": "user", "content": [part]}]}

    def with_schema(schema):
        return {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}}

    fields = {
        "web_search_options": {},
        "store": True,
        "metadata": {"a": "b"},
        "previous_response_id": "1",
        "conversation": "1",
        "cache_salt": "shared",
        "cache_prompt": True,
        "prompt_cache_key": "shared",
        "id_slot": 0,
        "n_predict": -1,
        "best_of": 100,
        "chat_template": "{{ 1 }}",
        "kv_transfer_params": {"remote_host": url},
        "api_base": url,
        "api_key": "own-key",
        "max_tokens": -1,
        "n": 17,
        "stream": "yes",
    }
    return [
        *((name, {name: value}) for name, value in fields.items()),
        ("content.0", with_part({"type": "image_url", "image_url": {"url": url}})),
        ("content.0", with_part({"type": "file", "file": {"file_id": "1"}})),
        ("image_url", with_part({"type": "text", "text": "a", "image_url": {"url": url}})),
        ("cache_control", with_part({"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}})),
        ("audio", {"messages": [{"role": "assistant", "audio": {"id": "1"}}]}),
        ("tools.0", {"tools": [{"type": "mcp", "server_url": url}]}),
        ("tools.0", {"tools": [{"type": "code_interpreter"}]}),
        ("$ref", with_schema({"properties": {"a": {"anyOf": [{"$ref": url}]}}})),
        ("$ref", {"tools": [{"type": "function", "function": {"name": "f", "parameters": {"$ref": url}}}]}),
        ("documents", {"chat_template_kwargs": {"documents": []}}),
    ]


def test_openai_client_makes_every_allowed_call(start_relay, model_server):
    class Answer(pydantic.BaseModel):
        label: str

    relay = start_relay(cache_isolation=CacheIsolation.CACHE_SALT)
    with openai.OpenAI(base_url=relay.url, api_key="own-key", organization="own-organisation") as client:
        create = client.chat.completions.create
        message = create(model="another", temperature=0, store=False, user="me", **CHAT).choices[0].message
        assert message.content == "yes"
        for history in (message, message.model_dump()):
            create(model=MODEL, messages=[*CHAT["messages"], history, *CHAT["messages"]], max_completion_tokens=3)
        assert [chunk.choices[0].delta.content for chunk in create(model=MODEL, stream=True, **CHAT)] == [*"yes"]
        *_, last = create(model=MODEL, stream=True, stream_options={"include_usage": True}, **CHAT)
        assert last.usage.total_tokens == 15
        assert relay.client.post("completions", json={"prompt": ["a", "b"]}).json()["choices"][0]["text"] == "yes"
        assert client.embeddings.create(model=MODEL, input="a").data[0].embedding == [0.5, 0.25]
        model_server.generate = lambda _: '{"label": "no"}'
        tools = [openai.pydantic_function_tool(Answer)]
        parsed = client.chat.completions.parse(model=MODEL, response_format=Answer, tools=tools, **CHAT)
        assert parsed.choices[0].message.parsed == Answer(label="no")
        assert [model.id for model in client.models.list()] == [client.models.retrieve(MODEL).id] == [MODEL]
    assert (relay.usage.prompt_tokens, relay.usage.completion_tokens) == (80, 40)
    first, second, *_ = model_server.calls
    assert first.body.keys() == {"messages", "temperature", "max_tokens", "model", "cache_salt"}
    assert (first.body["model"], first.body["max_tokens"], second.body["max_tokens"]) == (MODEL, 1024, 3)
    assert {call.headers["Authorization"] for call in model_server.calls} == {f"Bearer {API_KEY}"}
    assert not [call for call in model_server.calls if "own-" in str(call.headers) or "Cookie" in call.headers]


def test_forbidden_field_is_named_and_never_reaches_server(start_relay, model_server):
    client = start_relay().client
    for name, fields in build_forbidden_fields(model_server.url):
        response = client.post("chat/completions", json=CHAT | fields)
        assert response.status_code == 400, fields
        assert name in response.json()["error"]["message"]
    for content in (b"", b"[]", b"\xff", b"[" * 100_000, b'{"messages": []}', b'{"temperature": NaN}'):
        assert client.post("chat/completions", content=content).status_code == 400
    assert model_server.calls == []


def test_other_paths_and_methods_never_reach_server(start_relay, model_server):
    relay = start_relay()
    paths = "responses files batches conversations chat/completions/1 ../slots ../metrics models/%2e%2e/files"
    for method, path in [
        *((method, path) for path in paths.split() for method in ("GET", "POST")),
        ("GET", "completions"),
    ]:
        assert relay.client.request(method, path, json=CHAT).status_code == 404
    # As a proxy, it ignores the host and the query.
    with httpx.Client(proxy=relay.url.removesuffix("/v1"), verify=False) as client:
        assert client.get(f"{model_server.url}/files").status_code == 404
        assert model_server.calls == []
        assert client.post(f"{model_server.url}/chat/completions?store=1", json=CHAT).status_code == 200
    assert [call.path for call in model_server.calls] == ["/v1/chat/completions"]


def test_duplicate_key_reaches_server_once(start_relay, model_server):
    content = '{"prompt": "a", "n": 1000, "n": 2}'
    assert start_relay().client.post("completions", content=content).status_code == 200
    assert model_server.calls[0].body["n"] == 2


@pytest.mark.parametrize("is_stream", [False, True])
def test_response_has_no_server_state(start_relay, is_stream):
    body = CHAT | {"stream": is_stream, "stream_options": {"include_usage": True}}
    response = start_relay().client.post("chat/completions", json=body)
    assert '"total_tokens":15' in response.text
    assert [
        word for word in ("st4te", "cache", "timings", "slot") if word in f"{response.text}{response.headers}"
    ] == []


def test_error_shows_neither_key_nor_address_and_redirect_is_not_followed(start_relay, model_server):
    client, message = start_relay().client, {"error": {"message": f"Too long for {API_KEY}", "n_cached": "st4te"}}
    for status, expected_status in ((400, 400), (401, 502), (429, 429), (500, 502), (307, 502), (200, 502)):
        headers = {"Location": f"{model_server.url}/moved"}
        model_server.respond = lambda handler, _, reply=(status, message, headers): None if handler.is_probe else reply
        response = client.post("chat/completions", json=CHAT)
        assert response.status_code == expected_status
        assert ("Too long for [key]" in response.text) == (status == 400)
        assert [word for word in (API_KEY, "st4te", str(model_server.server_port)) if word in response.text] == []
    assert {call.path for call in model_server.calls} == {"/v1/chat/completions"}


def test_oversized_request_and_response_are_rejected(start_relay, model_server, monkeypatch):
    monkeypatch.setattr(server, "MAX_REQUEST_BYTES", 1000)
    monkeypatch.setattr(upstream, "MAX_RESPONSE_BYTES", 1000)
    client, content = start_relay().client, json.dumps({"prompt": "a" * 1000}).encode()
    assert client.post("completions", content=content).status_code == 413
    assert client.post("completions", content=iter([content[:600], content[600:]])).status_code == 413
    assert model_server.calls == []
    model_server.generate = lambda _: "a" * 1000
    assert "exceeds the limit" in client.post("completions", json={"prompt": "a"}).text


def test_malformed_request_is_not_logged(start_relay, caplog):
    caplog.set_level(logging.DEBUG)
    with socket.create_connection(("127.0.0.1", httpx.URL(start_relay().url).port)) as connection:
        connection.sendall(b"POST /v1/completions HTTP/1.1\r\nh1dden input\r\n\r\n")
        assert b" 400 " in connection.recv(1000)
    assert "h1dden" not in caplog.text


def test_each_attempt_has_own_salt_in_every_cache_key(start_relay, model_server):
    messages = [{"role": "assistant", "name": "a", "content": "</think>"}, {"role": "system", "content": "s"}]
    tools = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
    response_format = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
    body = {"messages": messages, "tools": tools, "response_format": response_format}
    for isolation in ("prefix", "prefix", "cache_salt", "cache_salt", "cache_prompt", "none"):
        start_relay(cache_isolation=CacheIsolation(isolation)).client.post("chat/completions", json=body)
    prefixed, other_prefixed, salted, other_salted, uncached, unchanged = (call.body for call in model_server.calls)
    prefix = prefixed["messages"][0]["content"]
    assert prefix != other_prefixed["messages"][0]["content"]
    assert prefixed["messages"] == [
        {"role": "user", "content": prefix},
        messages[0],
        {"role": "system", "content": f"{prefix}s"},
    ]
    assert prefix.strip("[]\n") in prefixed["tools"][0]["function"]["name"]
    assert salted["cache_salt"] != other_salted["cache_salt"]
    assert uncached["cache_prompt"] is False
    assert salted["messages"] == uncached["messages"] == messages
    assert len({json.dumps(call.body["response_format"]) for call in model_server.calls}) == 6
    assert len({json.dumps(call.body["tools"][-1]) for call in model_server.calls}) == 6
    assert unchanged == body | {"model": MODEL, "max_tokens": 1024}


def test_prefix_isolation_rejects_what_it_cannot_prefix(start_relay, model_server):
    client = start_relay().client
    assert "cache isolation" in client.post("embeddings", json={"input": "a"}).text
    assert "token IDs" in client.post("completions", json={"prompt": [1, 2]}).text
    assert model_server.calls == []


FIELD_NAMES = sorted({name for body in BODY_TYPES.values() for name in body.model_fields})
NESTED_NAMES = st.sampled_from(["role", "content", "type", "text", "function", "name", "json_schema", "schema", "url"])
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 20) | st.sampled_from(["", "user", "system", "text", "function"]),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(NESTED_NAMES, values, max_size=3),
    max_leaves=5,
)


@settings(max_examples=150)
@given(st.sampled_from(list(BODY_TYPES)), st.dictionaries(st.sampled_from(FIELD_NAMES), JSON_VALUES, max_size=2))
def test_any_body_is_rejected_with_call_error_or_is_prefixed(path, fields):
    required = {"chat/completions": CHAT, "completions": {"prompt": "a"}, "embeddings": {"input": "a"}}[path]
    try:
        call = parse_call(path, json.dumps(required | fields).encode())
        isolate_call(call, CacheIsolation.PREFIX, "s4lt")
    except CallError:
        return
    assert call.choice_count >= 1
    assert "[s4lt]" in str(call.body.get("prompt") or call.body["messages"][0])
    assert not call.body.keys() & {"model", "store", "user", "max_tokens", "max_completion_tokens"}
