"""The commands that call the API, against a live server."""

import json
import re
import shutil

import pytest

from blindrun.client.api_client import SiteError
from blindrun.core.schemas.tasks import TaskOut
from blindrun.models import Announcement, Phase, Team
from blindrun.services.tokens import create_token
from blindrun_tasks.errors import InputError
from tests.support import bundles
from tests.support.api import create_api_client
from tests.support.images import write_busybox_archive
from tests.support.precomputed import add_predictions, score_queued_runs, update_spec
from tests.support.results import end_phase

pytestmark = pytest.mark.django_db(transaction=True)
SLUG = "yes-no"


def test_task_commands_print_text_and_unchanged_json(scenario, run_command, bundle, tmp_path):
    Announcement.objects.create(task=scenario.task, title="News", body="Read this.")
    owner_client = create_api_client(scenario.owner)
    expected = owner_client.get(f"/api/tasks/{SLUG}").json()
    expected["announcements"] = owner_client.get(f"/api/tasks/{SLUG}/announcements").json()
    assert run_command(scenario.owner, "task", "show", SLUG, "--json") == json.dumps(expected) + "\n"
    assert "News\nRead this." in run_command(scenario.owner, "task", "show", SLUG)
    assert json.loads(run_command(scenario.owner, "task", "list", "--json")) == {
        "tasks": owner_client.get("/api/tasks").json()
    }
    summary = json.loads(run_command(scenario.owner, "task", "pull", SLUG, "-o", tmp_path / "kit", "--json"))
    assert list(summary) == ["task", "folder", "written", "kept"]
    assert "Created the draft yes-or-no" in run_command(scenario.organiser, "task", "push", bundle)
    assert "Updated the draft" in run_command(scenario.organiser, "task", "push", bundle, "--slug", "yes-or-no")
    with pytest.raises(SiteError, match="Give --slug"):
        run_command(scenario.organiser, "task", "push", bundle)
    with pytest.raises(SiteError, match="`blindrun task list` lists"):
        run_command(scenario.owner, "task", "show", "absent")
    assert json.loads(run_command(scenario.organiser, "baselines", "run", SLUG, "--json"))["phase"] == scenario.phase.pk


def test_task_show_offers_no_runs_in_closed_phase(scenario, run_command):
    scenario.update_phase(quota_per_track=True, daily_quota=2)
    output = run_command(scenario.owner, "task", "show", SLUG)
    assert ("closed" in output, "next run" in output) == (False, True)
    end_phase(scenario)
    output = run_command(scenario.owner, "task", "show", SLUG)
    assert ("closed" in output, "next run" in output) == (True, False)


def test_baseline_commands(scenario, run_command, bundle, tmp_path):
    root = shutil.copytree(bundle, tmp_path / "bundle")
    figure = {"metric": "macro_f1", "value": 0.766, "source": "Table 1", "protocol": "Other shots."}
    mine = {"name": "mine", "system": "constant", "description": "A method.", "published": [figure]}
    update_spec(root, baselines=["constant", mine])
    add_predictions(root, "mine", error_count=37)
    assert "Scoring 1 precomputed result" in run_command(
        scenario.organiser, "task", "push", root, "--slug", SLUG, "--json"
    )
    score_queued_runs()
    scenario.update_phase(released=True)
    assert re.search(
        r"mine +1 +0.91 .* precomputed +macro_f1 0.766", run_command(scenario.owner, "baselines", "list", SLUG)
    )
    description = run_command(scenario.owner, "baselines", "describe", SLUG, "mine")
    for expected in ("A method.", "blindrun-baseline constant", "0.91 [", "0.766", "Other shots.", "Two test cores"):
        assert expected in description
    assert re.search(r"(?s)baseline, precomputed.*not ranked.*0.766", run_command(scenario.owner, "leaderboard", SLUG))
    progress = run_command(scenario.organiser, "baselines", "run", SLUG, "mine")
    assert re.search(r"constant +not run.*\nmine +preparing, precomputed", progress)
    assert "image" in run_command(scenario.owner, "baselines", "--help")


def test_team_and_account_commands(scenario, run_command, live_server):
    assert "Team New in" in run_command(scenario.non_member, "team", "create", SLUG, "New", "--affiliation", "Lab")
    assert "\nLab\nA method." in run_command(scenario.non_member, "team", "edit", SLUG, "--description", "A method.")
    with pytest.raises(SiteError, match="Invalid value for `description`"):
        run_command(scenario.non_member, "team", "edit", SLUG, "--description", "x" * 5001)
    Team.objects.filter(name="New").update(approved=False)
    assert scenario.non_member.email in run_command(scenario.organiser, "team", "waiting", SLUG)
    assert "New is approved" in run_command(scenario.organiser, "team", "approve", SLUG, "new")
    assert "Storage: 0.0 MB" in run_command(scenario.non_member, "team", "usage", SLUG, "--delete-unused")
    assert "have left" in run_command(scenario.non_member, "team", "leave", SLUG)
    link = json.loads(run_command(scenario.owner, "team", "invite", SLUG, scenario.non_member.email, "--json"))["url"]
    assert f"Invited: {scenario.non_member.email}" in run_command(scenario.owner, "team", "terms", SLUG)
    assert scenario.non_member.email in run_command(scenario.non_member, "team", "join", link)
    token = create_token(scenario.owner, name="laptop")
    account = json.loads(run_command(scenario.owner, "login", live_server.url, "--token", token, "--json"))
    assert list(account) == ["url", "email", "may_create_tasks", "mail_when_runs_end", "teams"]
    assert "laptop" in run_command(scenario.owner, "tokens")


def test_submit_uploads_archive_and_predictions(scenario, run_command, tmp_path):
    scenario.update_phase(accepts="both")
    archive = write_busybox_archive(tmp_path / "image.tar", files={"marker": b"distinct"})
    submission = json.loads(run_command(scenario.owner, "submit", SLUG, archive, "--command", "run", "--json"))
    assert submission == create_api_client(scenario.owner).get(f"/api/submissions/{submission['id']}").json()
    assert submission["status"] == "queued"
    assert "cancelled" in run_command(scenario.owner, "runs", SLUG, "--cancel", submission["id"])
    assert json.loads(run_command(scenario.owner, "logs", submission["id"], "-f", "--json"))["status"] == "cancelled"
    (tmp_path / "predictions.jsonl").write_text(bundles.format_predictions("test"))
    assert "Hidden run: running" in run_command(scenario.owner, "submit", SLUG, tmp_path / "predictions.jsonl")


def test_task_schema_accepts_added_fields_and_0_1_0_responses(scenario):
    content = create_api_client(scenario.owner).get(f"/api/tasks/{SLUG}").json()
    for nested in (content, content["limits"], content["phases"][0], content["phases"][0]["yours"]):
        nested["added_later"] = 1
    del content["phases"][0]["published"], content["resource_classes"][0]["gpu_types"]
    task = TaskOut.parse_json(content)
    assert task.limits == scenario.task.spec.limits
    assert task.get_received_json()["limits"]["added_later"] == 1


def test_submit_sends_its_track(scenario, run_command, tmp_path):
    scenario.update_phase(accepts=Phase.Accepts.BOTH)
    (path := tmp_path / "mine.jsonl").write_text(bundles.format_predictions("test"))
    name = scenario.task.spec.tracks[0].name
    submission = json.loads(run_command(scenario.owner, "submit", SLUG, path, "--track", name.upper(), "--json"))
    assert submission["track"] == name
    with pytest.raises(InputError, match="offers no track 'other'"):
        run_command(scenario.owner, "submit", SLUG, path, "--track", "other")
