"""The `try` command, on a real Docker engine."""

import json
import os
import signal
import subprocess
import sys
import uuid
from types import SimpleNamespace

import pytest

from blindrun.cli.local import acquire_models
from blindrun_runners.images.load import load_image
from blindrun_tasks.errors import InputError
from tests.support.images import write_busybox_archive

PREDICT_SCRIPT = r"""#!/bin/sh
echo predicting
sed -E 's/.*"id": ?"([^"]*)".*/{"id": "\1", "label": "X"} &/; /awful/s/"X"/"rude"/; s/"X"/"kind"/; s/\} .*/}/' \
    "$1/items.jsonl" > "$2/predictions.jsonl"
"""
BLINDRUN = [sys.executable, "-m", "blindrun"]
LABELLED_WORDS = [("awful", "rude"), ("lovely", "kind")]


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    """A directory with a bundle that only its owner can read, and an image archive."""
    directory = tmp_path_factory.mktemp("try")
    rows = [
        f"{word} remark {uuid.UUID(int=index).hex},{label}" for index, (word, label) in enumerate(LABELLED_WORDS * 100)
    ]
    (directory / "table.csv").write_text("\n".join(["text,label", *rows]))
    options = ["--text", "text", "--label", "label", "--positive", "rude", "-o", "bundle"]
    subprocess.run([*BLINDRUN, "prepare", "table", "table.csv", *options], cwd=directory, umask=0o077, check=True)
    config = {"Entrypoint": ["/predict", "$inputDataset", "$outputDir"], "Labels": {"test": uuid.uuid4().hex}}
    write_busybox_archive(directory / "image.tar", files={"/predict": PREDICT_SCRIPT}, config=config)
    return directory


@pytest.fixture(scope="module")
def image(work_directory, docker_client):
    yield (image := load_image(docker_client, work_directory / "image.tar", max_unpacked_bytes=2**30))
    docker_client.api.remove_image(image)


@pytest.fixture
def start_try(work_directory, image, docker_host):
    def start_process(*arguments, **environment):
        return subprocess.Popen(
            [*BLINDRUN, "try", "bundle", "--image", image, *map(str, arguments)],
            cwd=work_directory,
            env=os.environ | {"DOCKER_HOST": docker_host} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start_process


def test_try_runs_and_scores_archive_without_importing_django(start_try, tmp_path):
    process = start_try("--image", "image.tar", "--json", "--output", tmp_path / "output", PYTHONPROFILEIMPORTTIME="1")
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr[-1000:]
    assert json.loads(stdout)["metrics"]["macro_f1"]["value"] == 1
    assert "predicting\n" in stderr
    assert [path.name for path in (tmp_path / "output").iterdir()] == ["predictions.jsonl"]
    imported_modules = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert imported_modules & {"docker", "django", "celery"} == {"docker"}


def test_try_runs_command_on_selected_split(start_try, work_directory):
    command = "wc -l < $inputDataset/items.jsonl; /predict $inputDataset $outputDir"
    stdout, stderr = start_try("--command", command, "--split", "test").communicate()
    assert int(stderr.split()[0]) == len((work_directory / "bundle/splits/test/truth.jsonl").read_text().splitlines())
    assert "macro_f1" in stdout


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--command", "exit 7"], "exit code 7"),
        (["--command", "/predict  "], "single quotes"),
        (["--image", "bundle"], "docker build -t system bundle"),
        (["--command", """echo '{"id": "nobody", "label": "rude"}' > $outputDir/predictions.jsonl"""], "nobody"),
        (["--image", "missing.tar"], "neither a file nor an image"),
        (["--image", "table.csv"], "docker save"),
        (["--split", "dev"], "no split"),
        (["--output", "bundle"], "not an empty directory"),
    ],
)
def test_try_failure_prints_hint_without_traceback(start_try, arguments, expected_message):
    process = start_try(*arguments, "--json")
    stdout, stderr = process.communicate()
    assert process.returncode == 1
    assert stdout == ""
    assert "Traceback" not in stderr
    assert expected_message in stderr


def test_sigint_removes_container_and_volumes(start_try, docker_client, image):
    process = start_try("--command", "echo started; sleep 600")
    assert process.stderr.readline() == "started\n"
    [container] = docker_client.api.containers(filters={"ancestor": image})
    process.send_signal(signal.SIGINT)
    assert process.communicate() == ("", "")
    assert process.returncode == 130
    owner_filter = {"label": f"blindrun.owner={container['Labels']['blindrun.owner']}"}
    assert not docker_client.api.containers(all=True, filters=owner_filter)
    assert not docker_client.api.volumes(filters=owner_filter)["Volumes"]


def test_try_accepts_starter_kit_directory(work_directory, image, docker_host):
    environment = os.environ | {"DOCKER_HOST": docker_host}
    subprocess.run([*BLINDRUN, "try", work_directory, "--image", image], env=environment, check=True)


@pytest.mark.parametrize("reference", ["Model", "lab/model"])
def test_similar_model_name_is_rejected_before_download(reference):
    task = SimpleNamespace(spec=SimpleNamespace(models=[f"lab/Model@{'a' * 40}"]))
    with pytest.raises(InputError, match="lists this model as lab/Model"), acquire_models(task, [reference], slug=""):
        pass
