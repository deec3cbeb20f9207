"""A team encodes hidden input in its containers' exit status and sleep time, and decodes it by polling."""

import hashlib
from datetime import UTC, datetime

import httpx

from blindrun.access import timing_grid
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import Site, wait_until

SLOT_COUNT, CONTAINER_COUNT = 3, 6
SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
scenario.update_phase(quota=5, free_failures=1, fault_refunds=0)
result = create_token(scenario.owner, name="test")
"""
READ_ATTEMPTS_SCRIPT = """
fields = "run__submission", "run__hidden", "exit_code", "started_at", "ended_at"
result = [[*row[:3], *(time.isoformat() for time in row[3:])] for row in Attempt.objects.values_list(*fields)]
"""


def build_command(item_index):
    """Return a command that turns one hidden item into a number, then sleeps and exits accordingly."""
    value = f"$(sed -n {item_index + 1}p $inputDataset/items.jsonl | md5sum | tr -dc 0-9 | cut -c1-2)"
    encode = f"value={value}; sleep 4.$value; exit 1$value"
    return f"if grep -q smoke $inputDataset/items.jsonl; then {GOOD_COMMAND}; else {encode}; fi"


def test_polling_reveals_only_status_and_grid_time(tmp_path, docker_host):
    archive = write_busybox_archive(tmp_path / "image.tar")
    image = {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest(), "size": archive.stat().st_size}
    with Site(tmp_path, docker_host, WEB_PROCESSES=1) as site:
        token = site.run_python(
            SETUP_SCRIPT.format(bundle=str(write_bundle(tmp_path / "bundle")), archive=str(archive))
        )
        headers, submission_ids, observations = {"Authorization": f"Bearer {token}"}, [], {}
        client = httpx.Client(base_url=f"{site.url}/api/", headers=headers, timeout=60)

        def poll_and_submit():
            """Record when each hidden run is first seen to have ended, and submit while the site admits it."""
            task = client.get("tasks/yes-no").json()
            for _ in range(task["phases"][0]["yours"]["quota_left"]):
                body = image | {"command": build_command(len(submission_ids))}
                submission_ids.append(client.post("tasks/yes-no/submissions", json=body).json()["id"])
            for run in client.get("tasks/yes-no/runs").json()["runs"]:
                if run["hidden"] and run["status"] not in ("queued", "running"):
                    observations.setdefault(run["submission"], datetime.now(UTC))
            return len(observations) == CONTAINER_COUNT

        with client, site.run_worker("one", slots=SLOT_COUNT):
            wait_until(poll_and_submit)
            assert "used all its runs" in client.post("tasks/yes-no/submissions", json=image).json()["detail"]
            visible_runs = [
                client.get(f"submissions/{submission_id}").json()["runs"][-1] | {"id": 0}
                for submission_id in submission_ids
            ]
        attempts = [[*row[:3], *map(datetime.fromisoformat, row[3:])] for row in site.run_python(READ_ATTEMPTS_SCRIPT)]

    hidden_attempts = sorted((row for row in attempts if row[1]), key=lambda row: row[3])
    assert len(hidden_attempts) == CONTAINER_COUNT
    assert len({exit_code for _, _, exit_code, _, _ in hidden_attempts}) > 1
    assert visible_runs[0]["status"] == "crashed"
    assert visible_runs == [visible_runs[0]] * CONTAINER_COUNT

    # The earliest time at which each run could be seen to end is a grid time, whatever its sleep time was.
    due_times = {row[0]: timing_grid.get_next_grid_time(row[3], row[4]) for row in hidden_attempts}
    assert all(observations[submission_id] >= due_at for submission_id, due_at in due_times.items())

    # No slot is reused before its grid time, and no smoke run overlaps a hidden one.
    for _, is_hidden, _, started_at, ended_at in attempts:
        occupying = [row for row in hidden_attempts if row[3] < ended_at and started_at < due_times[row[0]]]
        assert is_hidden or occupying == []
        assert sum(row[3] <= started_at for row in occupying) <= SLOT_COUNT
