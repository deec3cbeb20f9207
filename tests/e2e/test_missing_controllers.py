"""An engine without cgroup controllers. `make test-engines` runs these on rootless Docker without delegation."""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest

from blindrun_runners.engine.cgroups import find_unsupported_limits
from blindrun_runners.engine.docker_api import get_engine_info
from blindrun_runners.errors import EngineError
from blindrun_runners.worker.loop import Worker, WorkerSettings
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import BLINDRUN, build_clean_environment

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _require_missing_controller(docker_client):
    if not find_unsupported_limits(get_engine_info(docker_client)):
        pytest.skip("the engine supports every limit")


def test_try_runs_and_names_the_missing_limits(tmp_path, docker_host):
    # The engine's user is not the tests' user, and cannot enter tmp_path.
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        bundle, archive = write_bundle(Path(directory, "bundle")), write_busybox_archive(tmp_path / "image.tar")
        command = [*BLINDRUN, "try", bundle, "--image", archive, "--command", GOOD_COMMAND, "--json"]
        result = subprocess.run(
            command, env=build_clean_environment(DOCKER_HOST=docker_host), capture_output=True, text=True
        )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["metrics"]["accuracy"]["value"] == pytest.approx(0.9)
    assert "cannot limit memory or processes or CPUs" in result.stderr


def test_worker_fails_to_start_or_warns(tmp_path, docker_host, monkeypatch, caplog):
    monkeypatch.setenv("DOCKER_HOST", docker_host)
    settings = {"site_url": "http://site.invalid", "broker_url": "memory://", "token": "unused", "directory": tmp_path}
    with pytest.raises(EngineError, match="cannot limit memory or processes or CPUs"):
        Worker(WorkerSettings(**settings))
    Worker(WorkerSettings(**settings, own_images_only=True))
    assert "cannot limit memory or processes or CPUs" in caplog.text
