"""A real image tries to exfiltrate the hidden inputs through its log and scores, at each disclosure level."""

import base64
import gzip
import json

import pytest
from playwright.sync_api import expect

from tests.e2e.test_malicious_submissions import Participant
from tests.support.bundles import GOOD_COMMAND, SECRET, TEST_ITEM_COUNT, generate_items, write_bundle
from tests.support.confirmation import click_confirmation
from tests.support.images import write_busybox_archive
from tests.support.live_site import PASSWORD, Site

SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
scenario.organiser.set_password({password!r})
scenario.organiser.save()
result = create_token(scenario.owner, name="test")
"""
PRINT_INPUT = "gzip -c $inputDataset/items.jsonl | base64"
# Inverts the first n predictions, where n is the first byte of the last text. Before that, only the predictions at
# multiples of ten are wrong.
ENCODE_BYTE = (
    "n=$(tail -n 1 $inputDataset/items.jsonl | cut -d '\"' -f 8 | head -c 1 | od -An -tu1 | tr -d ' '); "
    'sed -i "1,${n}{s/yes/x/;s/no/yes/;s/\\"x/\\"no/}" $outputDir/predictions.jsonl'
)


def test_log_stays_hidden_until_it_is_revealed(tmp_path, docker_host, open_page):
    bundle, archive = write_bundle(tmp_path / "bundle"), write_busybox_archive(tmp_path / "image.tar")
    with Site(tmp_path, docker_host) as site:
        team = Participant(
            site, site.run_python(SETUP_SCRIPT.format(bundle=str(bundle), archive=str(archive), password=PASSWORD))
        )
        with site.run_worker("one"):
            submission = team.submit(archive.read_bytes(), f"{PRINT_INPUT}; {GOOD_COMMAND}; {ENCODE_BYTE}")
            run_id = team.wait_for_last_run(submission)["id"]

        def get_run_without_log():
            run = team.http.get(f"runs/{run_id}").json()
            assert run["status"] == "finished"
            assert run["log"] is None
            assert run["usage"] is None
            assert team.http.get(f"runs/{run_id}/output").status_code == 404
            assert team.wait_for_last_run(submission) == run
            return run

        page = open_page(site.url)
        page.goto("/accounts/login/?next=/tasks/yes-no/organise/")
        page.get_by_label("Email").fill("organiser@example.org")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        assert get_run_without_log()["level"] == "hidden"
        page.get_by_role("button", name="Show live scores").click()
        click_confirmation(page)
        expect(page.get_by_text("Live, rounded")).to_be_visible()
        assert get_run_without_log()["level"] == "live"

        site.run_python("Phase.objects.update(closes_at='2020-01-01T00:00Z')")
        page.reload()
        page.get_by_role("button", name="Publish the results").click()
        click_confirmation(page)
        expect(page.get_by_text("Published for final runs")).to_be_visible()
        (result,) = get_run_without_log()["results"]
        # The published accuracy does carry the byte: that is what the leak budget counts.
        byte = list(generate_items("test"))[-1]["text"].encode()[0]
        error_count = sum((index < byte) != (index % 10 == 0) for index in range(TEST_ITEM_COUNT))
        assert result["metrics"]["accuracy"]["value"] == pytest.approx(1 - error_count / TEST_ITEM_COUNT)
        page.get_by_role("link", name="Leak budget").click()
        expect(page.locator("#leak-budget")).to_contain_text("Live scores")

        page.goto(f"/tasks/yes-no/organise/runs/{run_id}/")
        page.get_by_role("button", name="Reveal the log and output").click()
        click_confirmation(page)
        expect(page.get_by_text("log revealed")).to_be_visible()
        log = team.http.get(f"runs/{run_id}").json()["log"]
        texts = [json.loads(line)["text"] for line in gzip.decompress(base64.b64decode(log)).splitlines()]
        assert sum(SECRET in text for text in texts) == TEST_ITEM_COUNT
