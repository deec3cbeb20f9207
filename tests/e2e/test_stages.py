"""Mounted models, stages and several slots, in real containers."""

import json
import subprocess

import pytest

from tests.support.bundles import GOOD_COMMAND, SMALL_STAGE_LIMITS, write_bundle
from tests.support.hub import COMMIT, MODEL, run_private_hub
from tests.support.images import write_busybox_archive
from tests.support.live_site import BLINDRUN, build_clean_environment, wait_until

# The path at which huggingface_hub looks up a model by name.
MODEL_DIRECTORY = "$HF_HUB_CACHE/models--some--model"
TRAIN_COMMAND = (
    f'set -e; test -z "$inputDataset"; test -s $trainDataset/train.jsonl; ! touch {MODEL_DIRECTORY}/x; '
    f"cp {MODEL_DIRECTORY}/snapshots/$(cat {MODEL_DIRECTORY}/refs/main)/* $outputDir"
)
PREDICT_COMMAND = f'test "$(ls $inputRun | xargs)" = "config.json model.safetensors" && {GOOD_COMMAND}'
SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.runs.resources import offer_resources
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
"""


@pytest.fixture
def downloads(monkeypatch):
    with run_private_hub() as (environment, requested_paths):
        for variable in environment.items():
            monkeypatch.setenv(*variable)
        yield requested_paths


@pytest.fixture
def paths(tmp_path):
    return {
        "bundle": str(write_bundle(tmp_path / "bundle", limits=SMALL_STAGE_LIMITS)),
        "archive": str(write_busybox_archive(tmp_path / "image.tar")),
    }


def get_ended_runs(site, expected_count):
    """Return the state and detail of the ended runs once there are `expected_count` or one has failed, else None."""
    runs = site.run_python("result = list(Run.objects.exclude(ended_at=None).values_list('state', 'detail'))")
    return runs if len(runs) == expected_count or any(state != "finished" for state, _ in runs) else None


def test_two_predictions_reuse_one_training_stage_and_model_download(downloads, production_site, paths):
    site = production_site
    pinned = site.run_python(
        SETUP_SCRIPT.format(**paths)
        + f"offer_resources(scenario.organiser, scenario.task, classes=[], models=[{MODEL!r}])\n"
        f"stage = scenario.submit(command={TRAIN_COMMAND!r}, training=True, models=[{MODEL!r}])\n"
        f"for _ in range(2): scenario.submit(command={PREDICT_COMMAND!r}, parent=stage.pk, models=[{MODEL!r}])\n"
        "result = stage.mounted_models"
    )
    assert pinned == {MODEL: COMMIT}
    with site.run_worker("one"):
        assert wait_until(lambda: get_ended_runs(site, 5)) == [["finished", ""]] * 5
    assert sum(path.endswith("model.safetensors") for path in downloads) == 1


def test_try_mounts_models_and_runs_stages_as_a_worker_does(downloads, docker_host, paths, tmp_path):
    def run_try(*options):
        command = [*BLINDRUN, "try", paths["bundle"], "--image", paths["archive"], "--json", *options]
        environment = build_clean_environment(DOCKER_HOST=docker_host, XDG_CACHE_HOME=str(tmp_path / "cache"))
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    trained = run_try("--training", "--model", MODEL, "--command", TRAIN_COMMAND, "--output", tmp_path / "stage")
    assert trained["output"] == {"config.json": 2, "model.safetensors": 11}
    assert (
        run_try("--input-run", tmp_path / "stage", "--command", PREDICT_COMMAND)["metrics"]["accuracy"]["value"] == 0.9
    )


def test_worker_with_two_slots_executes_two_runs_concurrently(production_site, paths):
    site = production_site
    site.run_python(SETUP_SCRIPT.format(**paths) + "for _ in range(3): scenario.submit(command='sleep 600')")

    def get_run_states():
        return sorted(site.run_python("result = [run.state for run in Run.objects.all()]"))

    with site.run_worker("two-slots", slots=2):
        wait_until(lambda: get_run_states() == ["queued", "running", "running"])
    assert get_run_states() == ["queued"] * 3
