import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from operator import itemgetter

import pytest

from blindrun_runners.sandbox import Sandbox

SANDBOX_SCRIPT = """
import pickle, sys
from blindrun_runners.engine.docker_api import connect
from blindrun_runners.sandbox import Sandbox
host, owner, job, output = pickle.load(sys.stdin.buffer)
Sandbox(connect(host), owner=owner).run(job, output, on_log=lambda text: print(text, flush=True))
"""


def test_no_files_persist_between_runs(run):
    run("touch $outputDir/a /tmp/a /dev/shm/a")
    result = run("find $outputDir /tmp /dev/shm -type f")
    assert result.log == ""
    assert result.files == {}


def test_clean_up_prepares_pause_container_for_next_run(run, sandbox, job, list_resources):
    run("true")
    sandbox.clean_up(job.limits)
    prepared = set(list_resources())
    assert len(prepared) == 2
    run("true")
    assert [name[-4:] for name in set(list_resources()) - prepared] == ["-run"]
    sandbox.clean_up()
    assert list_resources() == []


def test_pause_container_is_removed_after_run_container(run, sandbox, docker_client, monkeypatch):
    """Podman rejects the other order, and lists the oldest container first. Docker accepts both."""
    run("true")
    api, removed_roles = docker_client.api, []
    list_containers, remove_container = api.containers, api.remove_container

    def record_removal(container, **options):
        removed_roles.append(api.inspect_container(container)["Name"].rpartition("-")[2])
        remove_container(container, **options)

    monkeypatch.setattr(
        api, "containers", lambda **options: sorted(list_containers(**options), key=itemgetter("Names"))
    )
    monkeypatch.setattr(api, "remove_container", record_removal)
    sandbox.clean_up()
    assert removed_roles == ["run", "holder"]


def test_prepared_pause_container_with_other_limits_is_replaced(run, sandbox, job):
    sandbox.clean_up(job.limits)
    assert len(run("head -c 3000000 /dev/zero > $outputDir/a", output_mb=3).files["a"]) == 3_000_000


def test_removed_pause_container_is_replaced(run, sandbox, job, list_resources, docker_client):
    sandbox.clean_up(job.limits)
    docker_client.api.remove_container(list_resources()[0].lstrip("/"), force=True)
    assert run("touch $outputDir/a").files == {"a": b""}


def test_exit_removes_all_resources_despite_image_labels(
    docker_client, owner, list_resources, job, make_image, tmp_path
):
    image = make_image(Labels={"blindrun.owner": "another"}, Volumes={"/data": {}, "/tmp": {}})
    volumes = []

    def interrupt(_):
        container = next(name for name in list_resources() if name.endswith("run")).lstrip("/")
        mounts = docker_client.api.inspect_container(container)["Mounts"]
        volumes.extend(mount["Name"] for mount in mounts if mount["Type"] == "volume")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Sandbox(docker_client, owner=owner) as sandbox:
        sandbox.run(replace(job, image=image, command="echo; sleep 600"), tmp_path / "out.tar", on_log=interrupt)
    assert list_resources() == []
    assert len(volumes) >= 2
    assert not docker_client.api.volumes(filters={"name": volumes})["Volumes"]


def test_copies_of_private_inputs_are_removed(run, sandbox, job, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    job.input_dir.chmod(0o700)
    run("true")
    assert len(list(tmp_path.glob("blindrun-*"))) == 1
    sandbox.clean_up()
    assert list(tmp_path.glob("blindrun-*")) == []


def test_remove_orphans_removes_only_resources_of_same_owner(
    docker_client, sandbox, owner, list_resources, job, make_image
):
    labelled_container = docker_client.containers.create(make_image(Labels={"blindrun.owner": owner}), "true")
    sandbox.clean_up(job.limits)
    retained = sorted(list_resources())
    with Sandbox(docker_client, owner=owner) as predecessor, Sandbox(docker_client, owner=owner + "2") as other_sandbox:
        predecessor.clean_up(job.limits)
        other_sandbox.clean_up(job.limits)
        assert len(list_resources()) == len(retained) + 2
        sandbox.remove_orphans()
        assert sorted(list_resources()) == retained
        assert len(docker_client.api.containers(filters={"label": f"blindrun.owner={owner}2"})) == 1
    labelled_container.remove()


def test_containers_do_not_outlive_a_killed_process(docker_host, owner, list_resources, job, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", SANDBOX_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        pickle.dump((docker_host, owner, replace(job, command="echo up; sleep 600"), tmp_path / "o"), process.stdin)
        process.stdin.close()
        assert process.stdout.readline() == b"up\n"
        assert len(list_resources()) == 3
        process.kill()
    for _ in range(600):
        if not list_resources():
            break
        time.sleep(0.1)
    assert list_resources() == []
