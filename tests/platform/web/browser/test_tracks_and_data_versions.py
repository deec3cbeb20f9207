"""A task with three tracks in the browser: its quotas, final runs and versions of the training data."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from blindrun.models import Phase
from blindrun.services.runs import scoring
from blindrun.services.submissions.creation import submit
from blindrun.services.tasks.creation import create_task
from tests.support.clock import get_midday_time_zone
from tests.support.tracks import create_predictions_file, write_track_bundle


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_track_bundle(tmp_path_factory.mktemp("tracks") / "bundle")


def test_organiser_sets_quotas_and_corrects_data_and_team_chooses_a_final_run(scenario, visit, tmp_path):
    organiser_page = visit(f"/tasks/yes-no/organise/phases/{scenario.phase.pk}/", scenario.organiser)
    organiser_page.get_by_label("Runs per team and day").fill("1")
    organiser_page.get_by_label("Count these runs for each track separately").check()
    organiser_page.get_by_role("button", name="Save").first.click()
    expect(organiser_page.locator("main")).to_contain_text("10 on each track, 1 a day")
    scenario.update_phase(accepts=Phase.Accepts.BOTH, released=True, time_zone=get_midday_time_zone())
    submission = scenario.submit(create_predictions_file(tmp_path))
    scoring.score_run(submission.runs.get().pk)

    (path := tmp_path / "fixes.csv").write_text("id,track,label,text\nnew-1,a,yes,A new text\n")
    organiser_page.goto("/tasks/yes-no/organise/training-data/")
    organiser_page.get_by_label("File", exact=True).set_input_files(path)
    organiser_page.get_by_label("Note").fill("One more example.")
    organiser_page.get_by_label("Only check the file").check()
    organiser_page.get_by_role("button", name="Upload").click()
    expect(organiser_page.locator("main")).to_contain_text("Nothing is released yet")
    organiser_page.get_by_label("File", exact=True).set_input_files(path)
    organiser_page.get_by_role("button", name="Upload").click()
    expect(organiser_page.locator("#version-2")).to_contain_text("One more example.")
    organiser_page.get_by_text("Withdraw this version").click()
    organiser_page.get_by_label("Reason").fill("It lacked an example.")
    organiser_page.get_by_role("button", name="Withdraw version 1").click()
    expect(organiser_page.locator("#version-1")).to_contain_text("It lacked an example.")
    file = create_predictions_file(tmp_path, ["a"])
    scoring.score_run(submit(scenario.other_user, scenario.other_team, scenario.phase, file, track="a").runs.get().pk)

    page = visit(submission.get_absolute_url(), scenario.owner, phone=True)
    page.get_by_role("button", name="Choose on the track b").click()
    expect(page.get_by_role("button", name="Remove on the track b")).to_be_visible()
    page.goto("/tasks/yes-no/team/")
    expect(page.locator("main")).to_contain_text("c: 9 runs left, none of them today")
    page.goto("/tasks/yes-no/data/")
    expect(page.get_by_role("link", name="Download version")).to_have_text(["Download version 2"])
    page.goto("/tasks/yes-no/leaderboard/")
    expect(page.locator("table .tag", has_text="data v")).to_have_text(["data v1", "data v2"])


def test_correction_adds_an_item_to_one_track(scenario, visit, bundle, tmp_path):
    root = shutil.copytree(bundle, tmp_path / "bundle")
    truth_path, corrected_path = root / "splits/test/truth.jsonl", bundle / "splits/test/truth.jsonl"
    *lines, omitted_line = truth_path.read_text().splitlines(keepends=True)
    truth_path.write_text("".join(lines))
    create_task(scenario.organiser, root, slug="partial")
    page = visit("/tasks/partial/organise/data/test/", scenario.organiser)
    page.get_by_label("Corrected truth").set_input_files(corrected_path)
    page.get_by_role("button", name="Preview the changes").click()
    record = json.loads(omitted_line)
    expect(page.locator("tbody :is(th, td)")).to_have_text(
        [record["id"], record["track"], "not in this track", record["label"]]
    )
    page.get_by_role("button", name="Replace and rescore").click()
    expect(page.locator("main")).to_contain_text("Replaced the truth of “test”: 1 label changed")
