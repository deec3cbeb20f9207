"""The `data` commands, and the display of quotas, against a live server."""

import json

import pytest

from blindrun.client.api_client import SiteError
from blindrun.models import Split, Task
from blindrun_tasks.errors import InputError
from tests.support.bundles import generate_items, write_lines
from tests.support.results import create_scored_run, release_phase

pytestmark = pytest.mark.django_db(transaction=True)


def test_data_pull_downloads_inputs_only_if_they_are_shared(scenario, run_command, tmp_path):
    arguments = ("data", "pull", "yes-no", "--inputs", "test", "-o", tmp_path / "inputs")
    with pytest.raises(SiteError):
        run_command(scenario.owner, *arguments)
    assert not (tmp_path / "inputs").exists()
    assert "--inputs" not in run_command(scenario.owner, "task", "show", "yes-no")
    Split.objects.update(inputs_downloadable=True)
    assert "data pull yes-no --inputs test" in run_command(scenario.owner, "task", "show", "yes-no")
    run_command(scenario.owner, *arguments)
    assert [path.name for path in (tmp_path / "inputs").iterdir()] == ["items.jsonl"]
    with pytest.raises(InputError, match="name of a split"):
        run_command(scenario.owner, "data", "pull", "yes-no", "--inputs", "../test")


def test_leaderboard_marks_only_the_alias_of_the_users_team(scenario, run_command):
    Task.objects.update(anonymises_teams=True)
    release_phase(scenario)
    create_scored_run(scenario, name="ours")
    create_scored_run(scenario, as_other_team=True)
    lines = run_command(scenario.owner, "leaderboard", "yes-no").splitlines()
    assert ["ours" in line for line in lines if "your team" in line] == [True]


def test_data_commands_release_download_and_withdraw_versions(scenario, run_command, tmp_path):
    directory = tmp_path / "train"
    run_command(scenario.organiser, "data", "pull", "yes-no", "-o", directory)
    write_lines(directory / "train.jsonl", list(generate_items("train"))[1:])
    arguments = ("data", "release", "yes-no", directory, "--note", "A duplicate.")
    assert "Nothing was released" in run_command(scenario.organiser, *arguments, "--dry-run")
    assert json.loads(run_command(scenario.organiser, *arguments, "--json"))["version"] == 2
    assert "A duplicate.\n- train.jsonl: 1 item removed" in run_command(scenario.owner, "data", "list", "yes-no")
    run_command(scenario.owner, "data", "pull", "yes-no", "--version", 1, "-o", tmp_path / "first")
    assert len((tmp_path / "first/train.jsonl").read_text().splitlines()) == 20
    run_command(scenario.organiser, "data", "withdraw", "yes-no", 1, "--reason", "No licence.")
    with pytest.raises(SiteError, match="withdrawn: No licence"):
        run_command(scenario.owner, "data", "pull", "yes-no", "--version", 1, "-o", tmp_path / "again")
    assert not (tmp_path / "again").exists()

    scenario.update_phase(daily_quota=1)
    submission = scenario.submit()
    assert "next run" in run_command(scenario.owner, "task", "show", "yes-no")
    with pytest.raises(SiteError, match="Invalid track"):
        run_command(scenario.owner, "runs", "yes-no", "--final", submission.pk, "--track", "absent")
