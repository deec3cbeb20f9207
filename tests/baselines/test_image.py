import json
import shlex
import shutil
import subprocess
import tarfile

import pytest

from blindrun.services.images import baseline_images
from blindrun_runners.engine.docker_api import run_and_read_output
from tests.support.bundles import write_lines
from tests.support.hub import MODEL, run_private_hub
from tests.support.live_site import BLINDRUN, build_clean_environment
from tests.support.tiny_models import generate_texts, save_tiny_model


def test_image_trains_and_predicts_offline_on_read_only_root(baseline_archive, docker_client, task_directory):
    with baseline_archive.open("rb") as archive:
        (image,) = docker_client.images.load(archive)
    steps = [f"printf %s {shlex.quote(path.read_text())} >{path.name}" for path in task_directory.iterdir()]
    steps += ["blindrun-baseline char-ngram --train . -i . -o .", "cat predictions.jsonl"]
    output = run_and_read_output(
        docker_client,
        image.id,
        ["sh", "-ec", "\n".join(["cd /tmp", *steps])],
        user="1234",
        read_only=True,
        tmpfs={"/tmp": ""},
    )
    assert [json.loads(line)["label"] for line in output.splitlines()] == ["fruit", "tool"]


def test_second_call_reuses_cached_archive(baseline_archive, docker_host):
    messages, modified_ns = [], baseline_archive.stat().st_mtime_ns
    cached_archive = baseline_images.build_baseline_archive(
        docker_host, baseline_archive.parent, on_status=messages.append
    )
    assert cached_archive == baseline_archive
    assert cached_archive.stat().st_mtime_ns == modified_ns
    assert messages == []


def test_source_change_reuses_library_layers(baseline_archive, docker_host, tmp_path, monkeypatch):
    def read_layer_ids(archive):
        with tarfile.open(archive) as saved:
            return json.load(saved.extractfile("config.json"))["rootfs"]["diff_ids"]

    for libraries in baseline_archive.parent.glob("libraries-small-*"):
        shutil.copy(libraries, tmp_path)
    monkeypatch.setattr(baseline_images, "PACKAGES", baseline_images.PACKAGES[:1])
    messages = []
    changed = baseline_images.build_baseline_archive(docker_host, tmp_path, on_status=messages.append)
    (*library_layers, source_layer), (*original_library_layers, original_source_layer) = (
        read_layer_ids(changed),
        read_layer_ids(baseline_archive),
    )
    assert library_layers == original_library_layers
    assert messages == []
    assert source_layer != original_source_layer


@pytest.mark.slow
def test_full_image_runs_neural_systems_on_mounted_model_in_one_run_and_in_stages(docker_host, pytestconfig, tmp_path):
    cache = pytestconfig.cache.mkdir("full-baseline-image")
    archive = baseline_images.build_baseline_archive(
        docker_host, cache, baseline_images.ImageSize.FULL, on_status=print
    )
    bundle = tmp_path / "bundle"
    for name, count, text_options in (("train", 200, {}), ("shots", 40, {"lang": "de", "shot": True})):
        write_lines(bundle / "train" / f"{name}.jsonl", create_records(name, *generate_texts(count, **text_options)))
    smoke = create_records("smoke", *generate_texts(40, lang="de", seed=1))
    write_lines(bundle / "splits/smoke/truth.jsonl", ({"id": line["id"], "label": line.pop("label")} for line in smoke))
    write_lines(bundle / "splits/smoke/input/items.jsonl", smoke)
    (bundle / "task.yaml").write_text(f"{{title: Tiny, labels: [0, 1], splits: [smoke], models: [{MODEL}]}}")
    save_tiny_model(tmp_path / "model")

    with run_private_hub({path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}) as (hub, _):
        environment = build_clean_environment(DOCKER_HOST=docker_host, XDG_CACHE_HOME=tmp_path / "cache", **hub)
        environment.pop("HF_HUB_OFFLINE", None)

        def try_command(command, *extra_arguments):
            arguments = [
                "try",
                bundle,
                "--image",
                archive,
                "--model",
                MODEL,
                "--json",
                "--command",
                command,
                *extra_arguments,
            ]
            process = subprocess.run([*BLINDRUN, *map(str, arguments)], env=environment, capture_output=True, text=True)
            assert process.returncode == 0, process.stderr
            return json.loads(process.stdout)["metrics"].get("accuracy", {}).get("value")

        finetune = f"blindrun-baseline finetune --set model={MODEL} epochs=6 shot_epochs=12"
        finetune += " learning_rate=0.003 shot_learning_rate=0.003"
        single_run = try_command(f"{finetune} variant=mma")
        try_command(finetune, "--training", "--output", tmp_path / "stage")
        continued = try_command(f"{finetune} variant=mma base=$inputRun", "--input-run", tmp_path / "stage")
        loaded = try_command("blindrun-baseline finetune --load $inputRun", "--input-run", tmp_path / "stage")
        other_systems = {
            "gae": "threshold=0.3 size=32",
            "hagnn": f"model={MODEL} layer=sage threshold=0.9 held_out=0",
            "keyword-lstm": "keywords=yake epochs=10 learning_rate=0.02 patience=3",
            "debias": f"model={MODEL} epochs=6 learning_rate=0.003 strategy=v1 keywords=gradients top=1",
        }
        scores = {
            name: try_command(f"blindrun-baseline {name} --set {settings}") for name, settings in other_systems.items()
        }
    assert min(scores.values()) >= 0.7, scores
    assert continued == single_run >= 0.85
    assert loaded >= 0.85


def create_records(part, texts, labels):
    return [
        {"id": f"{part}-{index}", "text": str(text), "lang": text.lang, "label": label}
        for index, (text, label) in enumerate(zip(texts, labels, strict=True))
    ]
