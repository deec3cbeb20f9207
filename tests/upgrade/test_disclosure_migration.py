"""Closing was the only route to exact scores in release 0.1.0. The migration makes no phase more visible."""

import sqlite3
from contextlib import closing

from tests.support.admin_commands import run_admin_command
from tests.upgrade.stored_data import RELEASES, extract_release


def test_only_released_and_ended_phases_on_closed_splits_are_published(tmp_path):
    home = extract_release(RELEASES[0], tmp_path).directory / "home"
    (database_path,) = home.rglob("*.sqlite3")
    with closing(sqlite3.connect(database_path, autocommit=True)) as database:
        database.execute("UPDATE blindrun_split SET closed = 1")
        process = run_admin_command("migrate", BLINDRUN_HOME=str(home))
        assert process.returncode == 0, process.stderr
        phases = database.execute(
            "SELECT name, released, p.published FROM blindrun_phase p JOIN blindrun_task t ON t.id = task_id "
            "WHERE slug = 'votes'"
        )
        assert {name: (released, published) for name, released, published in phases} == {
            "Development": (1, 0),  # has no deadline
            "Blind": (0, 0),
            "Test": (1, 1),
            "Sealed": (0, 0),  # has ended, but was never released
            "Archive": (1, 1),
            "Future": (0, 0),
        }
        assert database.execute("SELECT max(retired) FROM blindrun_split").fetchone() == (0,)
        assert database.execute("SELECT max(log_revealed) FROM blindrun_run").fetchone() == (0,)
