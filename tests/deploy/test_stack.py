"""The Compose file's services as plain processes on loopback, with its own commands, settings and files."""

import json
import re
import signal
import ssl
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
import redis

from blindrun_runners.provision.conda import CADDY
from blindrun_runners.provision.packages import REDIS, REGISTRY
from tests.support.admin_commands import REMOTE_HOST, build_site_environment, run_admin_command
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import create_database, run_in_background, wait_until
from tests.support.ports import find_free_ports
from tests.support.services import run_server

SEED_SCRIPT = """
from pathlib import Path
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
scenario.submit(command={command!r})
print(create_token(scenario.organiser, name="test"), scenario.worker_token)
"""


def replace_all(text, replacements):
    return re.sub("|".join(map(re.escape, replacements)), lambda match: str(replacements[match[0]]), text)


@pytest.fixture
def stack(deploy_directory, load_services, optional_program, postgres_url, tmp_path, monkeypatch):
    https, web, registry, broker, broker_tls = find_free_ports(5)
    private, certificate = deploy_directory / "private", deploy_directory / "private" / "redis" / "broker.crt"
    replacements = {
        f"https://{REMOTE_HOST}": f"https://{REMOTE_HOST}:{https}",
        "redis:6379": f"127.0.0.1:{broker}",
        "registry:5000": f"127.0.0.1:{registry}",
        f"{REMOTE_HOST}:6380": f"{REMOTE_HOST}:{broker_tls}",
        "/certificate/": f"{tmp_path}/",
        "/etc/blindrun/": f"{private}/redis/",
    }
    services = json.loads(replace_all(json.dumps(load_services(deploy_directory / "compose.yaml")), replacements))
    site = {name: value for name, value in services["site"]["environment"].items() if name.startswith("BLINDRUN_")}
    site |= {"HOME": tmp_path / "home", "BLINDRUN_DATABASE_URL": create_database(postgres_url), "WEB_PROCESSES": 2}
    worker = dict(
        re.findall(r"(BLINDRUN_\w+)='?([^'\n]*)", replace_all((private / "worker.env").read_text(), replacements))
    )
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    for step in services["setup"]["command"][-1].split(" && "):
        process = run_admin_command(*step.split()[1:], **site)
        assert process.returncode == 0, process.stderr

    redis_replacements = {
        "port 6379": f"port {broker}",
        "port 6380": f"port {broker_tls}",
        "/etc/redis/private": private / "redis",
    }
    (deploy_directory / "redis.conf").write_text(
        replace_all((deploy_directory / "redis.conf").read_text(), redis_replacements)
    )
    storage = {"filesystem": {"rootdirectory": str(tmp_path / "images")}}
    (deploy_directory / "registry.yml").write_text(
        json.dumps({"version": 0.1, "storage": storage, "http": {"addr": f"127.0.0.1:{registry}"}})
    )
    (private / "proxy" / "global.caddy").write_text("auto_https off\n")
    (private / "proxy" / "site.caddy").write_text(f"bind {REMOTE_HOST}\ntls {certificate} {private}/redis/broker.key\n")
    proxy = {"SITE_HOST": f"{REMOTE_HOST}:{https}", "SITE_UPSTREAM": f"127.0.0.1:{web}", "SITE_RESTART": "1ms"}
    proxy |= {"HOME": str(tmp_path)}
    client = httpx.Client(
        base_url=site["BLINDRUN_SITE_URL"], verify=ssl.create_default_context(cafile=certificate), timeout=60
    )
    # Unless both files above take effect, Caddy listens on every address and generates a certificate.
    adapted = subprocess.run(
        [optional_program(CADDY), "adapt"], cwd=deploy_directory, env=proxy, capture_output=True, check=True
    )
    [proxy_server] = json.loads(adapted.stdout)["apps"]["http"]["servers"].values()
    assert proxy_server["listen"] == [f"{REMOTE_HOST}:{https}"]
    assert proxy_server["automatic_https"]["disable"]
    (deploy_directory / "caddy.json").write_bytes(adapted.stdout)
    servers = {
        "redis": ([REDIS.find(), deploy_directory / "redis.conf", "--bind", "127.0.0.1", REMOTE_HOST], {}),
        "registry": (
            [REGISTRY.find(), "serve", deploy_directory / "registry.yml"],
            services["registry"]["environment"],
        ),
        "proxy": ([optional_program(CADDY), "run", "--config", deploy_directory / "caddy.json"], proxy),
    }
    with client, ExitStack() as exit_stack:
        for name, (command, variables) in servers.items():
            (tmp_path / name).mkdir()
            ping = (lambda: client.get("/invitations/while-down/")) if name == "proxy" else lambda: None
            exit_stack.enter_context(
                run_server(command, tmp_path / name, ping, stop_signal=signal.SIGKILL, env=variables)
            )
        for name, extra_arguments in (("site", ["--host", "127.0.0.1", "--port", web]), ("site-worker", [])):
            command = [services[name]["command"][1], *extra_arguments]
            exit_stack.enter_context(
                run_in_background(command, build_site_environment(**site), tmp_path / f"{name}.log")
            )
        wait_until(lambda: client.get("/health/ready").status_code == 200)
        yield SimpleNamespace(client=client, site=site, worker=worker, plain=f"http://127.0.0.1:{web}")


