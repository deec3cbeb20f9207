"""The starter kit builds as downloaded, and its system learns each kind of task."""

import io
import json
import os
import subprocess
import sys
import uuid
import zipfile
from importlib.resources import files

import pytest

from blindrun.export.starter_kit import build_starter_kit
from blindrun.services.tasks.creation import create_task
from blindrun_baselines.runner import train_and_predict
from blindrun_baselines.systems import Constant
from blindrun_runners.images.load import load_image
from blindrun_tasks.declarations.kinds import get_kind
from blindrun_tasks.kinds import KINDS
from blindrun_tasks.sources.demo import get_demo_writers
from tests.support import bundles
from tests.support.downloads import read_download
from tests.support.live_site import BLINDRUN
from tests.support.target_bundles import TRACKS, compute_track_scores, write_target_bundle
from tests.tasks.pan_files import write_release


def run_prepare(*arguments):
    subprocess.run([*BLINDRUN, "prepare", *map(str, arguments)], check=True, capture_output=True)


def write_two_track_bundle(root):
    """Write two tracks with opposite labels under different names, so that one model cannot fit both."""
    bundles.write_bundle(root)
    tracks = [{"name": "plain", "positive": "yes"}, {"name": "flipped", "labels": ["a", "b"]}]
    (root / "task.yaml").write_text(json.dumps({"title": "Two", "labels": ["no", "yes"], "tracks": tracks}))
    for path in [root / "train/train.jsonl", *root.glob("splits/*/truth.jsonl")]:
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        flipped = [row | {"track": "flipped", "label": "ab"[row["label"] == "no"]} for row in rows]
        bundles.write_lines(path, [row | {"track": "plain"} for row in rows] + flipped)


def write_profiling_bundle(root):
    write_release(root.with_name("release"))
    run_prepare("pan21", root.with_name("release"), "-o", root)


def write_network_bundle(root):
    """Write a network task whose labels can be predicted only from the edges."""
    source, ids = root.with_name("network"), [uuid.uuid5(uuid.NAMESPACE_OID, str(index)).hex for index in range(200)]
    users = ({"id": user, "texts": [f"hello {index}"], "label": index % 2} for index, user in enumerate(ids))
    bundles.write_lines(source / "users.jsonl", users)
    edges = ({"source": user, "target": ids[index - step]} for index, user in enumerate(ids) for step in (2, 4, 6))
    bundles.write_lines(source / "edges.jsonl", edges)
    run_prepare("network", source, "-o", root)


def download_kit(organiser, bundle_directory, kit_directory):
    task = create_task(organiser, bundle_directory, slug="kit")[0]
    zipfile.ZipFile(io.BytesIO(read_download(build_starter_kit(organiser, task)))).extractall(kit_directory)


@pytest.fixture
def try_starter_kit(scenario, tmp_path, docker_host, docker_client, baseline_archive):
    """Return a function that builds the starter kit of a bundle and returns the JSON output of `blindrun try`."""
    environment, tag = os.environ | {"DOCKER_HOST": docker_host}, f"kit-{uuid.uuid4().hex}"
    base = load_image(docker_client, baseline_archive, max_unpacked_bytes=2**32)

    def build_and_try(write_bundle):
        write_bundle(tmp_path / "source")
        download_kit(scenario.organiser, tmp_path / "source", tmp_path / "kit")
        build = ["docker", "build", "-t", tag, "--build-arg", f"BASE={base}", "--label", tag, "kit"]
        subprocess.run(build, cwd=tmp_path, env=environment, check=True)
        try:
            command = [*BLINDRUN, "try", "kit/bundle", "--image", tag, "--json"]
            return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))
        finally:
            docker_client.api.remove_image(tag, noprune=True)

    return build_and_try


@pytest.mark.parametrize("kind", KINDS)
def test_starter_template_of_each_kind_exists(kind):
    template = files("blindrun.export.starter_kit") / "files" / f"{get_kind(kind).starter.template}.py-tpl"
    assert template.is_file()


@pytest.mark.parametrize("kinds", [*((kind,) for kind in TRACKS), tuple(TRACKS)], ids="+".join)
def test_kit_beats_constant_and_shows_prediction_format(scenario, tmp_path, kinds):
    kit, output_directory = tmp_path / "kit", tmp_path / "output"
    download_kit(scenario.organiser, write_target_bundle(tmp_path / "source", kinds), kit)
    directories = kit / "bundle/train", kit / "bundle/splits/smoke/input", output_directory
    train_and_predict(Constant(), *directories)
    constant_scores = compute_track_scores(tmp_path / "source", output_directory)
    environment = dict(zip(("trainDataset", "inputDataset", "outputDir"), map(str, directories), strict=True))
    subprocess.run([sys.executable, "-S", kit / "system.py"], env=os.environ | environment, check=True)
    scores = compute_track_scores(tmp_path / "source", output_directory)
    assert all(scores[kind] > constant_scores[kind] + 0.2 for kind in kinds), (scores, constant_scores)

    predictions = map(json.loads, (output_directory / "predictions.jsonl").read_text().splitlines())
    examples = [json.loads(line) for line in (kit / "README.md").read_text().splitlines() if line.startswith("{")]
    assert {row["track"]: row.keys() for row in examples} == {row["track"]: row.keys() for row in predictions}


def test_kit_learns_labels_that_are_json_numbers(scenario, tmp_path):
    kit = tmp_path / "kit"
    download_kit(scenario.organiser, write_target_bundle(tmp_path / "source", ("multilabel", "classification")), kit)
    tracks = [{"name": field, "field": field, "labels": ["0", "1"], "positive": None} for field in ("label", "labels")]
    (kit / "tracks.json").write_text(json.dumps(tracks))
    rows = [{"id": text, "text": text, "label": label, "labels": [label]} for label, text in enumerate(["no", "yes"])]
    for name in ("train.jsonl", "items.jsonl"):
        bundles.write_lines(tmp_path / name, rows)
    environment = dict.fromkeys(("trainDataset", "inputDataset", "outputDir"), str(tmp_path))
    subprocess.run([sys.executable, "-S", kit / "system.py"], env=os.environ | environment, check=True)
    predictions = map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines())
    assert [row[row["track"]] for row in predictions] == ["0", "1", ["0"], ["1"]]


def test_kit_learns_each_track(try_starter_kit):
    tracks = try_starter_kit(write_two_track_bundle)["tracks"]
    assert {name: track["metrics"]["accuracy"]["value"] for name, track in tracks.items()} == {
        "plain": 0.9,
        "flipped": 0.9,
    }


@pytest.mark.parametrize(
    ("write_bundle", "metric"),
    [
        (get_demo_writers(None)["sample-bias"], "bias_auc"),
        (write_profiling_bundle, "mean_accuracy"),
        (write_network_bundle, "macro_f1"),
    ],
    ids=["bias", "profiling", "network"],
)
def test_kit_scores_above_chance(try_starter_kit, write_bundle, metric):
    assert try_starter_kit(write_bundle)["metrics"][metric]["value"] > 0.7


def test_try_lists_output_when_kit_has_no_evaluator(try_starter_kit):
    result = try_starter_kit(lambda root: bundles.write_evaluator_bundle(root, "tira"))
    assert list(result["output"]) == ["files.txt"]
    assert result["metrics"] == {}
