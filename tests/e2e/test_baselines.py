"""Run a task's baselines from the organiser's page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.support.bundles import TEST_ITEM_COUNT, write_bundle
from tests.support.live_site import PASSWORD, Site
from tests.support.precomputed import add_predictions


@pytest.mark.slow
def test_queued_baselines_run_after_site_restart(tmp_path, docker_host, baseline_archive, open_page):
    invalid_baseline = {"name": "wrong", "system": "constant", "options": {"seed": "<b>one</b>"}}
    bundle = write_bundle(tmp_path / "bundle", baselines=[invalid_baseline, "constant"])
    with Site(tmp_path, docker_host) as site, site.run_worker("worker"):
        shutil.copy(baseline_archive, site.home / "baseline-small.tar")
        site.run_python(
            "from pathlib import Path; from blindrun.services.tasks.creation import create_task\n"
            f"organiser = User.objects.create_superuser('organiser@example.org', {PASSWORD!r})\n"
            f"create_task(organiser, Path({str(bundle)!r}), slug='task')"
        )
        page = open_page(site.url)
        page.goto("/tasks/task/organise/baselines/")
        page.get_by_label("Email").fill("organiser@example.org")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Run the baselines").click()
        expect(page.get_by_text("The baselines are queued.")).to_be_visible()
        site.stop()
        site.start()
        rows = page.locator("#baselines li")
        expect(rows.first).to_contain_text("seed must be an integer, not '<b>one</b>'")
        expect(rows.last.locator(".status")).to_have_text("finished", timeout=120_000)
        page.goto("/tasks/task/leaderboard/")
        expect(page.locator(".leaderboard tbody tr")).to_contain_text(["constant"])


@pytest.mark.slow
def test_click_replaces_precomputed_row_with_run_that_trains_once(tmp_path, docker_host, baseline_archive, open_page):
    baselines = ["ngram-stack", "constant", {"name": "one-command", "system": "ngram-stack"}]
    bundle = write_bundle(tmp_path / "bundle", baselines=baselines)
    add_predictions(bundle, "ngram-stack", error_count=100)
    with Site(tmp_path, docker_host) as site, site.run_worker("worker"):
        shutil.copy(baseline_archive, site.home / "baseline-small.tar")
        site.run_python(
            "from pathlib import Path; from blindrun.services.tasks.creation import create_task\n"
            "from blindrun.services.baselines.submission import submit_baseline\n"
            f"organiser = User.objects.create_superuser('organiser@example.org', {PASSWORD!r})\n"
            f"task = create_task(organiser, Path({str(bundle)!r}), slug='task')[0]\n"
            f"submit_baseline(organiser, task.phases.get(), task.spec.baselines[2], Path({str(baseline_archive)!r}))"
        )
        page = open_page(site.url)
        page.goto("/tasks/task/organise/baselines/")
        page.get_by_label("Email").fill("organiser@example.org")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        rows = page.locator("#baselines li")
        expect(rows.first).to_contain_text("precomputed")
        page.get_by_role("button", name="Run ngram-stack").click()
        expect(rows.nth(1)).to_contain_text("not run")
        page.get_by_role("button", name="Run the baselines").click()
        expect(rows.locator(".status")).to_have_text(["finished"] * 3, timeout=240_000)
        page.goto("/tasks/task/leaderboard/")
        expect(page.locator(".leaderboard .tag")).to_have_text(["baseline"] * 3)
        page.get_by_role("link", name="ngram-stack").click()
        expect(page.get_by_text("--load $inputRun")).to_be_visible()
        outputs = site.run_python(
            "import tarfile; from blindrun.storage.blobs import open_blob\n"
            "result = {}\n"
            "for run in Run.objects.exclude(submission__image=None):\n"
            "    archive = tarfile.open(fileobj=open_blob(run.predictions))\n"
            "    files = [archive.extractfile(name) for name in archive.getnames() if name.endswith('.jsonl')]\n"
            "    result.setdefault(run.team.name, {})[run.kind] = [file.read().decode() for file in files]"
        )
    assert outputs["ngram-stack"] == outputs["one-command"] | {"training": []}
    assert outputs["ngram-stack"]["hidden"][0].count('"score"') == TEST_ITEM_COUNT
    assert list(outputs["constant"]) == ["smoke", "hidden"]
