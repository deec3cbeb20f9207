"""deploy/registry.sh, with a real registry and BusyBox's tools, as in the registry's image."""

import hashlib
import json
import signal
import uuid
from contextlib import suppress

import httpx

from blindrun_runners.provision.packages import BUSYBOX, REGISTRY
from tests.support import services
from tests.support.images import build_tar, make_member
from tests.support.live_site import wait_until
from tests.support.ports import find_free_port
from tests.support.registry import INDEX_MEDIA_TYPE, MANIFEST_MEDIA_TYPE, RegistryPusher


def test_deleted_layers_leave_the_disk_and_other_images_stay(tmp_path, pytestconfig):
    address, storage = f"127.0.0.1:{find_free_port()}", tmp_path / "data"
    config = {"filesystem": {"rootdirectory": str(storage)}, "delete": {"enabled": True}}
    config = {
        "version": "0.1",
        "http": {"addr": address},
        "storage": config | {"cache": {"blobdescriptor": "inmemory"}},
    }
    (tmp_path / "config.yml").write_text(json.dumps(config))
    (programs := tmp_path / "bin").mkdir()
    (programs / "registry").symlink_to(services.require_program(REGISTRY))
    for name in ("sh", "find", "grep", "head", "ls", "mktemp", "rm", "rmdir", "sleep", "touch"):
        (programs / name).symlink_to(services.require_program(BUSYBOX))
    shared, replaced, current, unsubmitted = (build_tar([make_member("file", uuid.uuid4().hex)]) for _ in range(4))
    deleted, retained = (RegistryPusher(f"http://{address}", name) for name in ("team-1", "team-1/other"))

    def is_serving():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/v2/")

    def list_stored_layers():
        directories = {path.name for path in storage.glob("docker/registry/v2/blobs/*/*/*")}
        return [hashlib.sha256(layer).hexdigest() in directories for layer in (shared, replaced, current, unsubmitted)]

    command = [programs / "sh", pytestconfig.rootpath / "deploy/registry.sh", tmp_path / "config.yml", storage, "1"]
    with services.run_server(command, tmp_path, lambda: None, stop_signal=signal.SIGTERM, env={"PATH": str(programs)}):
        wait_until(is_serving)
        manifests = [deleted.push_image("latest", [shared, layer], pack=bytes) for layer in (replaced, current)]
        child = retained.push_image("latest", [shared, unsubmitted], pack=bytes)
        retained.push_manifest("latest", INDEX_MEDIA_TYPE, manifests=[child])
        assert list_stored_layers() == [True] * 4
        deleted.http.delete(f"manifests/{manifests[1]['digest']}").raise_for_status()
        wait_until(lambda: list_stored_layers() == [True, False, False, True])
        wait_until(is_serving)
        retained.http.get(f"manifests/{child['digest']}", headers={"Accept": MANIFEST_MEDIA_TYPE}).raise_for_status()
        assert not list(storage.glob("docker/registry/v2/repositories/team-1/_*"))
        deleted.push_image("latest", [current], pack=bytes)
        assert list_stored_layers() == [True, False, True, True]
    assert not is_serving()
