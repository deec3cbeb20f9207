"""Load at a deadline: 200 viewers poll every 2 s, while 50 teams each submit an image that a worker runs.

The viewers, the site, its services and the worker share the machine. Latency counts from a request's scheduled time, to
avoid coordinated omission.
"""

import hashlib
import http.client
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import django
import numpy as np

from tests.benchmarks.measurements import Measurement
from tests.support import services
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import Site, create_database

VIEWER_COUNT, TEAM_COUNT, EXISTING_TEAM_COUNT = 200, 50, 60
VIEWER_POLL_INTERVAL_S, TEAM_POLL_INTERVAL_S = 2, 1
SUBMISSION_WINDOW_S, LOAD_DURATION_S, SUBMISSION_TIMEOUT_S = 30, 40, 300
PAGES = ("/tasks/load/leaderboard/", "/tasks/load/leaderboard/", "/api/tasks/load/leaderboard", "/tasks/load/")


def run_benchmark():
    for database in ("SQLite", "PostgreSQL"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield from pool.submit(_measure_load, database).result()


class LoadClient:
    """A simulated user. It uses `http.client`, which takes the least CPU time from the site."""

    def __init__(self, port, headers):
        self.connection, self.headers = http.client.HTTPConnection("127.0.0.1", port, timeout=60), headers
        self.latencies_s, self.errors = [], []

    def send_request(self, method, path, body=None, *, due_at=None):
        due_at = due_at or time.monotonic()
        time.sleep(max(0, due_at - time.monotonic()))
        self.connection.request(method, path, body, self.headers)
        response = self.connection.getresponse()
        content = response.read()
        self.latencies_s.append(time.monotonic() - due_at)
        if response.status != 200:
            self.errors.append(f"{method} {path}: {response.status}")
        return content

    def poll_page(self, path, first_due_at):
        for due_at in np.arange(first_due_at, first_due_at + LOAD_DURATION_S, VIEWER_POLL_INTERVAL_S):
            self.send_request("GET", path, due_at=due_at)

    def submit(self, archive, due_at):
        digest = hashlib.sha256(archive).hexdigest()
        body = json.dumps({"sha256": digest, "size": len(archive), "command": GOOD_COMMAND})
        submission = json.loads(self.send_request("POST", "/api/tasks/load/submissions", body, due_at=due_at))
        self.send_request("PUT", f"/api/tasks/load/images/{digest}?offset=0", archive)
        while submission["active"] and time.monotonic() < due_at + SUBMISSION_TIMEOUT_S:
            submission = json.loads(
                self.send_request(
                    "GET", f"/api/submissions/{submission['id']}", due_at=time.monotonic() + TEAM_POLL_INTERVAL_S
                )
            )
        if submission["status"] != "finished":
            self.errors.append(f"A submission is {submission['status']}")


def _measure_load(database):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory.chmod(0o755)
        settings = {}
        if database == "PostgreSQL":
            settings["DATABASE_URL"] = create_database(stack.enter_context(services.run_private_postgres()))
            settings["BROKER_URL"] = stack.enter_context(services.run_private_redis())
        site = stack.enter_context(Site(directory, stack.enter_context(services.run_isolated_docker()), **settings))
        stack.enter_context(site.run_worker("bench"))
        os.environ.update(site.settings, DJANGO_SETTINGS_MODULE="blindrun.settings")
        django.setup()
        members = _populate_site(directory)
        teams = [LoadClient(site.port, api_headers) for api_headers, _ in members]
        viewers = [
            LoadClient(site.port, members[index][1] if index < TEAM_COUNT else {}) for index in range(VIEWER_COUNT)
        ]
        archives = [
            write_busybox_archive(directory / "image.tar", files={"marker": str(index)}).read_bytes()
            for index in range(TEAM_COUNT)
        ]
        time.sleep(3)  # the worker is still starting
        start, rng = time.monotonic() + 1, np.random.default_rng(0)
        with ThreadPoolExecutor(VIEWER_COUNT + TEAM_COUNT) as pool:
            futures = [
                pool.submit(client.poll_page, PAGES[index % len(PAGES)], start + rng.uniform(0, VIEWER_POLL_INTERVAL_S))
                for index, client in enumerate(viewers)
            ]
            futures += [
                pool.submit(client.submit, archive, start + rng.uniform(0, SUBMISSION_WINDOW_S))
                for client, archive in zip(teams, archives, strict=True)
            ]
        errors = [repr(future.exception()) for future in futures if future.exception()]
        errors += [error for client in viewers + teams for error in client.errors]
        note = f"all scored after {time.monotonic() - start:.0f} s; {sorted(set(errors))[:3] or ''}"
    return [
        _report_latency(f"Deadline load, {database}: viewers", viewers),
        _report_latency(f"Deadline load, {database}: teams", teams),
        Measurement(f"Deadline load, {database}: errors", len(errors), "", at_most=0, note=note),
    ]


def _populate_site(directory):
    """Create the task and its teams. Return each team's headers for the API and for pages."""
    from django.test import Client

    from blindrun.models import User
    from blindrun.services.tasks.creation import create_task
    from blindrun.services.teams.membership import create_team
    from blindrun.services.tokens import create_token
    from tests.support.bulk_data import add_bulk_teams

    organiser = User.objects.create_superuser("organiser@example.org")
    task = create_task(
        organiser, write_bundle(directory / "bundle"), slug="load", released=True, published=True, approves_teams=False
    )[0]
    add_bulk_teams(task.phases.get(), team_count=EXISTING_TEAM_COUNT, submissions_per_team=10)
    members = []
    for index in range(TEAM_COUNT):
        user, session_client = User.objects.create_user(f"member{index}@example.org"), Client()
        create_team(user, task, name=f"Late {index}")
        session_client.force_login(user)
        api_headers = {
            "Authorization": f"Bearer {create_token(user, name='bench')}",
            "Content-Type": "application/json",
        }
        members.append((api_headers, {"Cookie": f"sessionid={session_client.cookies['sessionid'].value}"}))
    return members


def _report_latency(name, clients):
    latencies_ms = 1000 * np.concatenate([client.latencies_s for client in clients])
    note = (
        f"median {np.median(latencies_ms):.0f} ms, slowest {latencies_ms.max():.0f} ms, {len(latencies_ms):,} requests"
    )
    return Measurement(f"{name}, 95th percentile", np.percentile(latencies_ms, 95), "ms", at_most=300, note=note)
