"""The client address that reaches the site through the Compose file's published port, networks and Caddyfile.

The Docker engine and the client run in network namespaces of their own, which are connected only to each other.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import docker
import httpx
import pytest

from blindrun_runners.provision.conda import CADDY, COMPOSE
from tests.support.images import build_tar, make_member, write_layers_archive
from tests.support.live_site import wait_until

pytestmark = pytest.mark.slow

MIN_DOCKER_VERSION = 27
# Each client address, and the server's address in the same subnet. All are reserved for documentation.
SERVER_ADDRESSES = {"192.0.2.2": "192.0.2.1", "2001:db8:1::2": "2001:db8:1::1", "2001:db8:2::2": "2001:db8:2::1"}
# A stub for the site: a server that listens on IPv4 only, as the site does, and returns the header that it reads.
ECHO_COMMAND = ["/caddy", "respond", "--listen", "tcp4/0.0.0.0:8000", "{http.request.header.X-Forwarded-For}"]


def run_ip(pid, *arguments):
    subprocess.run(["nsenter", f"--target={pid}", "--net", "ip", *arguments], check=True)


@contextmanager
def start_in_network_namespace(*command):
    """Yield the PID of `command`, after it has left this process's network namespace."""
    with subprocess.Popen(["unshare", "--net", *command], stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: not Path(f"/proc/{process.pid}/ns/net").samefile("/proc/self/ns/net"))
            run_ip(process.pid, "link", "set", "lo", "up")
            yield process.pid
        finally:
            process.send_signal(signal.SIGTERM)


def connect_namespaces(server_pid, client_pid):
    run_ip(server_pid, "link", "add", "public", "type", "veth", "peer", "name", "public", "netns", str(client_pid))
    for pid, addresses in ((server_pid, SERVER_ADDRESSES.values()), (client_pid, SERVER_ADDRESSES)):
        for address in addresses:
            subnet = [f"{address}/64", "nodad"] if ":" in address else [f"{address}/24"]
            run_ip(pid, "address", "add", *subnet, "dev", "public")
        run_ip(pid, "link", "set", "public", "up")


@pytest.fixture
def engine():
    """The URL and the PID of a Docker engine with the default network options."""
    if os.geteuid() != 0 or not shutil.which("dockerd"):
        pytest.skip("needs root and dockerd")
    version = int(re.search(r"\d+", subprocess.check_output(["dockerd", "--version"], text=True))[0])
    if version < MIN_DOCKER_VERSION:
        pytest.skip(f"needs Docker {MIN_DOCKER_VERSION} or later, as in `make test-engines`; got {version}")
    with tempfile.TemporaryDirectory() as directory:
        url = f"unix://{directory}/docker.sock"
        options = [f"--host={url}", f"--data-root={directory}/data", f"--exec-root={directory}/run"]
        options += [f"--pidfile={directory}/pid", f"--containerd-namespace=test-{os.getpid()}", "--log-level=error"]
        with start_in_network_namespace("dockerd", *options) as pid:
            wait_until(Path(directory, "docker.sock").exists)
            yield url, pid


def load_caddy_image(url, caddy, directory):
    # The program uses no shared library, but names the dynamic loader as its interpreter.
    files = {"caddy": caddy} | {str(path).lstrip("/"): path for path in Path("/").glob("lib*/ld-linux*")}
    layer = build_tar(make_member(name, path.read_bytes(), mode=0o755) for name, path in files.items())
    config = {"Cmd": ["/caddy", "run", "--config", "/etc/caddy/Caddyfile"], "Env": ["HOME=/data"]}
    with closing(docker.DockerClient(url, version="auto")) as client:
        client.images.load(
            write_layers_archive(directory / "caddy.tar", [layer], config=config, tag="caddy:2").read_bytes()
        )


def wait_for_forwarded_address(client_address):
    """Return the X-Forwarded-For that the site receives for a request from `client_address` with a forged one."""
    url = httpx.URL(scheme="https", host=SERVER_ADDRESSES[client_address])

    def request_address():
        transport = httpx.HTTPTransport(local_address=client_address, verify=False)
        with httpx.Client(transport=transport, timeout=30) as client, suppress(httpx.TransportError):
            return client.get(url, headers={"X-Forwarded-For": "203.0.113.9"}).raise_for_status().text

    return wait_until(request_address, timeout_s=20)


def test_site_receives_ipv4_and_ipv6_client_addresses(engine, deploy_directory, optional_program, tmp_path):
    url, server_pid = engine
    load_caddy_image(url, optional_program(CADDY), tmp_path)
    proxy_directory = deploy_directory / "private" / "proxy"
    for name in ("broker.crt", "broker.key"):
        shutil.copy(deploy_directory / "private" / "redis" / name, proxy_directory)
    (proxy_directory / "global.caddy").write_text("auto_https off\n")
    (proxy_directory / "site.caddy").write_text(
        "tls /etc/caddy/private/proxy/broker.crt /etc/caddy/private/proxy/broker.key\n"
    )
    services = {"site": {"image": "caddy:2", "command": ECHO_COMMAND}, "proxy": {"environment": {"SITE_HOST": ":443"}}}
    (deploy_directory / "compose.override.yaml").write_text(json.dumps({"services": services}))

    def run_compose(*arguments):
        environment = {"DOCKER_HOST": url, "HOME": str(tmp_path)}
        subprocess.run([optional_program(COMPOSE), *arguments], cwd=deploy_directory, env=environment, check=True)

    with start_in_network_namespace("sleep", "infinity") as client_pid, ThreadPoolExecutor(1) as client_thread:
        connect_namespaces(server_pid, client_pid)
        with Path(f"/proc/{client_pid}/ns/net").open() as namespace:
            client_thread.submit(os.setns, namespace, os.CLONE_NEWNET).result()
        run_compose("up", "--detach", "--no-deps", "--pull=never", "site", "proxy")
        try:
            actual = list(client_thread.map(wait_for_forwarded_address, SERVER_ADDRESSES))
        finally:
            run_compose("logs")
    assert actual == list(SERVER_ADDRESSES)
