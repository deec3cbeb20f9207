import os
import threading
import uuid
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from django.core.management import call_command
from django.db import connection

from blindrun.core.errors import RuleViolationError
from blindrun.models import Layer
from blindrun.registry.allowlist import get_image_source
from blindrun.registry.client import parse_bearer_challenge
from blindrun.registry.signing import sign_token
from blindrun.services.images.registration import RegistryImage, store_image
from blindrun.services.images.registry_import import import_image
from blindrun.services.usage.deletion import delete_unused_files, purge_storage
from blindrun.services.usage.limits import get_usage
from blindrun.storage import blobs
from blindrun_runners.images.archive import inspect_archive
from blindrun_runners.images.references import MANIFEST_TYPES, parse_reference
from blindrun_runners.images.writer import write_archive
from tests.support.api import create_api_client
from tests.support.images import HOST_ARCHITECTURE, build_image_config, build_tar, compute_digest, make_member
from tests.support.ports import find_free_port
from tests.support.registry import (
    INDEX_MEDIA_TYPE,
    RegistryPusher,
    build_descriptor,
    compress_layer,
    run_private_registry,
)


def create_layer(size=0):
    return build_tar([make_member("weights", uuid.uuid4().bytes + bytes(size))])


def get_import_error(team, reference):
    with pytest.raises(RuleViolationError) as raised:
        import_image(team, reference)
    return str(raised.value)


@pytest.fixture(scope="module")
def other_registry():
    with run_private_registry() as url:
        yield url


@pytest.mark.parametrize("pack", [compress_layer, zstd.compress, bytes])
def test_import_stores_complete_copy_independent_of_tag(scenario, team_pusher, tmp_path, pack):
    base, top = create_layer(), create_layer()
    config = build_image_config([base, top, base], {"Cmd": ["run"]})
    pushed = team_pusher.push_image("latest", [base, top, base], config=config, pack=pack)
    image = import_image(scenario.team, f" {team_pusher.name}\n")
    assert image.is_ready
    assert image.has_default_command
    assert f"sha256:{image.archive}" == pushed["digest"]
    team_pusher.push_image("latest", [base, create_layer()], pack=pack)
    assert (
        import_image(scenario.team, team_pusher.name)
        != image
        == import_image(scenario.team, f"{team_pusher.name}@{pushed['digest']}")
    )
    assert Layer.objects.count() == 3
    with ExitStack() as stack:
        write_archive(
            [stack.enter_context(blobs.open_local_copy(part, "part")) for part in image.parts], tmp_path / "a.tar"
        )
    archive_info = inspect_archive(tmp_path / "a.tar", architecture=HOST_ARCHITECTURE, max_unpacked_bytes=2**20)
    assert archive_info.image_id == image.image_id == compute_digest(config)


def test_index_resolves_to_worker_platform(scenario, team_pusher):
    layers = [create_layer()]

    def push_for_platform(os, architecture):
        pushed = team_pusher.push_image(
            architecture, layers, config=build_image_config(layers, architecture=architecture)
        )
        return {**pushed, "platform": {"os": os, "architecture": architecture}}

    attestation, foreign, native = (
        push_for_platform("unknown", "unknown"),
        push_for_platform("linux", "s390x"),
        push_for_platform("linux", HOST_ARCHITECTURE),
    )
    newer_variant = {
        **team_pusher.push_image("newer", [create_layer()]),
        "platform": {**native["platform"], "variant": "v9"},
    }
    inner = team_pusher.push_manifest("all", INDEX_MEDIA_TYPE, manifests=[attestation, foreign, newer_variant, native])
    team_pusher.push_manifest("nested", INDEX_MEDIA_TYPE, manifests=[inner])
    team_pusher.push_manifest("others", INDEX_MEDIA_TYPE, manifests=[attestation, foreign])
    for tag in ("all", "nested"):
        assert f"sha256:{import_image(scenario.team, f'{team_pusher.name}:{tag}').archive}" == native["digest"]
    for tag in ("others", "s390x"):
        message = get_import_error(scenario.team, f"{team_pusher.name}:{tag}")
        assert "for linux/s390x, but" in message
        assert f"docker build --platform linux/{HOST_ARCHITECTURE}" in message