def test_production_stack_scores_submission_and_logs_no_secret(stack, tmp_path, docker_host, monkeypatch):
    client, site = stack.client, stack.site
    monkeypatch.setenv("DOCKER_HOST", docker_host)
    paths = {
        "bundle": str(write_bundle(tmp_path / "bundle")),
        "archive": str(write_busybox_archive(tmp_path / "image.tar")),
    }
    seeded = run_admin_command(
        "manage", "shell", "--no-imports", "-c", SEED_SCRIPT.format(command=GOOD_COMMAND, **paths), **site
    )
    token, worker_token = seeded.stdout.split()
    worker = {**stack.worker, "BLINDRUN_WORKER_TOKEN": worker_token, "HOME": tmp_path / "worker", "LOG_FORMAT": "json"}

    assert get_failed_checks(site) == ["workers"]
    assert get_failed_checks({**worker, "BLINDRUN_WORKER_TOKEN": "wrong"}) == ["site"]
    with run_in_background(["worker"], build_site_environment(**worker), tmp_path / "worker.log"):
        metrics = {"Authorization": f"Bearer {site['BLINDRUN_METRICS_TOKEN']}"}
        wait_until(lambda: 'state="finished"} 2.0' in client.get("/metrics", headers=metrics).text)
    assert "broker is unavailable" not in (tmp_path / "worker.log").read_text()

    registry_token = client.get("/registry/token?service=blindrun-registry", auth=("organiser@example.org", token))
    assert client.get("/v2/", headers={"Authorization": f"Bearer {registry_token.json()['token']}"}).status_code == 200
    assert httpx.get(stack.plain).status_code == 301
    assert_access_limited_to_wake_queues(worker["BLINDRUN_BROKER_URL"])
    assert_sign_ins_are_limited(client)
    assert list((site["HOME"] / "cache").iterdir()) == []

    logs = "".join((tmp_path / name).read_text() for name in ("site.log", "site-worker.log"))
    assert "by-hand" in {json.loads(line).get("worker") for line in logs.splitlines()}
    logs += (tmp_path / "proxy" / "log").read_text() + (tmp_path / "worker.log").read_text()
    assert not any(secret in logs for secret in (token, worker_token, "while-down"))


def get_failed_checks(settings):
    process = run_admin_command("doctor", "--json", **settings)
    assert process.returncode == 1
    return [check["check"] for check in json.loads(process.stdout)["checks"] if check["verdict"] == "failed"]


def assert_access_limited_to_wake_queues(url):
    with redis.Redis.from_url(url) as broker:
        assert broker.llen("wake.none") == 0
        for command in (["DEL", "site"], ["LPUSH", "wake.none", "x"], ["CLIENT", "LIST"], ["FLUSHALL"]):
            with pytest.raises(redis.exceptions.NoPermissionError):
                broker.execute_command(*command)
    with redis.Redis.from_url(re.sub("worker:.*@", "", url)) as broker, pytest.raises(redis.AuthenticationError):
        broker.ping()


def assert_sign_ins_are_limited(client):
    client.get("/accounts/login/")
    form = {"login": "owner@example.org", "password": "wrong", "csrfmiddlewaretoken": client.cookies["csrftoken"]}
    origin = {"Origin": str(client.base_url).rstrip("/")}
    assert any("Too many" in client.post("/accounts/login/", data=form, headers=origin).text for _ in range(7))
