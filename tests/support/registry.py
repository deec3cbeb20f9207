"""A real Distribution registry, and a client that can push arbitrary blobs and manifests."""

import gzip
import json
import signal
import socket
import socketserver
import threading
from contextlib import ExitStack, contextmanager, suppress

import httpx

from blindrun_runners.provision.packages import REGISTRY
from tests.support import services
from tests.support.images import build_image_config, compute_digest
from tests.support.live_site import Site, wait_until
from tests.support.ports import find_free_port, find_free_ports

MANIFEST_MEDIA_TYPE = "application/vnd.oci.image.manifest.v1+json"
INDEX_MEDIA_TYPE = "application/vnd.oci.image.index.v1+json"


def configure_registry(directory, address, *, realm=None, certificate=None, data_directory=None):
    """Return the command of a registry at `address`, with its files in `directory`.

    With `realm` it requires tokens, as in docs/settings.md; without, it needs no authentication.
    """
    storage = {
        "filesystem": {"rootdirectory": str(data_directory or directory / "data")},
        "redirect": {"disable": True},
    }
    config = {"version": "0.1", "http": {"addr": address, "relativeurls": True}, "log": {"level": "error"}}
    # Deletion and foreign layers are enabled, so that the tests exercise the site's own checks.
    config |= {"storage": {**storage, "delete": {"enabled": True}}, "validation": {"disabled": True}}
    if realm:
        (directory / "token.pem").write_text(certificate)
        names = {"service": "blindrun-registry", "issuer": "blindrun"}
        config["auth"] = {"token": {"realm": realm, "rootcertbundle": str(directory / "token.pem"), **names}}
    (directory / "config.yml").write_text(json.dumps(config))
    return [services.require_program(REGISTRY), "serve", directory / "config.yml"]


@contextmanager
def run_private_registry(*, port=None, **options):
    """Start a registry with the `options` of `configure_registry`, and yield its URL."""
    address = f"127.0.0.1:{port or find_free_port()}"
    with services.create_temporary_directory() as directory:
        command = configure_registry(directory, address, **options)
        with services.run_server(command, directory, lambda: None, stop_signal=signal.SIGTERM):
            wait_until(lambda: _ping_registry(address))
            yield f"http://{address}"


def _ping_registry(address):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://{address}/v2/")


def build_descriptor(content, media_type="application/vnd.oci.image.layer.v1.tar+gzip"):
    return {"mediaType": media_type, "digest": compute_digest(content), "size": len(content)}


def compress_layer(layer):
    return gzip.compress(layer, 1, mtime=0)


class RegistryPusher:
    def __init__(self, url, repository, token="", transport=None):
        self.name = f"{url.partition('://')[2]}/{repository}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=f"{url}/v2/{repository}/", headers=headers, transport=transport, timeout=60)

    def push_blob(self, content):
        upload = self.http.post("blobs/uploads/").raise_for_status()
        target = upload.url.join(upload.headers["Location"]).copy_merge_params({"digest": compute_digest(content)})
        self.http.put(target, content=content).raise_for_status()
        return build_descriptor(content)

    def push_manifest(self, tag, media_type=MANIFEST_MEDIA_TYPE, **fields):
        content = json.dumps({"schemaVersion": 2, "mediaType": media_type, **fields}).encode()
        self.http.put(f"manifests/{tag}", content=content, headers={"Content-Type": media_type}).raise_for_status()
        return build_descriptor(content, media_type)

    def push_image(self, tag, layers, *, config=None, pack=compress_layer):
        config = {
            **self.push_blob(config or build_image_config(layers)),
            "mediaType": "application/vnd.oci.image.config.v1+json",
        }
        return self.push_manifest(tag, config=config, layers=[self.push_blob(pack(layer)) for layer in layers])


@contextmanager
def run_counting_proxy(port):
    """Proxy TCP connections to `port`.

    Yield the proxy's port, and a list of the sizes of the chunks that clients sent.
    """
    sizes = []

    def forward_data(source, target, on_chunk):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                on_chunk(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)) as upstream:
                threading.Thread(target=forward_data, args=[self.request, upstream, sizes.append], daemon=True).start()
                forward_data(upstream, self.request, int)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1], sizes
        finally:
            server.shutdown()


@contextmanager
def run_site_with_registry(directory, docker_host, **settings):
    """Yield a site with a registry, and the sizes of the chunks sent to its public registry URL.
    `site.registry.close()` stops the registry.
    """
    port, site_port = find_free_ports(2)
    with run_counting_proxy(site_port) as (public_port, sizes):
        urls = {"REGISTRY_URL": f"http://127.0.0.1:{public_port}", "REGISTRY_INTERNAL_URL": f"http://127.0.0.1:{port}"}
        with Site(directory, docker_host, port=site_port, **urls, **settings) as site, ExitStack() as site.registry:
            certificate = site.run_management_command("registry_certificate")
            realm = f"{site.url}/registry/token"
            site.registry_directory = directory / "registry"
            site.registry.enter_context(
                run_private_registry(
                    port=port, realm=realm, certificate=certificate, data_directory=site.registry_directory
                )
            )
            yield site, sizes
