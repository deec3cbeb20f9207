"""`docker push` and `blindrun submit`, with a real engine, registry, site and worker."""

import json
import os
import subprocess

import pytest

from blindrun_runners.images.load import has_image, load_image
from tests.support.bundles import GOOD_COMMAND, SMALL_STAGE_LIMITS, write_bundle
from tests.support.images import (
    build_busybox_layer,
    build_tar,
    make_member,
    write_busybox_archive,
    write_layers_archive,
)
from tests.support.live_site import BLINDRUN, build_clean_environment
from tests.support.registry import run_site_with_registry

SETUP_SCRIPT = """
from pathlib import Path
from blindrun.registry.names import get_team_repository
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
Phase.objects.update(quota=20, released=True)
result = create_token(scenario.owner, name="test"), *map(get_team_repository, (scenario.team, scenario.other_team))
"""


@pytest.fixture
def create_image(docker_client, tmp_path):
    """A function that loads a new image with a shared 3 MB layer and a unique 100 KB layer, and returns its ID."""
    weights, image_ids = build_tar([make_member("weights", os.urandom(3 << 20))]), []

    def create_image():
        layers = [build_busybox_layer(), weights, build_tar([make_member("code", os.urandom(100_000))])]
        image_ids.append(
            load_image(docker_client, write_layers_archive(tmp_path / "new.tar", layers), max_unpacked_bytes=2**30)
        )
        return image_ids[-1]

    yield create_image
    for image in image_ids:
        if has_image(docker_client, image):
            docker_client.api.remove_image(image, force=True)


def test_pushed_images_are_submitted_and_scored(tmp_path, docker_host, docker_client, create_image):
    def run_command(*command, expected_exit_code=0, **options):
        process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, **options)
        assert process.returncode == expected_exit_code, process.stderr
        assert "Traceback" not in process.stderr
        return process

    def submit(artifact, *options, command=GOOD_COMMAND, expected_exit_code=0):
        chunk_sizes.clear()
        process = run_command(
            *BLINDRUN,
            "submit",
            "yes-no",
            artifact,
            "--command",
            command,
            "--json",
            *options,
            expected_exit_code=expected_exit_code,
        )
        return json.loads(process.stdout or "null"), process.stderr

    with run_site_with_registry(tmp_path, docker_host) as (site, chunk_sizes):
        paths = {
            "bundle": str(write_bundle(tmp_path / "bundle", limits=SMALL_STAGE_LIMITS)),
            "archive": str(write_busybox_archive(tmp_path / "a.tar")),
        }
        token, team_repository, other_repository = site.run_python(SETUP_SCRIPT.format(**paths))
        directories = {"BLINDRUN_CLIENT_HOME": str(tmp_path / "client"), "DOCKER_CONFIG": str(tmp_path / "docker")}
        environment = build_clean_environment(
            DOCKER_HOST=docker_host, BLINDRUN_URL=site.url, BLINDRUN_TOKEN=token, **directories
        )

        # Push with `docker push`. The image is then removed from the engine, so the worker must download it from the
        # site.
        login = [
            "docker",
            "login",
            team_repository.partition("/")[0],
            "--username",
            "owner@example.org",
            "--password-stdin",
        ]
        run_command(*login, input="wrong", expected_exit_code=1)
        run_command(*login, input=token)
        first_image, name = create_image(), f"{team_repository}/system:v1"
        for tag in (name, f"{other_repository}/system:v1"):
            docker_client.api.tag(first_image, tag)
        assert "denied" in run_command("docker", "push", f"{other_repository}/system:v1", expected_exit_code=1).stderr
        run_command("docker", "push", name)
        assert sum(chunk_sizes) > 3 << 20
        run_command("docker", "logout", login[2])
        second_image = create_image()
        docker_client.api.tag(second_image, name)
        assert "differs between this machine and the registry" in submit(name, expected_exit_code=1)[1]
        docker_client.api.remove_image(first_image, force=True)
        docker_client.api.tag(second_image, f"{team_repository}/system:unpushed")
        docker_client.api.remove_image(name)
        manually_pushed, _ = submit(name)

        # Push with `blindrun submit`: only the changed layer is sent, and an untagged image stays untagged.
        third_image = create_image()
        pushed, stderr = submit(third_image, "--resources", "standard")
        assert 100_000 < sum(chunk_sizes) < 150_000
        assert "Uploading" not in stderr
        assert docker_client.images.get(third_image).tags == []
        training, stderr = submit(third_image, "--training", command="echo learnt > $outputDir/model")
        assert "has this image already" in stderr
        (tmp_path / "system").mkdir()
        (tmp_path / "system/Dockerfile").write_text(f"FROM {third_image}\nENV STAGE=second\n")
        command = f"grep learnt $inputRun/model && {GOOD_COMMAND}"
        child, stderr = submit(tmp_path / "system", "--parent", str(training["id"]), command=command)
        assert sum(chunk_sizes) < 50_000
        assert "Pushing" in stderr
        assert "Uploading" not in stderr
        assert "Pushing" in submit(f"{team_repository}/system:unpushed")[1]
        assert docker_client.images.get(second_image).tags == [f"{team_repository}/system:unpushed"]
        assert "offers no resource class 'huge'" in submit(third_image, "--resources", "huge", expected_exit_code=1)[1]
        assert "Push it first" in submit(f"{team_repository}/system:typo", expected_exit_code=1)[1]

        site.run_python(
            "from django.utils import timezone as t; Phase.objects.update(closes_at=t.now() + t.timedelta(minutes=4))"
        )
        stderr = submit(create_image())[1]
        assert "deadline is too near" in stderr
        assert "Uploading" in stderr
        assert chunk_sizes == []
        site.run_python("Phase.objects.update(closes_at=None)")
        site.registry.close()
        stderr = submit(create_image())[1]
        assert "could not push" in stderr
        assert "Uploading" in stderr

        built_image = site.run_python(f"result = Submission.objects.get(pk={child['id']}).image.image_id")
        docker_client.api.remove_image(built_image, force=True)  # also removes its untagged base
        with site.run_worker("worker"):
            for submission in (manually_pushed, pushed, child):
                ended_submission = json.loads(
                    run_command(*BLINDRUN, "logs", str(submission["id"]), "--follow", "--json").stdout
                )
                assert [run["kind"] for run in ended_submission["runs"]] == ["smoke", "hidden"]
                assert ended_submission["runs"][1]["results"][0]["metrics"]["macro_f1"]["value"] == 0.9
        if has_image(docker_client, built_image):
            docker_client.api.remove_image(built_image, force=True)
        assert "training" in run_command(*BLINDRUN, "runs", "yes-no").stdout
