"""Reuse with real containers and a browser: a published system, citable results, and a new edition."""

import csv
import json
import shutil
import subprocess
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.bundles import GOOD_COMMAND, SMALL_STAGE_LIMITS, write_bundle
from tests.support.confirmation import click_confirmation
from tests.support.hub import MODEL, run_private_hub
from tests.support.images import write_busybox_archive
from tests.support.live_site import BLINDRUN, PASSWORD, build_clean_environment, wait_until

TRAIN_COMMAND = "wc -l < $trainDataset/train.jsonl > $outputDir/count"
# The second stage needs the trained output and both kinds of model, and the third only copies its predictions.
PREDICT_COMMAND = (
    "echo trained on $(cat $inputRun/count) && test -s $inputRun/count && "
    f"cat $HF_HUB_CACHE/models--team--own/snapshots/*/weights $HF_HUB_CACHE/models--some--model/refs/main && "
    f"{GOOD_COMMAND}"
)
SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.runs.resources import offer_resources
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
offer_resources(scenario.organiser, scenario.task, classes=[], models=[{model!r}])
for user in (scenario.owner, scenario.organiser):
    user.set_password({password!r}), user.save()
scenario.submit(command={train!r}, training=True)
result = [create_token(user, name="test") for user in (scenario.owner, scenario.organiser)]
"""
END_PHASE_SCRIPT = "Phase.objects.filter(task__slug='yes-no').update(closes_at='2020-01-01T00:00Z')"


@pytest.fixture
def hub(monkeypatch):
    with run_private_hub() as (environment, _):
        for variable in environment.items():
            monkeypatch.setenv(*variable)
        yield


def sign_in(page, email):
    page.goto("/accounts/login/")
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").first.fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    return page


def test_systems_and_results_are_reused_without_an_account(hub, production_site, open_page, docker_client, tmp_path):
    site, bundle = production_site, write_bundle(tmp_path / "bundle", limits=SMALL_STAGE_LIMITS)
    archive = write_busybox_archive(tmp_path / "image.tar")
    values = {"bundle": str(bundle), "archive": str(archive), "model": MODEL, "password": PASSWORD}
    owner_token, organiser_token = site.run_python(SETUP_SCRIPT.format(**values, train=TRAIN_COMMAND))

    def run_command(*arguments, token="", expected_status=0):
        directories = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "BLINDRUN_CLIENT_HOME": str(tmp_path / "client")}
        credentials = {"BLINDRUN_URL": site.url, "BLINDRUN_TOKEN": token} if token else {}
        environment = build_clean_environment(DOCKER_HOST=site.docker_host, **directories, **credentials)
        command = [*BLINDRUN, *map(str, arguments)]
        process = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == expected_status, process.stderr
        return process

    (tmp_path / "weights").write_text("own weights\n")
    run_command("model", "upload", "yes-no", "own", "weights", token=owner_token)
    options = ["--parent", 1, "--model", MODEL, "--model", "team/own", "--command", PREDICT_COMMAND]
    run_command("submit", "yes-no", archive, *options, "--commit", "abcdef1", token=owner_token)
    owner = sign_in(open_page(site.url), "owner@example.org")
    owner.goto("/tasks/yes-no/submit/")
    owner.get_by_label("Or an image that you have uploaded before").select_option(index=1)
    owner.get_by_label("Command").fill("cp $inputRun/* $outputDir")
    owner.get_by_label("Parent").select_option("2")
    owner.get_by_text("Description and links").click()
    owner.get_by_label("Description").fill("Reads the first word.")
    owner.get_by_label("Source URL").fill("https://example.org/system")
    owner.locator("form[data-upload] button.primary").click()
    with site.run_worker("one"):
        expect(owner.locator('[data-split="hidden"] .status')).to_have_text("finished")
        owner.get_by_role("link", name="Edit the description").click()
        owner.get_by_label("Commit").fill("main")
        owner.get_by_role("button", name="Save").click()
        expect(owner.get_by_text("Enter a commit hash")).to_be_visible()
        owner.get_by_label("Commit").fill("1234567")
        owner.get_by_role("button", name="Save").click()
        owner.get_by_role("link", name="Download or publish").click()
        owner.get_by_label("Licence").fill("MIT")
        owner.get_by_role("button", name="Publish").click()
        click_confirmation(owner)
        expect(owner.get_by_text("Reads the first word.")).to_be_visible()
        system_url = owner.url

        site.run_python(END_PHASE_SCRIPT)
        organiser = sign_in(open_page(site.url), "organiser@example.org")
        organiser.goto("/tasks/yes-no/organise/phases/1/versions/")
        organiser.get_by_label("Authors").fill("Example, Alex")
        organiser.get_by_role("button", name="Publish the results and create a version").click()
        click_confirmation(organiser)
        expect(organiser.get_by_role("link", name="archive.zip")).to_be_visible()
        results_url = organiser.url

        organiser.goto("/tasks/yes-no/organise/editions/")
        organiser.get_by_label("Format").first.select_option("bundle")
        organiser.get_by_label("File").set_input_files(shutil.make_archive(tmp_path / "next", "zip", bundle))
        organiser.get_by_role("button", name="Upload").click()
        organiser.get_by_label("Short name").fill("next")
        organiser.get_by_role("button", name="Create the edition").click()
        organiser.get_by_role("link", name="Edit Test").click()
        organiser.get_by_label("Name of an earlier edition").fill("2026")
        organiser.get_by_role("button", name="Queue the runs").click()
        click_confirmation(organiser)
        expect(organiser.get_by_text("Queued 1 run")).to_be_visible()
        (row,) = wait_until(lambda: organiser.request.get("/api/tasks/next/leaderboard").json()["rows"])
        assert (row["edition"], row["rank"], row["metrics"]["accuracy"]["value"]) == ("2026", None, 0.9)
        organiser.goto("/tasks/next/leaderboard/")
        expect(organiser.get_by_text("2026 edition")).to_be_visible()

    assert "author = {Example, Alex}" in run_command("results", "cite", results_url).stdout
    run_command("results", "download", results_url, "-o", "results.zip")
    zipfile.ZipFile(tmp_path / "results.zip").extractall(tmp_path / "results")
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=tmp_path / "results", check=True)
    assert next(csv.DictReader((tmp_path / "results/results.csv").open(encoding="utf-8-sig")))["commit"] == "1234567"

    (tmp_path / "texts.csv").write_text("text\nyes indeed\nno way\n")
    process = run_command("try", "texts.csv", "--system", system_url, "--output", "predictions")
    assert "trained on 20\nown weights" in process.stderr
    predictions = list(map(json.loads, (tmp_path / "predictions/predictions.jsonl").read_text().splitlines()))
    assert predictions == [{"id": "1", "label": "yes"}, {"id": "2", "label": "no"}]

    site.run_python("Task.objects.update(terms='Do not share the data.')")
    run_command("system", "download", system_url, "-o", "system")
    assert {path.name for path in (tmp_path / "system").iterdir()} == {"system.json", "image.tar", "model-own.tar"}
    assert (
        "--train" in run_command("try", "texts.csv", "--system", "system", "--output", "new", expected_status=1).stderr
    )
    assert (
        json.loads(run_command("try", bundle, "--system", "system", "--json").stdout)["metrics"]["accuracy"]["value"]
        == 0.9
    )
    with (tmp_path / "system/image.tar").open("rb") as file:
        assert docker_client.images.load(file)

    run_command("system", "withdraw", 3, token=organiser_token)
    assert "withdrawn" in run_command("try", bundle, "--system", system_url, expected_status=1).stderr