def test_invalid_image_is_rejected_and_not_stored(scenario, team_pusher, settings):
    valid_layer, initial_files = create_layer(), set((settings.HOME / "files").rglob("*"))
    settings.MAX_IMAGE_BYTES, settings.MAX_UNPACKED_IMAGE_BYTES = 50_000, 100_000
    team_pusher.push_image(
        "forged", [valid_layer, create_layer()], config=build_image_config([valid_layer, create_layer()])
    )
    team_pusher.push_image("short", [valid_layer], config=build_image_config([valid_layer, valid_layer]))
    team_pusher.push_image("chart", [valid_layer], config=b'{"name": "chart"}')
    team_pusher.push_image("invalid-json", [valid_layer], config=b"[" * 10_000)
    team_pusher.push_image("text", [b"no tar file" * 100])
    team_pusher.push_image("escape", [build_tar([make_member("../../passwd")])])
    team_pusher.push_image("bomb", [create_layer(200_000)])
    team_pusher.push_image("large", [create_layer(60_000)], pack=bytes)
    config = team_pusher.push_blob(build_image_config([valid_layer]))
    team_pusher.push_manifest(
        "understated", config=config, layers=[{**team_pusher.push_blob(compress_layer(valid_layer)), "size": 9}]
    )
    team_pusher.push_manifest(
        "foreign",
        config=config,
        layers=[{**team_pusher.push_blob(compress_layer(valid_layer)), "urls": [f"http://{team_pusher.name}"]}],
    )
    expected_messages = {
        "absent": "Push it first",
        "forged": "Layer 2",
        "short": "different layers",
        "chart": "not a Docker image",
        "invalid-json": "not a Docker image",
        "text": "Layer 1",
        "escape": "leads outside",
        "bomb": "unpacks to more",
        "large": "at most",
        "understated": "bytes expected",
        "foreign": "foreign layer",
    }
    for tag, message in expected_messages.items():
        assert message in get_import_error(scenario.team, f"{team_pusher.name}:{tag}")
    assert Layer.objects.count() == 0
    assert set((settings.HOME / "files").rglob("*")) == initial_files


def test_digests_of_another_team_grant_no_access(scenario, team_pusher, other_team_pusher, other_registry, settings):
    weights = create_layer()
    manifest = other_team_pusher.push_image("v1", [weights])["digest"]
    import_image(scenario.other_team, f"{other_team_pusher.name}:v1")
    assert "not your team's" in get_import_error(scenario.team, f"{other_team_pusher.name}:v1")
    assert "There is no image" in get_import_error(scenario.team, f"{team_pusher.name}@{manifest}")
    team_pusher.push_image("config-only", [create_layer()], config=build_image_config([weights]))
    assert "Layer 1" in get_import_error(scenario.team, f"{team_pusher.name}:config-only")

    settings.OTHER_REGISTRIES = [other_registry]
    external_pusher = RegistryPusher(other_registry, "no-layers")
    external_pusher.push_image("v1", [weights])
    external_pusher.http.delete(f"blobs/{compute_digest(compress_layer(weights))}").raise_for_status()
    assert "is not in" in get_import_error(scenario.team, f"{external_pusher.name}:v1")

    # A registry verifies that a manifest's layers exist, except for foreign layers.
    absent = build_descriptor(compress_layer(weights), "application/vnd.oci.image.layer.nondistributable.v1.tar+gzip")
    team_pusher.push_manifest(
        "no-layers",
        config=team_pusher.push_blob(build_image_config([weights])),
        layers=[{**absent, "urls": [other_registry]}],
    )
    assert "foreign layer" in get_import_error(scenario.team, f"{team_pusher.name}:no-layers")

    team_pusher.push_image("v1", [weights])
    assert import_image(scenario.team, f"{team_pusher.name}:v1").team == scenario.team
    assert Layer.objects.count() == 1


def test_deleted_layer_is_not_reused_from_another_team(scenario, team_pusher, other_team_pusher, registry):
    weights = create_layer()
    other_team_pusher.push_image("v1", [weights]), team_pusher.push_image("v1", [weights])
    import_image(scenario.other_team, f"{other_team_pusher.name}:v1")
    name = parse_reference(team_pusher.name).repository
    RegistryPusher(registry, name, sign_token("admin", {name: ["*"]})).http.delete(
        f"blobs/{compute_digest(compress_layer(weights))}"
    ).raise_for_status()
    assert "is not in" in get_import_error(scenario.team, f"{team_pusher.name}:v1")


def test_manifest_is_rejected_as_image_archive(scenario, other_team_pusher):
    other_team_pusher.push_image("v1", [create_layer()])
    with (
        blobs.open_local_copy(
            import_image(scenario.other_team, f"{other_team_pusher.name}:v1").archive, "image.tar"
        ) as manifest,
        pytest.raises(RuleViolationError, match="not a Docker image archive"),
    ):
        store_image(scenario.team, manifest)


@pytest.mark.django_db(transaction=True)
def test_concurrent_imports_create_one_image(scenario, team_pusher):
    team_pusher.push_image("v1", [create_layer(2**20), create_layer()])

    def import_in_thread(_):
        try:
            return import_image(scenario.team, f"{team_pusher.name}:v1")
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(import_in_thread, range(3)))) == 1


def test_unreachable_registry_is_reported(scenario, team_pusher, settings):
    settings.REGISTRY_INTERNAL_URL = f"http://127.0.0.1:{find_free_port()}"
    assert "cannot be reached" in get_import_error(scenario.team, team_pusher.name)
    body = {"reference": team_pusher.name, "command": "run"}
    assert (
        create_api_client(scenario.owner).send_json("post", "tasks/yes-no/submissions", body).json()["code"]
        == "registry_unavailable"
    )


def test_external_registry_requires_allowlist_entry(scenario, registry, other_registry, settings):
    public = RegistryPusher(other_registry, "lab/system")
    public.push_image("v1", [create_layer()])
    assert "accepts no images from 127.0.0.1" in get_import_error(scenario.team, f"{public.name}:v1")
    settings.OTHER_REGISTRIES = [f" {other_registry.removeprefix('http://')}"]
    assert import_image(scenario.team, f"{public.name}:v1").reference == f"{public.name}:v1"
    assert "must be public" in get_import_error(scenario.team, f"{public.name}:v2")


