"""OpenAI-compatible servers on loopback: one that records its calls, and llama.cpp with a small real model."""

import json
import os
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np

from blindrun_runners.endpoint import EndpointAccess
from tests.support.live_site import wait_until
from tests.support.ports import find_free_port

API_KEY = "sk-r34l-k3y"
MODEL = "test-model"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What servers report beside the result, and what can depend on earlier calls.
SERVER_STATE = {"timings": {"cache_n": 7}, "system_fingerprint": "st4te", "id_slot": 1, "id": "st4te-41"}


class RecordingServer(ThreadingHTTPServer):
    """Answers each call with `generate(body)`, and reports 10 prompt and 5 completion tokens.

    A test can set `respond` to a function of the handler and the body, which returns a status and a JSON body, or None
    for the default response. `calls` has every call but the relay's health checks, and `probes` has those.
    """

    daemon_threads, request_queue_size = True, 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.calls, self.probes = [], []
        self.respond = lambda handler, body: None
        self.generate = lambda body: "yes"

    def get_access(self, **fields):
        return EndpointAccess(**{"url": self.url, "model": MODEL, "api_key": API_KEY, **fields})


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body, self.is_probe = json.loads(content or "{}"), b"the server is available" in content
        call = SimpleNamespace(path=self.path, headers=dict(self.headers), body=body)
        (self.server.probes if self.is_probe else self.server.calls).append(call)
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        usage["prompt_tokens_details"] = {"cached_tokens": 0 if self.is_probe else 7}
        requests_close, self.close_connection = self.close_connection, False
        with suppress(ConnectionError):
            if response := self.server.respond(self, body):
                return self.send_json(*response)
            if self.close_connection:  # `respond` has sent events, or drops the connection
                return None
            self.close_connection = requests_close
            text = "OK" if self.is_probe else self.server.generate(body)
            if body.get("stream"):
                chunks = [{"choices": [{"index": 0, "delta": {"content": character}}]} for character in text]
                return self.send_events([*chunks, {"choices": [], "usage": usage}])
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
            result = {"choices": [choice | {"text": text, "id_slot": 1}]}
            if self.path.endswith("/embeddings"):
                result = {"data": [{"index": 0, "embedding": [0.5, 0.25], "object": "embedding"}]}
            return self.send_json(200, {**result, "usage": usage, **SERVER_STATE})

    do_GET = do_POST

    def send_json(self, status, body, headers=None):
        content = json.dumps(body).encode()
        self.send_response(status)
        headers = {"X-Ratelimit-Remaining-Tokens": "st4te", "Set-Cookie": "session=st4te", **(headers or {})}
        for header in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def send_events(self, events):
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        for event in events:
            self.wfile.write(f": st4te\n\ndata: {json.dumps(event | SERVER_STATE)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")


def answer_like_nearest_example(body):
    """Return the answer to the earlier user message that shares most words with the last one."""
    _, *turns, question = (message["content"] for message in body["messages"])
    overlaps = [len(set(question.split()) & set(example.split())) / len(set(example.split())) for example in turns[::2]]
    return turns[2 * overlaps.index(max(overlaps)) + 1]


@contextmanager
def run_recording_server():
    with RecordingServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def run_local_relay(access):
    """Run the relay for `access` without a container. Yield it, with its base URL as the attribute `url`."""
    from blindrun_runners.relay.thread import run_relay

    with (
        socket.create_server(("127.0.0.1", 0), backlog=512) as listener,
        run_relay(access, listener, threading.Event()) as relay,
    ):
        relay.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        yield relay


@contextmanager
def run_llama_server(program, model_path, log_path):
    """Run llama.cpp's server `program` with one slot and the key API_KEY, and yield its base URL."""
    port = find_free_port()
    options = f"--port {port} --api-key {API_KEY} --ctx-size 2048 --parallel 1 --threads 1 --no-warmup --offline"
    command = [program, "--model", model_path, *options.split()]
    with log_path.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:

        def is_ready():
            assert process.poll() is None, log_path.read_text()[-3000:]
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/health").is_success

        try:
            wait_until(is_ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def get_gguf_model(cache_directory):
    """Return the path of CHAT_MODEL in llama.cpp's format, and convert it unless `cache_directory` has it."""
    from huggingface_hub import hf_hub_download

    if not (path := cache_directory / "smollm2-135m-instruct.gguf").exists():
        names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
        *documents, weights_path = (Path(hf_hub_download(CHAT_MODEL, name)) for name in names)
        temporary_path = path.with_suffix(f".{os.getpid()}")
        _write_gguf(temporary_path, weights_path, *(json.loads(document.read_text()) for document in documents))
        temporary_path.rename(path)
    return path


def _write_gguf(path, weights_path, config, tokenizer, tokenizer_config):
    """Convert a Llama model with bfloat16 weights and SmolLM's tokenizer."""
    import gguf
    import safetensors

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer_config["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head_size = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in safetensors.deserialize(weights_path.read_bytes()):
        bits = np.frombuffer(tensor["data"], np.uint16).reshape(tensor["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates adjacent rows, not a head's halves
            bits = bits.reshape(-1, 2, half_head_size, bits.shape[1]).swapaxes(1, 2).reshape(bits.shape)
        values = (bits.astype(np.uint32) << 16).view(np.float32)
        writer.add_tensor(names.get_name(name, [".weight"]), values.astype(np.float16) if bits.ndim > 1 else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
