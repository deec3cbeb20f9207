"""The commands that export, archive and delete, against a live server."""

import json

import pytest

from blindrun.models import Submission, Task, User
from blindrun.storage import blobs
from blindrun_tasks.errors import InputError


def test_commands_archive_export_and_delete(scenario, run_command, tmp_path):
    organiser, submission, revision = scenario.organiser, scenario.submit(), scenario.phase.split.revision
    User.objects.filter(pk=organiser.pk).update(is_admin=True)
    (tmp_path / "privacy.md").write_text("We store **little**.")
    run_command(organiser, "legal", "privacy", "--set", tmp_path / "privacy.md")
    assert run_command(scenario.owner, "legal", "privacy") == "We store **little**.\n"

    run_command(scenario.owner, "account", "export", "-o", path := tmp_path / "export.json")
    assert json.loads(path.read_text())["account"]["email"] == scenario.owner.email
    assert "Deleted the account" in run_command(scenario.teammate, "account", "delete", "--yes")
    with pytest.raises(InputError, match="only organiser"):
        run_command(organiser, "account", "delete", "--yes")

    for command in (
        ["archive", "yes-no"],
        ["archive-test-set", "yes-no", "test"],
        ["archive-submission", submission.pk],
    ):
        assert json.loads(run_command(organiser, "task", *command, "--json")) == {"archived": True}
    assert Submission.objects.filter(archived=True, phase__split__archived=True, phase__task__archived=True).exists()
    assert "archived" in run_command(scenario.owner, "task", "list")
    assert run_command(organiser, "task", "archive", "yes-no", "--restore") == "Restored the task yes-no.\n"

    with pytest.raises(InputError, match="nothing was deleted"):
        run_command(organiser, "task", "delete", "yes-no")
    with pytest.raises(InputError, match="Not found"):
        run_command(scenario.owner, "task", "delete", "yes-no", "--yes")
    run_command(organiser, "task", "delete-submission", submission.pk, "--yes")
    run_command(organiser, "task", "delete-test-set", "yes-no", "test", "--yes")
    assert (blobs.has_blob(revision.truth), blobs.has_blob(revision.train)) == (False, True)
    assert json.loads(run_command(organiser, "task", "delete", "yes-no", "--yes", "--json"))["deleted"]
    assert (Task.objects.exists(), blobs.has_blob(revision.train)) == (False, False)
