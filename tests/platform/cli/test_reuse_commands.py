"""The `system` and `results` commands and those for editions, against a live server."""

import json
import tarfile
from uuid import uuid4

import pytest

from blindrun.client.api_client import SiteError
from blindrun.client.systems import read_system
from blindrun.export.jobs import run_export_jobs
from blindrun.models import Image, ResultsVersion, Submission
from blindrun.storage import blobs
from blindrun_tasks.errors import InputError
from tests.support.bundles import format_predictions
from tests.support.images import write_busybox_archive
from tests.support.package_index import write_files
from tests.support.results import create_scored_run, end_phase

pytestmark = pytest.mark.django_db(transaction=True)


def test_commands_describe_publish_and_reuse(scenario, run_command, bundle, tmp_path, monkeypatch):
    owner, organiser, submission_id = scenario.owner, scenario.organiser, create_scored_run(scenario).submission_id
    run_command(owner, "system", "describe", submission_id, "--paper-url", "https://example.org/paper")
    assert "paper_url: https://example.org/paper" in run_command(owner, "system", "describe", submission_id)
    url = json.loads(run_command(owner, "system", "publish", submission_id, "--licence", "MIT", "--json"))["url"]
    assert url in run_command(scenario.non_member, "system", "list", "yes-no")
    for _ in range(2):  # the second call completes the directory
        run_command(owner, "system", "download", submission_id, "-o", tmp_path / "system")
        assert read_system(tmp_path / "system").licence == "MIT"
        (tmp_path / "system/image.tar").unlink()
    with pytest.raises(InputError, match=r"lacks image\.tar"):
        read_system(tmp_path / "system")
    with pytest.raises(InputError, match="is not empty"):
        run_command(owner, "system", "download", url, "-o", tmp_path)
    manifest = tmp_path / "system/system.json"
    manifest.write_text(manifest.read_text().replace("image.tar", "../image.tar"))
    with pytest.raises(InputError, match=r"invalid at stages\.0\.image"):
        read_system(tmp_path / "system")

    run_command(organiser, "task", "new-edition", "yes-no", bundle, "--slug", "next")
    assert "Queued 1 run" in run_command(organiser, "task", "run-archived", "next", "--label", "2026")
    scenario.process_next_run()
    assert "2026 edition" in run_command(organiser, "leaderboard", "next")

    end_phase(scenario)
    with monkeypatch.context() as patch:
        patch.setattr("blindrun.cli.results_versions.print_status", lambda _: run_export_jobs())
        assert "Version 1 is current" in run_command(organiser, "results", "publish", "yes-no", "--author", "A")
    key = ResultsVersion.objects.get().key
    assert key in run_command(owner, "results", "list", "yes-no")
    run_command(owner, "results", "download", key, "--csv", "-o", tmp_path / "results.csv")
    assert "https://example.org/paper" in (tmp_path / "results.csv").read_text()
    run_command(organiser, "results", "withdraw", key)
    with pytest.raises(InputError, match="is withdrawn"):
        run_command(owner, "results", "cite", key)


def test_predictions_are_submitted_with_a_long_description(scenario, run_command, tmp_path):
    scenario.update_phase(accepts="both")
    (path := tmp_path / "predictions.jsonl").write_text(format_predictions("test"))
    with pytest.raises(SiteError, match="`paper_url`"):
        run_command(scenario.owner, "submit", "yes-no", path, "--paper-url", "file:///paper.pdf")
    options = ["--description", "é" * 5000, "--commit", "abcdef1", "--json"]
    submission = json.loads(run_command(scenario.owner, "submit", "yes-no", path, *options))
    assert (submission["description"], submission["commit"]) == ("é" * 5000, "abcdef1")


def test_docker_loads_an_image_that_is_stored_as_layers(scenario, run_command, docker_client, tmp_path):
    # Removing its only tag deletes the image, so no other test process may have the same one.
    archive = write_busybox_archive(tmp_path / "unique.tar", files={"marker": uuid4().hex})
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "parts", filter="data")
    (manifest,) = json.loads((tmp_path / "parts/manifest.json").read_text())
    parts = [blobs.store_blob(tmp_path / "parts" / name) for name in (manifest["Config"], *manifest["Layers"])]
    submission = scenario.submit()
    Image.objects.update(parts=parts)
    run_command(scenario.owner, "system", "download", submission.pk, "-o", tmp_path / "system")
    with (tmp_path / "system/image.tar").open("rb") as file:
        (image,) = docker_client.images.load(file)
    tag = f"blindrun-system:{scenario.image.archive[:12]}"
    assert tag in image.tags
    docker_client.api.remove_image(tag)


def test_try_retrains_a_system_and_gives_it_an_endpoint_only_on_request(
    scenario,
    run_command,
    docker_host,
    model_server,
    tmp_path,
    monkeypatch,
):
    stage = scenario.submit(training=True, command="cp $trainDataset/own.txt $outputDir")
    scenario.process_next_run()
    call = """wget -qO $outputDir/answer.json --post-data '{"prompt": "a"}' $OPENAI_BASE_URL/completions"""
    submission = scenario.submit(parent=stage.pk, command=f"cp $inputRun/own.txt $inputDataset/* $outputDir && {call}")
    Submission.objects.filter(pk=submission.pk).update(endpoint="llm")
    write_files(tmp_path, {"inputs/feed.xml": "<feed/>", "train/own.txt": "own data"})
    variables = {"DOCKER_HOST": docker_host, "XDG_CACHE_HOME": tmp_path / "cache", "OPENAI_BASE_URL": model_server.url}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    arguments = ["try", tmp_path / "inputs", "--system", submission.pk, "--output", tmp_path / "output", "--retrain"]
    with pytest.raises(InputError, match="--retrain needs training data"):
        run_command(scenario.owner, *arguments)
    arguments += ["--train", tmp_path / "train"]
    with pytest.raises(InputError, match="add --endpoint"):
        run_command(scenario.owner, *arguments)
    run_command(scenario.owner, *arguments, "--endpoint", "own-model")
    assert {path.name for path in (tmp_path / "output").iterdir()} == {"own.txt", "feed.xml", "answer.json"}
    assert [call.body["model"] for call in model_server.calls] == ["own-model"]

    monkeypatch.setattr("blindrun.cli.try_system.print_status", (notes := []).append)
    untrained = scenario.submit(command="touch $outputDir/empty")
    run_command(scenario.owner, "try", tmp_path / "inputs", "--system", untrained.pk, "--output", tmp_path / "other")
    assert "$trainDataset is empty" in notes[0]
