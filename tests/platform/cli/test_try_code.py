"""`blindrun try` with code, in a runtime whose `python3` is a shell."""

import json
import subprocess
import tarfile

import pytest

from blindrun.services.code.runtimes import add_runtime
from blindrun.services.tokens import create_token
from tests.support.bundles import GOOD_COMMAND
from tests.support.images import build_busybox_layer, make_member
from tests.support.live_site import BLINDRUN, build_clean_environment
from tests.support.package_index import write_files, write_stub_runtime


@pytest.mark.django_db(transaction=True)
def test_try_uses_a_local_image_or_the_runtime_of_a_task(scenario, bundle, live_server, docker_host, tmp_path):
    (tmp_path / "busybox.tar").write_bytes(build_busybox_layer())
    with tarfile.open(tmp_path / "busybox.tar") as busybox:
        members = [(member, busybox.extractfile(member).read() if member.isreg() else b"") for member in busybox]
    members.append(make_member("usr/local/bin/python3.13", '#!/bin/sh\nexec sh "$@"\n', mode=0o755))
    runtime = write_stub_runtime(tmp_path / "runtime.tar", members)
    code = write_files(tmp_path / "code", {"predict.py": GOOD_COMMAND})
    environment = build_clean_environment(DOCKER_HOST=docker_host, HOME=str(tmp_path))

    def try_code(*options):
        command = [*BLINDRUN, "try", bundle, code, *options, "--json"]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        return process.stderr if process.returncode else json.loads(process.stdout)["metrics"]["accuracy"]["value"]

    assert "not logged in" in try_code()
    assert try_code("--image", runtime) == 0.9
    add_runtime(scenario.organiser, scenario.task, "shell", runtime)
    environment |= {"BLINDRUN_URL": live_server.url, "BLINDRUN_TOKEN": create_token(scenario.owner, name="try")}
    assert "Choose one of: python, torch" in try_code("--runtime", "shell")
    assert try_code("--runtime", "shell", "--task", "yes-no") == 0.9
