"""The relay in front of llama.cpp with a small real model."""

import math

import httpx
import openai
import pytest

from blindrun_runners.endpoint import CacheIsolation, EndpointAccess
from blindrun_runners.errors import EndpointError
from blindrun_runners.provision.conda import LLAMA_SERVER
from tests.support.model_servers import API_KEY, MODEL, get_gguf_model, run_llama_server, run_local_relay


@pytest.fixture(scope="module")
def llama_url(optional_program, pytestconfig, tmp_path_factory):
    program, log_path = optional_program(LLAMA_SERVER), tmp_path_factory.mktemp("llama") / "server.log"
    with run_llama_server(program, get_gguf_model(pytestconfig.cache.mkdir("gguf")), log_path) as url:
        yield url


def test_openai_client_gets_answer_and_stream(llama_url):
    request = {"model": MODEL, "messages": [{"role": "user", "content": "What is the capital of France?"}]}
    request |= {"temperature": 0, "max_completion_tokens": 7}
    with (
        run_local_relay(EndpointAccess(url=llama_url, model=MODEL, api_key=API_KEY)) as relay,
        openai.OpenAI(base_url=relay.url, api_key="dummy") as client,
    ):
        response = client.chat.completions.create(**request, logprobs=True, top_logprobs=2)
        chunks = [
            chunk.choices[0].delta.content or "" for chunk in client.chat.completions.create(**request, stream=True)
        ]
    assert "Paris" in response.choices[0].message.content == "".join(chunks)
    assert 0 < math.exp(response.choices[0].logprobs.content[0].logprob) <= 1
    assert len(chunks) > 2
    assert relay.usage.total_tokens == 2 * response.usage.total_tokens


@pytest.mark.parametrize("isolation", [CacheIsolation.NONE, CacheIsolation.PREFIX, CacheIsolation.CACHE_PROMPT])
def test_smoke_run_cannot_hit_prompt_that_hidden_run_cached(llama_url, model_server, isolation):
    """A proxy records the server's count of cached tokens, which decides the time of a call. `none` is the control."""
    cached_counts = []

    def forward(handler, body):
        headers = {"Authorization": handler.headers["Authorization"]}
        response = httpx.post(llama_url + handler.path.removeprefix("/v1"), json=body, headers=headers, timeout=60)
        if not handler.is_probe:
            cached_counts.append(response.json()["timings"]["cache_n"])
        return response.status_code, response.json()

    def run_prompt(text):
        with run_local_relay(model_server.get_access(cache_isolation=isolation)) as relay:
            response = httpx.post(f"{relay.url}/completions", json={"prompt": text, "max_tokens": 1}, timeout=60)
        assert response.is_success
        assert "cache" not in response.text
        return cached_counts[-1]

    model_server.respond = lambda handler, body: None if handler.is_probe else forward(handler, body)
    hidden_text = "The first hidden item says that the quick brown fox jumps over the lazy dog every single day."
    run_prompt(hidden_text)
    cached_count = run_prompt(hidden_text)
    assert cached_count > 15 if isolation is CacheIsolation.NONE else cached_count <= 4  # "[" and digits of the salt


def test_isolation_field_that_server_ignores_is_detected(llama_url):
    access = EndpointAccess(url=llama_url, model=MODEL, api_key=API_KEY, cache_isolation=CacheIsolation.CACHE_SALT)
    with pytest.raises(EndpointError, match="ignores `cache_salt`"), run_local_relay(access):
        pytest.fail("The block must not run.")
