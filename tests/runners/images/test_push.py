import os
import socket

import httpx
import pytest

from blindrun_runners.engine.docker_api import is_podman
from blindrun_runners.errors import EngineError
from blindrun_runners.images.load import load_image
from blindrun_runners.images.push import push_image
from blindrun_runners.images.references import MANIFEST_TYPES, parse_reference
from tests.support.images import build_tar, make_member, write_layers_archive
from tests.support.registry import run_private_registry


@pytest.fixture
def push(docker_client, tmp_path):
    """Push a new image of `size` bytes. Afterwards, check that the engine still has it, without a tag."""
    images = []

    def push(name, size, on_progress=lambda sent, total: None):
        archive = write_layers_archive(tmp_path / "image.tar", [build_tar([make_member("weights", os.urandom(size))])])
        images.append(load_image(docker_client, archive, max_unpacked_bytes=2**30))
        return push_image(
            docker_client, images[-1], parse_reference(name), login=("", ""), on_progress=on_progress, idle_timeout_s=60
        )

    yield push
    for image in map(docker_client.images.get, images):
        image.remove(force=True)
        assert image.tags == []


def test_push_returns_registry_digest(push):
    with run_private_registry() as url:
        digest = push(f"{url}/a", 1024)
        response = httpx.head(f"{url}/v2/a/manifests/latest", headers={"Accept": MANIFEST_TYPES}, trust_env=False)
    assert digest == response.headers["Docker-Content-Digest"]


def test_interrupted_push_leaves_image_unchanged(push, docker_client):
    reports_progress = not is_podman(docker_client.info())  # Podman reports none for a push this short

    def interrupt(sent, total):
        if 0 < sent <= total or not reports_progress:
            raise KeyboardInterrupt

    # The containerd store samples progress periodically, so it reports none for a small layer.
    with run_private_registry() as url, pytest.raises(KeyboardInterrupt):
        push(f"{url}/a", 64 * 2**20, interrupt)


def test_failed_push_reports_cause(push):
    with socket.socket() as bound_socket:  # never listens
        bound_socket.bind(("127.0.0.1", 0))
        with pytest.raises(EngineError, match=r"could not push.*connection refused"):
            push(f"127.0.0.1:{bound_socket.getsockname()[1]}/a", 1024)
