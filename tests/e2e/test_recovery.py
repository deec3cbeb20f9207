"""A run finishes exactly once although its worker, the site or the broker fails."""

from contextlib import suppress
from uuid import uuid4

import psycopg
import pytest
import redis
from docker.errors import APIError

from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import get_process_tree, is_running, wait_until

SUBMIT_SCRIPT = """
from pathlib import Path
from tests.support.scenario import create_scenario
create_scenario(Path({bundle!r}), Path({archive!r})).submit(command={command!r})
"""
FINISHED_ONCE = [(False, "finished", 1), (True, "finished", 1)]


class RunMonitor:
    """A site with one submission, and queries for the state of its runs and containers."""

    def __init__(self, site, docker_client):
        self.site, self._docker, self._marker = site, docker_client, uuid4().hex

    def submit(self):
        """Submit a system whose hidden run logs the marker, and then blocks until `unblock_containers` is called."""
        directory = self.site.directory
        block = f"echo {self._marker}; until [ -e /tmp/unblocked ]; do sleep 0.2; done"
        command = f"grep -q smoke $inputDataset/* || ({block}); {GOOD_COMMAND}"
        paths = {
            "bundle": str(write_bundle(directory / "bundle", time_s=600)),
            "archive": str(write_busybox_archive(directory / "image.tar")),
        }
        self.site.run_python(SUBMIT_SCRIPT.format(command=command, **paths))

    def run_query(self, sql):
        with psycopg.connect(self.site.settings["BLINDRUN_DATABASE_URL"]) as connection:
            return connection.execute(sql).fetchall()

    def wait_for_hidden_run(self, attempt_number=1):
        query = f"SELECT 1 FROM blindrun_attempt WHERE number = {attempt_number} AND log LIKE '%{self._marker}%'"
        wait_until(lambda: self.run_query(query))

    def unblock_containers(self):
        api = self._docker.api
        for container in self.list_containers():
            with suppress(APIError):  # it belongs to an earlier attempt, and has stopped
                api.exec_start(api.exec_create(container, ["touch", "/tmp/unblocked"]), detach=True)

    def wait_for_run_results(self):
        """Wait until the hidden run ends. Return (hidden, state, score count) for each run."""
        wait_until(lambda: self.run_query("SELECT 1 FROM blindrun_run WHERE hidden AND ended_at IS NOT NULL"))
        scores = "SELECT count(*) FROM blindrun_score WHERE run_id = r.id"
        return self.run_query(f"SELECT hidden, state, ({scores}) FROM blindrun_run r ORDER BY id")

    def get_failure_causes(self):
        """Return the failure cause of each attempt of the hidden run."""
        return [cause for (cause,) in self.run_query("SELECT cause FROM blindrun_attempt ORDER BY id")][1:]

    def list_containers(self):
        return [
            container for container in self._docker.api.containers(all=True) if self._marker in container["Command"]
        ]


@pytest.fixture
def monitor(production_site, docker_client):
    return RunMonitor(production_site, docker_client)


@pytest.mark.parametrize("production_site", [{"LEASE_S": 15}], indirect=True, ids=["short lease"])
def test_run_of_killed_worker_finishes_once_on_another_worker(monitor):
    monitor.submit()
    with monitor.site.run_worker("killed") as worker_process:
        monitor.wait_for_hidden_run()
        worker_process.kill()
    with monitor.site.run_worker("replacement"):
        monitor.wait_for_hidden_run(attempt_number=2)
        monitor.unblock_containers()
        assert monitor.wait_for_run_results() == FINISHED_ONCE
    assert monitor.get_failure_causes() == ["platform_fault", ""]
    ledger = monitor.run_query("SELECT kind FROM blindrun_quotaentry ORDER BY id")
    assert ledger == [("charge",), ("fault_refund",), ("charge",)]
    with monitor.site.run_worker("killed"):
        wait_until(lambda: (monitor.site.directory / "killed.log").read_text().count("Claiming runs") == 2)
        wait_until(lambda: not monitor.list_containers())


def test_stopped_worker_requeues_its_run_immediately(monitor):
    monitor.submit()
    with monitor.site.run_worker("stopped"):
        monitor.wait_for_hidden_run()
    assert monitor.get_failure_causes() == ["worker_stopped"]
    # A hidden run changes its state at the next time on the timing grid.
    wait_until(
        lambda: monitor.run_query("SELECT 1 FROM blindrun_run WHERE hidden AND state <> 'running'"), timeout_s=20
    )
    assert monitor.run_query("SELECT state, fault_count FROM blindrun_run WHERE hidden") == [("queued", 0)]
    assert monitor.list_containers() == []


def test_run_finishes_after_site_kill_and_broker_flush(monitor):
    site = monitor.site
    monitor.submit()
    with site.run_worker("retrying"):
        monitor.wait_for_hidden_run()
        pids = get_process_tree(site.process.pid)
        site.process.kill()
        site.stop()
        wait_until(lambda: not any(map(is_running, pids)))  # the web processes still hold the site's port
        monitor.unblock_containers()
        wait_until(lambda: "cannot be reached" in (site.directory / "retrying.log").read_text())
        redis.Redis.from_url(site.settings["BLINDRUN_BROKER_URL"]).flushall()
        site.start()
        assert monitor.wait_for_run_results() == FINISHED_ONCE
    assert monitor.get_failure_causes() == [""]
