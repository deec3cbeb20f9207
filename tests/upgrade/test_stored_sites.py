"""A site of an earlier release, migrated in place or restored from its backup, returns its recorded responses."""

import hashlib
import html
import io
import json
import zipfile
from dataclasses import dataclass

import httpx
import pytest

from tests.support.admin_commands import run_admin_command
from tests.support.live_site import Site, create_database, wait_until
from tests.upgrade.disclosure_changes import apply_disclosure_levels
from tests.upgrade.statistics_changes import omit_changed_statistics
from tests.upgrade.stored_data import RELEASES, assert_matches, extract_release, requires_amd64

SOURCES = ("home", "backup-sqlite", "backup-postgresql")
RECORDED_SITE_URL = "http://testserver"


@dataclass(frozen=True)
class UpgradedSite:
    site: Site
    expected: dict

    def open_api_client(self, viewer):
        headers = {}
        if viewer != "anonymous":
            headers["Authorization"] = f"Bearer {self.expected['credentials']['tokens'][viewer]}"
        return httpx.Client(base_url=f"{self.site.url}/api/", headers=headers, timeout=60)

    def has_tie_marks(self):
        """Return whether the background jobs have upgraded the bias scores and recomputed the recorded tie marks."""
        with self.open_api_client("organiser") as client:
            return all(
                row["tied_with_first"] is not None
                for path, response in self.expected["api"]["organiser"].items()
                if "/leaderboard" in path
                for recorded_row, row in zip(response["body"]["rows"], client.get(path).json()["rows"], strict=False)
                if recorded_row["tied_with_first"] is not None
            )

    def open_organiser_session(self):
        cookies = {"sessionid": self.expected["credentials"]["organiser_session"]}
        return httpx.Client(base_url=self.site.url, cookies=cookies, timeout=60)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((release, source), id=f"{release.name}-{source}") for release in RELEASES for source in SOURCES
    ],
)
def upgraded(request, tmp_path_factory, docker_host):
    release, source = request.param
    stored_data = extract_release(release, tmp_path_factory.mktemp("stored"))
    settings = {"WEB_PROCESSES": 1, "LEASE_S": 4, "ARCHITECTURE": "amd64"}
    if source == "backup-postgresql":
        settings["DATABASE_URL"] = create_database(request.getfixturevalue("postgres_url"))
    if source == "home":
        site, command = Site(stored_data.directory, docker_host, **settings), ["migrate"]
    else:
        site = Site(tmp_path_factory.mktemp("restored"), docker_host, **settings)
        command = ["restore", stored_data.directory / "backup.tar"]
    process = run_admin_command(*command, **site.settings)
    assert process.returncode == 0, process.stderr
    with site:
        upgraded_site = UpgradedSite(site, stored_data.expected)
        wait_until(upgraded_site.has_tie_marks)
        yield upgraded_site


def read_response(response):
    """Return `response` in the recorded format: a zip as its members' digests, and an error as its status alone."""
    if response.status_code != 200:
        return {"status": response.status_code}
    if not response.url.path.endswith(".zip"):
        site_url = f"http://{response.url.netloc.decode()}"
        return {"status": 200, "body": json.loads(response.text.replace(site_url, RECORDED_SITE_URL))}
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        digests = {name: hashlib.sha256(archive.read(name)).hexdigest() for name in archive.namelist()}
    return {"status": 200, "body": digests}


def test_api_returns_recorded_responses(upgraded):
    actual = {}
    for viewer, responses in upgraded.expected["api"].items():
        with upgraded.open_api_client(viewer) as client:
            actual[viewer] = {path: read_response(client.get(path)) for path in responses}
    assert_matches(actual, omit_changed_statistics(apply_disclosure_levels(upgraded.expected["api"])))


def test_pages_show_stored_records_to_stored_session(upgraded):
    with upgraded.open_organiser_session() as client:
        for path, texts in upgraded.expected["pages"].items():
            page = html.unescape(client.get(path).raise_for_status().text)
            assert [text for text in texts if text not in page] == [], path


def test_predictions_and_frozen_results_download_unchanged(upgraded):
    expected = upgraded.expected["downloads"]
    with upgraded.open_organiser_session() as client:
        actual = {path: hashlib.sha256(client.get(path).raise_for_status().content).hexdigest() for path in expected}
    assert actual == expected


def test_new_teams_need_approval_and_restricted_data_stays_restricted(upgraded):
    """Only the task `votes` required approval when it was stored."""
    tasks = upgraded.site.run_python(
        "result = list(Task.objects.values_list('slug', 'approves_teams', 'restricts_data'))"
    )
    assert len(tasks) > 1
    assert tasks == [[slug, True, slug == "votes"] for slug, _, _ in tasks]


def test_stored_password_signs_in(upgraded):
    with httpx.Client(base_url=upgraded.site.url, timeout=60) as client:
        client.get("/accounts/login/").raise_for_status()
        form = {
            "login": "alpha-member@example.org",
            "password": upgraded.expected["credentials"]["password"],
            "csrfmiddlewaretoken": client.cookies["csrftoken"],
        }
        assert client.post("/accounts/login/", data=form).status_code == 302
        assert client.get("/api/me").json()["teams"] == {"votes": "Alpha"}


@requires_amd64
def test_active_runs_complete_with_recorded_scores(upgraded):
    """One run was running, one queued and one being scored. The worker authenticates with its stored token."""
    expected = upgraded.expected["completed_run_metrics"]
    with (
        upgraded.open_api_client("organiser") as client,
        upgraded.site.run_worker("lab", token=upgraded.expected["credentials"]["worker_token"], slots=2),
    ):

        def get_complete_leaderboard():
            rows = client.get("tasks/queue/leaderboard").raise_for_status().json()["rows"]
            return rows if len(rows) == len(expected) else None

        rows = wait_until(get_complete_leaderboard)
    assert_matches({row["team"]: row["metrics"] for row in rows}, expected)
