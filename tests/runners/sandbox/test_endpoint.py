"""A model endpoint on a container's loopback."""

import json
import shutil
import socket
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from blindrun_runners.endpoint import DUMMY_API_KEY, RELAY_HOST, RELAY_PORT
from blindrun_runners.errors import EndpointError, EngineError
from blindrun_runners.images.load import load_image
from blindrun_runners.relay import server, thread
from blindrun_runners.sandbox.loopback import create_loopback_listener
from tests.support.images import build_tar, make_member, write_layers_archive
from tests.support.model_servers import API_KEY, MODEL

CALL = """wget -qO- --post-data '{"prompt": "a"}' $OPENAI_BASE_URL/completions"""


@pytest.fixture
def run_with_endpoint(sandbox, job, model_server, tmp_path):
    def run(command, *, image=job.image, cancel=None, **fields):
        endpoint_job = replace(job, image=image, command=command, endpoint=model_server.get_access(**fields))
        return sandbox.run(endpoint_job, tmp_path / "output.tar", cancel=cancel)

    return run


def test_run_reaches_endpoint_and_nothing_else(run_with_endpoint, run, make_image, model_server):
    image = make_image(User="1000", Env=["PATH=/bin", "OPENAI_API_KEY=own-key", f"OPENAI_BASE_URL={model_server.url}"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ports = (listener.getsockname()[1], model_server.server_port)
        probes = "".join(f"nc -w 1 127.0.0.1 {port} </dev/null 2>/dev/null && echo connected; " for port in ports)
        result = run_with_endpoint(f"{CALL}; echo; ls /sys/class/net; {probes} env; cat /proc/mounts", image=image)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    response, interfaces, *lines = result.log.splitlines()
    assert json.loads(response)["choices"][0]["text"] == "yes"
    assert interfaces == "lo"
    assert {f"OPENAI_API_KEY={DUMMY_API_KEY}", f"OPENAI_MODEL={MODEL}"} <= set(lines)
    assert [
        word for word in ("connected", API_KEY, "own-key", model_server.url, "handover") if word in result.log
    ] == []
    assert (result.endpoint_usage.total_tokens, len(model_server.calls)) == (15, 1)
    # The next run in this sandbox has not asked for it.
    assert run(f"nc -w 1 {RELAY_HOST} {RELAY_PORT} </dev/null 2>&1 || env | grep -c OPENAI").log.endswith("\n0\n")


def test_image_without_shell_reaches_endpoint(run_with_endpoint, docker_client, tmp_path, model_server):
    layer = build_tar([make_member("wget", Path(shutil.which("busybox")).read_bytes(), mode=0o755)])
    image = load_image(docker_client, write_layers_archive(tmp_path / "image.tar", [layer]), max_unpacked_bytes=2**30)
    result = run_with_endpoint(
        f"/{CALL}".replace("$OPENAI_BASE_URL", f"http://{RELAY_HOST}:{RELAY_PORT}/v1"), image=image
    )
    assert (result.exit_status, len(model_server.calls)) == ("finished", 1)


def test_crash_after_rejected_call_names_the_cause(run_with_endpoint):
    result = run_with_endpoint(CALL, token_budget=10)
    assert result.exit_status == "crashed"
    assert "budget of 10 tokens" in result.detail


def test_outage_kills_container_and_raises(run_with_endpoint, model_server, monkeypatch, sandbox, list_resources):
    monkeypatch.setattr(server, "OUTAGE_TIMEOUT_S", 0)
    monkeypatch.setattr(thread, "START_TIMEOUT_S", 0)
    model_server.respond = lambda *_: (503, {}) if model_server.calls else None
    for _ in ("during the run", "before it"):
        with pytest.raises(EndpointError, match="is down"):
            run_with_endpoint(f"{CALL}; sleep 600")
    assert len(model_server.calls) == 1
    sandbox.clean_up()
    assert list_resources() == []
    assert not [
        path
        for path in Path(tempfile.gettempdir()).glob("blindrun-*-listener")
        if path.name.startswith(sandbox._tracker._prefix)
    ]


def test_cancel_does_not_wait_for_call_in_flight(run_with_endpoint, model_server):
    cancel, released = threading.Event(), threading.Event()
    model_server.respond = lambda handler, _: None if handler.is_probe else cancel.set() or (released.wait(60) and None)
    result = run_with_endpoint(CALL, cancel=cancel)
    released.set()
    assert result.exit_status == "cancelled"
    assert result.runtime_s < 30


@pytest.mark.parametrize(
    ("info", "message"),
    [({"DefaultRuntime": "runsc"}, "gVisor"), ({"OperatingSystem": "Docker Desktop"}, "virtual machine")],
)
def test_unsupported_engine_is_refused(info, message):
    with pytest.raises(EngineError, match=message):
        create_loopback_listener(None, info, None, "")


def test_confidential_run_ends_with_health_check(sandbox, job, model_server, monkeypatch, tmp_path):
    monkeypatch.setattr(server, "OUTAGE_TIMEOUT_S", 0)
    model_server.respond = lambda handler, _: (503, {}) if handler.is_probe and model_server.calls else None
    job = replace(job, command=CALL, endpoint=model_server.get_access())
    assert sandbox.run(job, tmp_path / "output.tar").exit_status == "finished"
    model_server.calls.clear()
    with pytest.raises(EndpointError, match="is down"):
        sandbox.run(replace(job, is_confidential=True), tmp_path / "output.tar")
    assert len(model_server.calls) == 1
