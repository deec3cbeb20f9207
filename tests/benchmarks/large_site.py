"""Leaderboards and run lists over HTTP, with 1,000 teams and 100,000 runs. The response cache is disabled."""

import multiprocessing
import os
import shutil
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import django

from blindrun_tasks.sources.corpora.sample import prepare_sample
from tests.benchmarks.http_clients import create_http_client
from tests.benchmarks.measurements import Measurement, measure_seconds
from tests.support import services
from tests.support.live_site import Site, create_database

TEAM_COUNT, SUBMISSIONS_PER_TEAM, REQUEST_COUNT = 1000, 50, 25
PAGES, API = "/tasks/large", "/api/tasks/large"


def run_benchmark():
    for database in ("SQLite", "PostgreSQL"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield from pool.submit(_measure_pages, database).result()


def _measure_pages(database):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = {"SHARE_READS_ABOVE": 0}
        if database == "PostgreSQL":
            settings["DATABASE_URL"] = create_database(stack.enter_context(services.run_private_postgres()))
        site = stack.enter_context(Site(directory, "", **settings))
        os.environ.update(site.settings, DJANGO_SETTINGS_MODULE="blindrun.settings")
        django.setup()
        organiser, member, team = _populate_site(directory)
        anonymous_client, organiser, member = (
            stack.enter_context(create_http_client(site, user)) for user in (None, organiser, member)
        )
        runs_path = f"{PAGES}/organise/runs/"
        requests = [
            ("Leaderboard page, rounded", anonymous_client, f"{PAGES}/leaderboard/", 25),
            ("Leaderboard page, exact", organiser, f"{PAGES}/leaderboard/", 25),
            ("Leaderboard page by another metric", organiser, f"{PAGES}/leaderboard/?sort=f1", None),
            ("Leaderboard page on a slice", organiser, f"{PAGES}/leaderboard/?slice=lang%3Dde", None),
            ("Leaderboard API, all rows, rounded", anonymous_client, f"{API}/leaderboard", 60),
            ("Leaderboard API, all rows, exact", organiser, f"{API}/leaderboard", 60),
            ("Organiser's runs", organiser, runs_path, 50),
            ("Organiser's runs, of one team", organiser, f"{runs_path}?team={team.name}", 50),
            ("Organiser's runs, a filter with no match", organiser, f"{runs_path}?status=failed", 50),
            ("Team's runs", member, f"{PAGES}/team/", 50),
            ("Runs API, organiser", organiser, f"{API}/runs", 50),
            ("Runs API, team", member, f"{API}/runs", 50),
        ]
        return [
            _measure_request(f"{name}, {database}", client, path, target_ms)
            for name, client, path, target_ms in requests
        ]


def _populate_site(directory):
    from django.db import connection, transaction

    from blindrun.models import Membership, User
    from blindrun.services.tasks.creation import create_task
    from tests.support.bulk_data import add_bulk_teams

    organiser, member = (User.objects.create_superuser(f"{role}@example.org") for role in ("organiser", "owner"))
    prepare_sample(directory / "bundle")
    shutil.rmtree(directory / "bundle/baselines")  # the site would score these predictions during the measurements
    task = create_task(
        organiser, directory / "bundle", slug="large", released=True, published=True, approves_teams=False
    )[0]
    task.splits.filter(name="test").update(public_labels=False)
    with transaction.atomic():
        team = add_bulk_teams(task.phases.get(), team_count=TEAM_COUNT, submissions_per_team=SUBMISSIONS_PER_TEAM)[0]
    Membership.objects.create(team=team, user=member, task=task, accepted_terms=task.terms_digest)
    assert task.runs.count() == 2 * TEAM_COUNT * SUBMISSIONS_PER_TEAM
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")  # as autovacuum would have, long before a site is this large
    return organiser, member, team


def _measure_request(name, client, path, target_ms):
    size = len(client.get(path).raise_for_status().content)
    times_ms = [1000 * measure_seconds(partial(client.get, path)) for _ in range(REQUEST_COUNT)]
    return Measurement(
        name,
        statistics.median(times_ms),
        "ms",
        at_most=target_ms,
        note=f"minimum {min(times_ms):.1f} ms, {size >> 10} KB",
    )
