import pytest

from blindrun_runners.engine import docker_api
from blindrun_runners.engine.cgroups import require_limits
from blindrun_runners.errors import EngineError
from tests.support.images import HOST_ARCHITECTURE


def test_engine_under_test_supports_every_limit(docker_client):
    require_limits(docker_api.get_engine_info(docker_client))
    assert docker_api.get_architecture(docker_client) == HOST_ARCHITECTURE


def test_connect_uses_docker_host_variable(docker_host, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_host)
    assert docker_api.get_engine_url(docker_api.connect()) == docker_host


@pytest.mark.parametrize("scheme", ["unix://", "nonsense://"])
def test_unreachable_engine_error_has_hint(tmp_path, scheme):
    with pytest.raises(EngineError, match="start Docker"):
        docker_api.connect(f"{scheme}{tmp_path}/none.sock")


def test_storage_directories_include_system_containerd():
    def list_directories(**info):
        return [
            str(directory) for directory in docker_api.get_storage_directories({"DockerRootDir": "/docker", **info})
        ]

    containerd_status = [["driver-type", "io.containerd.snapshotter.v1"]]
    assert list_directories(DriverStatus=[["Backing Filesystem", "extfs"]]) == ["/docker"]
    assert list_directories(DriverStatus=None) == ["/docker"]
    assert list_directories(DriverStatus=containerd_status) == ["/docker", "/var/lib/containerd"]
    assert list_directories(DriverStatus=containerd_status, SecurityOptions=["name=rootless"]) == ["/docker"]
