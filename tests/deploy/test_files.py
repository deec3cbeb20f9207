import json
import shutil
import subprocess
import sys

import pytest

from blindrun_runners.provision.conda import COMPOSE


def test_secrets_are_private_and_never_replaced(deploy_directory):
    before = (deploy_directory / ".env").read_text()
    second_process = subprocess.run(
        [deploy_directory / "configure.sh", "127.0.0.1", "smtp://127.0.0.1"], capture_output=True, text=True
    )
    assert second_process.returncode == 1
    assert (deploy_directory / ".env").read_text() == before
    assert [(deploy_directory / name).stat().st_mode & 0o077 for name in (".env", "private")] == [0, 0]


def test_only_tls_and_redirect_ports_are_published(deploy_directory, load_services):
    services = load_services(deploy_directory / "compose.yaml")
    published = {(name, port["target"]) for name, service in services.items() for port in service.get("ports", [])}
    assert published == {("proxy", 80), ("proxy", 443), ("redis", 6380)}


def test_proxy_has_an_ipv6_network_unless_disabled(deploy_directory, optional_program):
    def has_ipv6_network(**variables):
        command = [optional_program(COMPOSE), "config", "--format=json"]
        project = json.loads(subprocess.check_output(command, cwd=deploy_directory, env=variables))
        return any(project["networks"][name].get("enable_ipv6") for name in project["services"]["proxy"]["networks"])

    assert has_ipv6_network()
    assert not has_ipv6_network(PROXY_IPV6="false")


def test_worker_container_mounts_directories_at_host_paths(deploy_directory, load_services):
    files = deploy_directory / "worker" / "compose.yaml", deploy_directory / "worker" / "compose.gpu.yaml"
    worker = load_services(*files, WORKER_CONFIG=str(deploy_directory / "private"))["worker"]
    home = worker["environment"]["BLINDRUN_HOME"]
    assert (home, home) in [(volume["source"], volume["target"]) for volume in worker["volumes"]]
    assert worker["environment"]["TMPDIR"].startswith(f"{home}/")
    assert worker["environment"]["BLINDRUN_BROKER_URL"].startswith("rediss://worker:")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_worker_unit(deploy_directory):
    unit = deploy_directory / "worker" / "blindrun-worker.service"
    unit.write_text(unit.read_text().replace("/opt/blindrun/.venv", sys.prefix))
    process = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert unit.name not in process.stderr
