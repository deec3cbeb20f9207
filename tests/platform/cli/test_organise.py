"""The `organise` commands, and a task that is kept in files, against a live server."""

import json
import zipfile

import pytest

from blindrun.api import organiser
from blindrun.export.jobs import run_export_jobs
from blindrun.models import Run, Team
from blindrun.services.images.registration import add_image
from blindrun.services.submissions.creation import submit
from blindrun.services.teams.membership import create_team
from blindrun_tasks.errors import InputError
from tests.support.results import create_scored_run


@pytest.fixture
def called_operations(monkeypatch):
    """The set of the organisers' API operations that have been called."""
    from ninja.operation import Operation

    names, run = set(), Operation.run
    monkeypatch.setattr(
        Operation, "run", lambda self, *args, **kwargs: names.add(self.view_func.__name__) or run(self, *args, **kwargs)
    )
    return names


def test_commands_call_every_organiser_operation(
    scenario, run_command, called_operations, bundle, archive, tmp_path, monkeypatch
):
    def organise(command, *arguments):
        return json.loads(run_command(scenario.organiser, "organise", *command.split(), "yes-no", *arguments, "--json"))

    task, text_file = scenario.task, tmp_path / "text.md"
    text_file.write_text("Be **kind**.")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("blindrun.cli.organise.exports.print_status", lambda _: run_export_jobs())
    monkeypatch.setattr("blindrun.cli.organise.exports.POLL_INTERVAL_S", 0)
    run, other_run = create_scored_run(scenario, error_count=9), create_scored_run(scenario, as_other_team=True)

    settings = organise("settings", "limits.time_s=77", "title=a: b", "resource_classes=[standard]")["settings"]
    assert (settings["limits"]["time_s"], settings["title"]) == (77, "a: b")
    assert organise("settings")["settings"] == settings
    assert [organise(command)["published"] for command in ("unpublish", "publish")] == [False, True]
    assert len(organise("add-organiser", scenario.non_member.email)["organisers"]) == 2
    assert organise("remove-organiser", scenario.non_member.email)["organisers"] == [scenario.organiser.email]

    assert organise("page save", "Rules", text_file) == organise("page save", "Rules", text_file)
    assert [page["body"] for page in organise("page list")["pages"]] == ["Be **kind**."]
    organise("page delete", "Rules")
    assert organise("announcement post", "News", text_file) == {"recipient_count": 3}
    organise("announcement withdraw", organise("announcement list")["announcements"][0]["id"])
    assert not task.pages.exists()
    assert not task.announcements.exists()

    assert organise("split add", "extra", bundle)["name"] == "extra"
    assert organise("split share", "extra", "inputs=true", "accept_overlap=true")["inputs_downloadable"]
    assert [split["name"] for split in organise("split list")["splits"]] == ["smoke", "test", "extra"]
    truth_file = tmp_path / "truth.jsonl"
    truth_file.write_text((bundle / "splits/test/truth.jsonl").read_text().replace('"yes"', '"no"', 1))
    preview = organise("split replace-truth", "extra", truth_file, "--dry-run", "--encoding", "cp1252")
    assert "Nothing is replaced yet" in preview["message"]
    assert [(change["old"], change["new"]) for change in preview["changes"]] == [("yes", "no")]
    assert "Replaced" in organise("split replace-truth", "extra", truth_file)["message"]
    with pytest.raises(InputError, match="type its name"):
        organise("split share", "test", "truth=true", "accept_overlap=true")
    phase = organise("phase add", "Extra", "split=extra", "time_zone=Europe/Rome", "closes_at=2090-05-31 23:59")
    assert task.phases.get(name="Extra").closes_at.isoformat() == "2090-05-31T21:59:59.999999+00:00"
    assert organise("phase edit", "extra", "closes_at=", "quota=0")["settings"] == phase["settings"] | {
        "closes_at": None,
        "quota": 0,
    }
    organise("phase delete", phase["id"])
    assert [phase["name"] for phase in organise("phase list")["phases"]] == ["Test"]

    assert organise("team grant", "owners", 5)["phases"][0]["quota_left"] == 14
    assert organise("team limits", "Owners", "extra_storage_mb=3")["extra_storage_mb"] == 3
    assert organise("team disqualify", "Rivals", "--reason", "Copied.")["disqualification"] == "Copied."
    assert organise("team reinstate", scenario.other_team.pk)["disqualification"] == ""
    assert organise("team remove-member", "Owners", scenario.teammate.email) == organise("team show", "Owners")
    assert [team["members"] for team in organise("team list")["teams"]] == [
        ["owner@example.org"],
        ["other_user@example.org"],
    ]

    for command in ("reveal-scores", "reveal-log"):
        organise(f"run {command}", run.pk)
    assert Run.objects.filter(scores_revealed=True, log_revealed=True).get() == run
    organise("run stop", organise("run rerun", run.pk)["run"])
    assert Run.objects.filter(state="cancelled").count() == 1
    organise("run disqualify", other_run.pk, "--reason", "Late.")
    assert scenario.phase.leaderboard_entries.count() == 1
    organise("run reinstate", other_run.pk)
    organise("run download", run.pk, "-o", "run.tar")
    assert b"predictions.jsonl" in (tmp_path / "run.tar").read_bytes()
    organise("run rerun-faulted"), organise("run refund-faulted")

    organise("export download", "predictions.zip"), organise("export download", "main-results.csv")
    assert len(zipfile.ZipFile("yes-no-predictions.zip").namelist()) == 3
    assert "Rivals" in (tmp_path / "yes-no-main-results.csv").read_text()
    job = organise("export snapshot")
    [snapshot] = organise("export list")["snapshots"]
    assert (snapshot["archive"], job["done_count"]) == (job["archive"], job["total_count"])
    assert "results.json" in zipfile.ZipFile(organise("export download", snapshot["id"])["file"]).namelist()
    assert len(organise("export hardest")["items"]) == 9

    trial_team = create_team(scenario.organiser, task, name="Trial")
    submit(
        scenario.organiser,
        trial_team,
        scenario.phase,
        add_image(scenario.organiser, trial_team, archive),
        command="run",
        name="Simple",
    )
    organise("run stop", organise("run baseline", scenario.process_submission().pk)["run"])
    assert Team.objects.filter(is_baseline=True).exists()

    assert organise("phase release", "Test")["settings"]["released"]
    organise("phase edit", "Test", "closes_at=2020-01-01T00:00Z")
    assert (
        organise("team extend", "Owners", "--until", "2020-01-02 00:00")["phases"][0]["closes_at"]
        == "2020-01-02T12:00:00Z"
    )
    assert [organise(f"phase {command}", "Test")["published"] for command in ("publish", "withdraw")] == [True, False]
    with pytest.raises(InputError, match="type its name"):
        organise("split retire", "extra", "--confirm", "test")
    organise("settings", f"terms=@{text_file}")
    assert organise("log")["entries"][0]["action"] == "Changed the terms."

    for arguments, message in [
        (("phase edit", "Test", "qouta=1"), "one of the keys"),
        (("phase edit", "Test", "quota=many"), "quota: Input should be a valid integer"),
        (("phase edit", "Test", "time_zone=Mars"), "`time_zone`"),
        (("phase edit", "Final", "quota=1"), "no phase 'Final'"),
        (("phase add", "New"), "`split`"),
        (("settings", "limits.time_s=1e99"), "time_s"),
        (("team show", "Nobody"), "0 teams are called"),
    ]:
        with pytest.raises(InputError, match=message):
            organise(*arguments)
    views = (view for router in organiser.routers for view in router.path_operations.values())
    assert {operation.view_func.__name__ for view in views for operation in view.operations} <= called_operations


def test_pull_writes_lock_only_with_current_files(scenario, run_command, tmp_path):
    directory = tmp_path / "task"

    def run_task_command(*arguments):
        return json.loads(run_command(scenario.organiser, "task", *arguments, "--json"))

    pull, push = ("pull", "yes-no", "--bundle", "-o", directory), ("push", directory, "--slug", "yes-no")
    run_task_command(*pull)
    scenario.update_phase(quota=20)
    assert run_task_command(*pull)["kept"] == [str(directory / "hosting.yaml")]
    assert "Kept what was changed on the site: phases > Test > quota" in run_task_command(*push)["notices"][0]

    run_task_command(*pull, "--overwrite")
    hosting_file = directory / "hosting.yaml"
    hosting_file.write_text(
        hosting_file.read_text().replace("quota: 20", "quota: 10").replace("released: false", "released: true")
    )
    with pytest.raises(InputError, match="--allow-disclosure"):
        run_task_command(*push)
    run_task_command(*push, "--allow-disclosure")
    assert scenario.task.phases.values_list("quota", "released").get() == (10, True)