def test_short_name_resolves_to_docker_hub(scenario, settings):
    short = parse_reference("python:3.12")
    with pytest.raises(RuleViolationError, match=r"no images from docker\.io"):
        get_image_source(scenario.team, short)
    settings.OTHER_REGISTRIES = ["Index.Docker.io"]
    assert get_image_source(scenario.team, short).origin == "https://registry-1.docker.io"


@contextmanager
def serve_responses(respond):
    """Yield the URL of a server and the Authorization headers that it receives.

    `respond(path, authorization)` returns the status, headers and body of each response.
    """
    authorizations = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            authorizations.append(self.headers["Authorization"])
            status, headers, body = respond(self.path, authorizations[-1])
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", authorizations
        finally:
            server.shutdown()


def test_tokens_and_redirects_are_limited_to_allowlist(scenario, registry, other_registry, settings):
    """As on Docker Hub, one host issues an anonymous token and another serves the content."""
    RegistryPusher(other_registry, "library/system").push_image("latest", [create_layer()])

    def respond_as_hub(path, authorization):
        if authorization != "Bearer anonymous":
            return 401, {"WWW-Authenticate": f'Bearer realm="{realm}/token",service="hub"'}, b""
        return 307, {"Location": store + path}, b""

    def respond_with_content(path, _):
        return 200, {}, httpx.get(other_registry + path, headers={"Accept": MANIFEST_TYPES}).content

    with (
        serve_responses(lambda *_: (200, {}, b'{"access_token": "anonymous"}')) as (realm, realm_authorizations),
        serve_responses(respond_with_content) as (store, store_authorizations),
        serve_responses(respond_as_hub) as (url, hub_authorizations),
    ):
        settings.OTHER_REGISTRIES = [url]
        assert f"redirected to {realm}" in get_import_error(scenario.team, f"{url}/library/system")
        assert realm_authorizations == []
        settings.OTHER_REGISTRIES = [url, realm]
        assert f"redirected to {store}" in get_import_error(scenario.team, f"{url}/library/system")
        assert store_authorizations == []
        settings.OTHER_REGISTRIES = [url, realm, store]
        assert import_image(scenario.team, f"{url}/library/system").is_ready
    assert set(realm_authorizations + store_authorizations) == {None}
    assert set(hub_authorizations) == {None, "Bearer anonymous"}


@pytest.mark.parametrize(
    ("challenges", "fields"),
    [
        (
            'Bearer realm="/t",scope="repository:a:pull,push",error="x"',
            {"realm": "/t", "scope": "repository:a:pull,push"},
        ),
        ('Basic realm="no", bearer Realm="/t?a=b", service=hub', {"realm": "/t?a=b", "service": "hub"}),
        ('Bearer realm="/t", Basic realm="no"', {"realm": "/t"}),
        ('Basic realm="no"', {}),
        ("", {}),
    ],
)
def test_bearer_challenge_variants_are_parsed(challenges, fields):
    assert parse_bearer_challenge(challenges) == fields


def test_idempotency_key_reuse_with_other_reference_is_rejected(scenario, team_pusher):
    for tag in ("v1", "v2"):
        team_pusher.push_image(tag, [create_layer()])
    first, second = (scenario.submit(RegistryImage(f"{team_pusher.name}:v1"), idempotency_key="same") for _ in range(2))
    assert first == second
    with pytest.raises(RuleViolationError, match="Use a new key"):
        scenario.submit(RegistryImage(f"{team_pusher.name}:v2"), idempotency_key="same")


def test_layers_are_charged_once_and_can_be_deleted(scenario, team_pusher, settings):
    shared, unique = (build_tar([make_member(name, os.urandom(100_000))]) for name in ("shared", "own"))
    team_pusher.push_image("v1", [shared])
    team_pusher.push_image("v2", [shared, unique])
    initial_bytes = get_usage(scenario.team).storage_by_kind["file"]
    images = [import_image(scenario.team, f"{team_pusher.name}:{tag}") for tag in ("v1", "v2")]
    digests = {digest for image in images for digest in (image.archive, *image.parts)}
    assert get_usage(scenario.team).storage_by_kind["file"] - initial_bytes == sum(map(blobs.get_size, digests))

    delete_unused_files(scenario.owner, scenario.team)
    settings.LEASE_S = 0
    purge_storage()
    assert not any(map(blobs.has_blob, digests))
    assert list(get_usage(scenario.team).storage_by_kind) == ["registry"]
    assert all(map(blobs.has_blob, import_image(scenario.team, f"{team_pusher.name}:v2").parts))

    settings.MAX_TEAM_BYTES = get_usage(scenario.team).storage_bytes
    with pytest.raises(RuleViolationError, match="of storage"):
        import_image(scenario.team, f"{team_pusher.name}:v1")
    call_command("reset_registry_usage")
    assert import_image(scenario.team, f"{team_pusher.name}:v1").is_ready
