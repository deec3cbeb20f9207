import json
import shutil
import subprocess

import pytest

from blindrun_runners.provision.conda import COMPOSE
from tests.support.admin_commands import REMOTE_HOST


@pytest.fixture
def deploy_directory(tmp_path, pytestconfig):
    """A configured copy of deploy/, for a site on loopback."""
    ignored = shutil.ignore_patterns(".env", "private", "wheels")
    directory = shutil.copytree(pytestconfig.rootpath / "deploy", tmp_path / "deploy", ignore=ignored)
    subprocess.run([directory / "configure.sh", REMOTE_HOST, f"filemail:///{tmp_path}/mail"], check=True)
    return directory


@pytest.fixture
def load_services(optional_program):
    """A function that returns the services of Compose files, as `docker-compose config` resolves them."""

    def load_services(*files, **variables):
        command = [optional_program(COMPOSE), *(f"--file={file}" for file in files), "config", "--format=json"]
        process = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert process.returncode == 0
        assert process.stderr == ""
        return json.loads(process.stdout)["services"]

    return load_services
