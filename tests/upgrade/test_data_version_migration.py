"""Existing tasks get version 1 of their training data, and keep their quotas and final runs."""

import sqlite3
from contextlib import closing

from tests.support.admin_commands import run_admin_command
from tests.upgrade.stored_data import RELEASES, extract_release


def test_tasks_are_at_version_1_and_phases_keep_one_quota(tmp_path):
    home = extract_release(RELEASES[0], tmp_path).directory / "home"
    process = run_admin_command("migrate", BLINDRUN_HOME=str(home))
    assert process.returncode == 0, process.stderr
    with closing(sqlite3.connect(next(home.rglob("*.sqlite3")))) as database:

        def select_rows(query):
            return set(database.execute(query))

        assert select_rows("SELECT task_id, number, archive FROM blindrun_trainingdataversion") == select_rows(
            "SELECT task_id, 1, train FROM blindrun_split s JOIN blindrun_splitrevision r ON r.id = revision_id"
        )
        assert select_rows("SELECT data_version FROM blindrun_run") == {(1,)}
        assert select_rows("SELECT daily_quota, quota_per_track FROM blindrun_phase") == {(None, 0)}
        assert select_rows("SELECT tracks FROM blindrun_finalselection") == {("[]",)}
