import pytest

from blindrun_runners.engine.isolation import get_isolation_mode, require_isolation
from blindrun_runners.errors import EngineError

DEFAULT_INFO = {"SecurityOptions": ["name=seccomp,profile=builtin"], "DefaultRuntime": "runc"}
ALL_LIMITS_INFO = {"MemoryLimit": True, "PidsLimit": True, "CpuCfsQuota": True}


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({}, None),
        ({"SecurityOptions": ["name=userns"]}, "userns-remap"),
        ({"SecurityOptions": ["name=rootless", "name=cgroupns"]}, "rootless"),
        ({"DefaultRuntime": "runsc"}, "gvisor"),
        ({"Runtimes": {"runsc": {}}}, None),
    ],
)
def test_isolation_is_recognised(info, expected):
    assert get_isolation_mode(DEFAULT_INFO | info) == expected


def test_unsuitable_engine_is_rejected_with_hint():
    with pytest.raises(EngineError, match="userns-remap"):
        require_isolation(DEFAULT_INFO | ALL_LIMITS_INFO)
    with pytest.raises(EngineError, match="cannot limit memory or processes"):
        require_isolation({"SecurityOptions": ["name=rootless"], "CpuCfsQuota": True})


def test_podman_is_rejected_even_when_rootless():
    rootless = ALL_LIMITS_INFO | {"SecurityOptions": ["name=rootless"]}
    require_isolation(rootless)
    with pytest.raises(EngineError, match=r"Podman.*--own-images-only"):
        require_isolation(rootless | {"BuildahVersion": "1.43.0"})
