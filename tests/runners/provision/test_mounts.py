from pathlib import Path

import pytest

from blindrun_runners.errors import EngineError
from blindrun_runners.provision.mounts import require_mountable


def test_path_that_engine_resolves_differently_is_rejected(docker_client, tmp_path, monkeypatch):
    require_mountable(docker_client, [tmp_path])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EngineError, match="cannot access"):
        require_mountable(docker_client, [Path("/proc/self/cwd")])
    # Other test processes create probes in the same engine.
    probes = docker_client.api.containers(all=True, filters={"name": "blindrun-probe-"})
    mounted_directories = {Path(mount["Source"]).parent for probe in probes for mount in probe["Mounts"]}
    assert mounted_directories & {tmp_path, Path("/proc/self/cwd")} == set()
