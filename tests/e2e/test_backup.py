"""Back up a running site, and restore it on another kind of database and storage."""

import gzip
import hashlib
import json
import tarfile

import httpx

from tests.support.admin_commands import run_admin_command
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import Site, create_database, wait_until

SETUP_SCRIPT = """
from pathlib import Path
from django.test import Client
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
scenario.update_phase(released=True)
scenario.submit(name="naïve \\N{{SNOWMAN}}")
scenario.process_submission(error_count=37)
scenario.submit_as_other_team()
scenario.process_submission(error_count=120)
scenario.submit(command={command!r})
scenario.process_next_run()
running_run_id = scenario.claim_run().run
refresh_changed_ties()
(client := Client()).force_login(scenario.owner)
result = [create_token(scenario.organiser, name="test"), client.cookies["sessionid"].value, running_run_id]
"""


def read_backup(backup):
    """Return the SHA-256 of each stored file in `backup`, and the rows of each table."""
    with tarfile.open(backup) as tar:
        files = {
            member.name: hashlib.sha256(tar.extractfile(member).read()).hexdigest() for member in tar.getmembers()[3:]
        }
        tables = {}
        for line in map(json.loads, gzip.decompress(tar.extractfile("records.jsonl.gz").read()).splitlines()):
            if isinstance(line, dict):
                rows = tables[line["table"]] = []
            else:
                rows.append(line)
    return files, tables


def test_restored_site_keeps_leaderboard_and_sessions_and_finishes_runs(tmp_path, postgres_url, s3, docker_host):
    backup, second_backup = tmp_path / "backup.tar", tmp_path / "second.tar"
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    paths = {
        "bundle": str(write_bundle(tmp_path / "bundle")),
        "archive": str(write_busybox_archive(tmp_path / "image.tar")),
    }
    with Site(tmp_path / "old", docker_host, WEB_PROCESSES=1, LEASE_S=600) as old_site:
        token, session, running_run_id = old_site.run_python(SETUP_SCRIPT.format(command=GOOD_COMMAND, **paths))
        headers = {"Authorization": f"Bearer {token}"}
        leaderboard = (
            httpx.get(f"{old_site.url}/api/tasks/yes-no/leaderboard", headers=headers, timeout=60)
            .raise_for_status()
            .json()
        )
        assert "Rivals" in str(leaderboard)
        assert run_admin_command("backup", backup, **old_site.settings).returncode == 0
        assert "This site has data" in run_admin_command("restore", backup, **old_site.settings).stderr
    assert backup.stat().st_mode & 0o777 == 0o600

    new_site = Site(tmp_path / "new", docker_host, WEB_PROCESSES=1, DATABASE_URL=create_database(postgres_url), **s3)
    (tmp_path / "truncated.tar").write_bytes(backup.read_bytes()[:-20_000])
    assert (
        "damaged or incomplete" in run_admin_command("restore", tmp_path / "truncated.tar", **new_site.settings).stderr
    )
    process = run_admin_command("restore", backup, **new_site.settings)
    assert process.returncode == 0, process.stderr
    assert run_admin_command("backup", second_backup, **new_site.settings).returncode == 0
    (files, tables), (second_files, second_tables) = read_backup(backup), read_backup(second_backup)
    assert files == second_files
    assert {name for name in tables if tables[name] != second_tables[name]} == {"blindrun.run", "blindrun.attempt"}

    with new_site, httpx.Client(base_url=f"{new_site.url}/api/", headers=headers, timeout=60) as api:
        assert api.get("tasks/yes-no/leaderboard").json() == leaderboard
        account = httpx.get(f"{new_site.url}/api/me", cookies={"sessionid": session}, timeout=60).json()
        assert account["email"] == "owner@example.org"
        with new_site.run_worker("new-worker"):
            wait_until(lambda: api.get(f"runs/{running_run_id}").json()["status"] == "finished")
    assert list((new_site.home / "files").iterdir()) == []

    assert run_admin_command("restore", second_backup, HOME=tmp_path / "third").returncode == 0
    assert run_admin_command("backup", tmp_path / "third.tar", HOME=tmp_path / "third").returncode == 0
    assert read_backup(tmp_path / "third.tar") == (second_files, second_tables)
