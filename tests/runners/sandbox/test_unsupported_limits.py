"""The test engine has every controller, so these tests change what `docker info` reports."""

from dataclasses import replace

import pytest

from blindrun_runners.engine import cgroups, docker_api
from blindrun_runners.errors import EngineError
from blindrun_runners.job import SandboxLimits
from blindrun_runners.sandbox import Sandbox

FIELDS = {"MemoryLimit": "Memory", "PidsLimit": "PidsLimit", "CpuCfsQuota": "NanoCpus"}
SWAPS_HEADER = "Filename Type Size Used Priority\n"


@pytest.fixture
def hide_controller(docker_client, monkeypatch):
    info = docker_api.get_engine_info(docker_client)
    return lambda key: monkeypatch.setattr(docker_api, "get_engine_info", lambda _: info | {key: False})


@pytest.mark.parametrize(("name", "key"), cgroups.INFO_KEYS.items())
def test_unsupported_limit_prevents_run_by_default(run, list_resources, hide_controller, name, key):
    hide_controller(key)
    with pytest.raises(EngineError, match=f"cannot limit {name}\\."):
        run("true")
    assert list_resources() == []


def test_allow_unsupported_limits_still_applies_supported_limits(
    docker_client, owner, list_resources, job, hide_controller, tmp_path
):
    hide_controller("CpuCfsQuota")
    with Sandbox(docker_client, owner=owner, allow_unsupported_limits=True) as sandbox:
        assert sandbox.run(replace(job, command="true"), tmp_path / "output.tar").exit_status == "finished"
        name = next(name for name in list_resources() if name.endswith("run")).lstrip("/")
        host_config = docker_client.api.inspect_container(name)["HostConfig"]
    assert [host_config[field] for field in ("NanoCpus", "Memory", "PidsLimit")] == [0, 64 * 2**20, 2048]


@pytest.mark.parametrize(("key", "field"), FIELDS.items())
def test_only_an_unsupported_limit_is_omitted(key, field):
    limits = SandboxLimits(cpus=1, memory_mb=64, time_s=60, output_mb=1, output_files=10, tmp_mb=4)
    settings = cgroups.build_cgroup_settings(limits, 1, dict.fromkeys(FIELDS, True) | {key: False})
    assert set(FIELDS.values()) - set(settings) == {field}


@pytest.mark.parametrize(
    ("cgroup_version", "has_swap_accounting", "devices", "expected"),
    [
        ("2", False, "/dev/sda2 partition 1024 0 -2\n", ["swap"]),
        ("2", False, "", []),
        ("2", True, "/dev/sda2 partition 1024 0 -2\n", []),
        ("1", False, "/dev/sda2 partition 1024 0 -2\n", []),
    ],
)
def test_swap_accounting_is_required_on_cgroup_v2_with_swap(
    tmp_path, monkeypatch, cgroup_version, has_swap_accounting, devices, expected
):
    monkeypatch.setattr(cgroups, "SWAP_DEVICES", tmp_path / "swaps")
    cgroups.SWAP_DEVICES.write_text(SWAPS_HEADER + devices)
    info = dict.fromkeys(FIELDS, True) | {"CgroupVersion": cgroup_version, "SwapLimit": has_swap_accounting}
    assert cgroups.find_unsupported_limits(info) == expected
