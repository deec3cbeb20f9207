"""An organiser's custom evaluator, in real containers."""

import json
import subprocess

import pytest

from tests.support.bundles import (
    COPY_COMMAND,
    format_label_table,
    write_bundle,
    write_evaluator_bundle,
    write_jackknife_bundle,
    write_per_item_bundle,
)
from tests.support.images import write_busybox_archive
from tests.support.live_site import BLINDRUN, build_clean_environment, wait_until


@pytest.mark.parametrize("convention", ["tira", "codabench"])
def test_try_and_score_run_evaluator(tmp_path, docker_host, convention):
    def get_hit_count(*arguments):
        environment = build_clean_environment(DOCKER_HOST=docker_host)
        process = subprocess.run([*BLINDRUN, *arguments, "--json"], env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)["metrics"]["Hits"]["value"]

    bundle, image = (
        write_evaluator_bundle(tmp_path / "bundle", convention),
        write_busybox_archive(tmp_path / "image.tar"),
    )
    assert get_hit_count("try", bundle, "--image", image, "--command", COPY_COMMAND) == 2
    (tmp_path / "answers.txt").write_text("a\n")
    assert get_hit_count("score", bundle, tmp_path / "answers.txt") == 1


def test_jackknife_of_macro_f1_script_agrees_with_built_in_kind(tmp_path, docker_host):
    paths = []
    for error_count in (40, 42, 90):
        paths.append(tmp_path / str(error_count) / "answer.csv")
        paths[-1].parent.mkdir()
        paths[-1].write_text(format_label_table("test", error_count=error_count))

    def compare_runs(bundle):
        command, environment = (
            [*BLINDRUN, "compare", bundle, *paths, "--json"],
            build_clean_environment(DOCKER_HOST=docker_host),
        )
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    actual = compare_runs(write_jackknife_bundle(tmp_path / "wrapped", "codabench"))
    expected = compare_runs(write_bundle(tmp_path / "built-in"))
    for actual_run, expected_run in zip(actual["entries"], expected["entries"], strict=True):
        assert actual_run["score"]["value"] == pytest.approx(expected_run["score"]["value"], abs=1e-9)
        assert actual_run["score"] == pytest.approx(expected_run["score"], abs=0.015)
    for comparison in (actual, expected):
        assert [run["tied_with_best"] for run in comparison["entries"]] == [True, True, False]
        assert [pair["differences"]["macro_f1"]["p_value"] <= 0.05 for pair in comparison["pairs"]] == [False, True]


def test_per_item_values_give_an_interval_on_the_selected_track(tmp_path, docker_host):
    (tmp_path / "answer.csv").write_text(format_label_table("test", error_count=40))
    arguments = ["score", write_per_item_bundle(tmp_path / "bundle"), tmp_path / "answer.csv", "--track", "loss"]
    environment = build_clean_environment(DOCKER_HOST=docker_host)
    result = json.loads(subprocess.check_output([*BLINDRUN, *arguments, "--json"], env=environment))
    assert result["metrics"] == {"Loss": pytest.approx({"value": 10, "low": 7, "high": 13.3}, abs=0.3)}
    assert result["slices"]["lang=sq"]["Loss"]["value"] == 10


def test_score_with_evaluator_prints_no_unknown_item_count(tmp_path, docker_host):
    (tmp_path / "answers.txt").write_text("a\n")
    command = [*BLINDRUN, "score", write_evaluator_bundle(tmp_path / "bundle", "tira"), tmp_path / "answers.txt"]
    output = subprocess.check_output(command, env=build_clean_environment(DOCKER_HOST=docker_host), text=True)
    assert output.splitlines()[0] == "Words"


def test_evaluator_rejects_submission_with_its_message(tmp_path, docker_host):
    (tmp_path / "answer.csv").write_text(format_label_table("test") + "extra,yes\n")
    command = [*BLINDRUN, "score", write_jackknife_bundle(tmp_path / "bundle", "tira"), tmp_path / "answer.csv"]
    process = subprocess.run(
        command, env=build_clean_environment(DOCKER_HOST=docker_host), capture_output=True, text=True
    )
    assert process.returncode
    assert "rejected the submission. unknown id extra" in process.stderr


def test_only_evaluator_worker_gets_ground_truth_and_caches_none(production_site, tmp_path):
    site = production_site
    bundle, image = (
        write_evaluator_bundle(tmp_path / "bundle", "tira"),
        write_busybox_archive(tmp_path / "image.tar"),
    )
    spec = json.loads((bundle / "task.yaml").read_text())
    spec["evaluator"]["jackknife"] = {"truth": {"by": "line"}, "predictions": {"by": "line"}}
    (bundle / "task.yaml").write_text(json.dumps(spec))
    for path in bundle.glob("splits/*/input/words.txt"):
        path.write_text("".join(f"word-{index}\n" for index in range(24)))
    for split in ("smoke", "test"):
        words = (f"{split if index % 3 else 'word'}-{index}\n" for index in range(24))
        (bundle / f"splits/{split}/truth/gold.txt").write_text("".join(words))
    command = "cp $inputDataset/words.txt $outputDir/answers.txt"
    site.run_python(
        "from pathlib import Path; from tests.support.scenario import create_scenario\n"
        f"create_scenario(Path({str(bundle)!r}), Path({str(image)!r})).submit(command={command!r})"
    )
    with site.run_worker("plain"), site.run_worker("trusted", "--evaluator"):
        [metrics] = wait_until(
            lambda: site.run_python("result = [row.score.metrics for row in LeaderboardEntry.objects.all()]")
        )
    margin = 2.0687 * (23 * (1 / 3) * (2 / 3)) ** 0.5  # 24 blocks of one line, of which 8 are hits
    assert metrics["Hits"] == pytest.approx({"value": 8, "low": 8 - margin, "high": 8 + margin}, abs=1e-3)
    names = site.run_python("result = [attempt.worker.name for attempt in Attempt.objects.order_by('id')]")
    assert names == ["plain", "trusted"] * 2
    assert [path for worker in ("plain", "trusted") for path in (tmp_path / worker).rglob("gold.txt")] == []
