import tarfile
import uuid
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest

from blindrun_runners.images.load import load_image
from blindrun_runners.job import Job, SandboxLimits
from blindrun_runners.sandbox import Sandbox
from tests.support.images import build_busybox_layer, build_tar, write_layers_archive

LIMITS = SandboxLimits(cpus=1, memory_mb=64, time_s=60, output_mb=1, output_files=10, tmp_mb=4)


@pytest.fixture(scope="session")
def make_image(docker_client, tmp_path_factory):
    """A factory that loads an image of busybox, a layer of `members`, and Docker's `config` keys."""
    image_ids, unique_label = set(), {"test": uuid.uuid4().hex}

    def make(*members, **config):
        config["Labels"] = unique_label | config.get("Labels", {})
        path = tmp_path_factory.mktemp("image") / "image.tar"
        write_layers_archive(path, [build_busybox_layer(), *([build_tar(members)] if members else [])], config=config)
        image_ids.add(image := load_image(docker_client, path, max_unpacked_bytes=2**30))
        return image

    yield make
    for image in image_ids:
        docker_client.api.remove_image(image)


@pytest.fixture(scope="session")
def busybox(make_image):
    return make_image()


@pytest.fixture
def owner():
    return f"test {uuid.uuid4()}"


@pytest.fixture
def list_resources(docker_client, owner):
    """A function that returns the names of the containers and volumes that have the label of `owner`."""

    def list_resources():
        filters = {"label": f"blindrun.owner={owner}"}
        containers = [container["Names"][0] for container in docker_client.api.containers(all=True, filters=filters)]
        return containers + [volume["Name"] for volume in docker_client.api.volumes(filters=filters)["Volumes"] or []]

    return list_resources


@pytest.fixture
def sandbox(docker_client, owner):
    with Sandbox(docker_client, owner=owner) as sandbox:
        yield sandbox


@pytest.fixture
def job(busybox, tmp_path):
    for name in ("input", "train"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "data.txt").write_text(f"{name} data\n")
    return Job(busybox, "", tmp_path / "input", tmp_path / "train", LIMITS)


@pytest.fixture
def run(sandbox, job, tmp_path):
    """A function that runs a command and returns the fields of its JobResult and its output `files`.

    Other keyword arguments override LIMITS.
    """

    def run(command="", *, image=job.image, input_run_dir=None, cancel=None, on_log=None, **limits):
        modified_job = replace(job, image=image, command=command, input_run_dir=input_run_dir)
        output_path = tmp_path / "output.tar"
        result = sandbox.run(
            replace(modified_job, limits=replace(LIMITS, **limits)), output_path, cancel=cancel, on_log=on_log
        )
        with tarfile.open(output_path) as tar:
            assert all(member.isreg() for member in tar)
            return SimpleNamespace(
                **asdict(result), files={member.name: tar.extractfile(member).read() for member in tar}
            )

    return run
