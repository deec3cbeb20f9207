"""Results versions: their permanent links, their files, and what those may disclose."""

import csv
import hashlib
import io
import json
import random
import re
import zipfile

import pytest

from blindrun.core.errors import RuleViolationError
from blindrun.export import results_version
from blindrun.export.citation import escape_bibtex
from blindrun.export.jobs import run_export_jobs
from blindrun.models import Task, Team
from blindrun.services.moderation.runs import rerun_submission
from blindrun.services.moderation.submissions import disqualify_submission
from blindrun.services.submissions.details import update_details
from blindrun.services.tasks.disclosure import publish_results, withdraw_results
from blindrun.services.tasks.results_versions import request_results_version
from blindrun.storage.blob_references import get_required_digests
from tests.support.api import create_api_client
from tests.support.bundles import SECRET
from tests.support.results import create_results_version, create_scored_run, end_phase, publish_phase, release_phase

SPECIAL_TEXT = r"=A1 } \input{x} 100% <b> @misc"


@pytest.fixture
def runs(scenario):
    return [
        create_scored_run(scenario, error_count=37),
        create_scored_run(scenario, as_other_team=True, error_count=120),
    ]


def download(client, version, name):
    return b"".join(client.get(f"/results/{version.key}/{name}").streaming_content)


def read_archive(client, version):
    archive = zipfile.ZipFile(io.BytesIO(download(client, version, "archive.zip")))
    return {name: archive.read(name) for name in archive.namelist()}


def get_status(client, version):
    return client.get(f"/api/results/{version.key}").json()["status"]


def test_version_has_the_public_leaderboard_and_a_checked_archive(scenario, runs, client):
    update_details(scenario.owner, runs[0].submission, source_url="https://example.org/code", commit="ABCDEF1")
    version = create_results_version(scenario, doi="https://doi.org/10.5281/zenodo.1")
    files = read_archive(client, version)
    assert set(files) == {"README.md", "SHA256SUMS", ".zenodo.json", "results.json", "results.csv", "citation.bib"}
    checksums = dict(line.split("  ")[::-1] for line in files.pop("SHA256SUMS").decode().splitlines())
    assert checksums == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    assert version.files["results.csv"] == checksums["results.csv"]
    assert set(version.files.values()) <= get_required_digests()

    rows = json.loads(files["results.json"])["tracks"][0]["rows"]
    public_rows = client.get("/api/tasks/yes-no/leaderboard").json()["rows"]
    assert [(row["rank"], row["metrics"]) for row in rows] == [(row["rank"], row["metrics"]) for row in public_rows]
    public_test = client.get(f"/api/runs/{runs[1].pk}/compare/{runs[0].pk}").json()["metrics"]["macro_f1"]
    assert rows[1]["against_first"].items() <= public_test.items()
    assert rows[1]["against_first"]["distinguishable"] is True
    first = next(csv.DictReader(io.StringIO(files["results.csv"].decode("utf-8-sig"))))
    assert (first["team"], first["accuracy"], first["commit"]) == ("Owners", "0.9075", "abcdef1")
    text = b"".join(files.values()).decode()
    assert [secret for secret in (SECRET, runs[0].predictions, runs[0].truth) if secret in text] == []
    zenodo = json.loads(files[".zenodo.json"])
    assert zenodo["creators"] == [{"name": "Example, Alex"}]
    assert (zenodo["doi"], zenodo["license"]) == ("10.5281/zenodo.1", "cc-by-4.0")
    assert version.get_absolute_url() in client.get("/tasks/yes-no/leaderboard/").text


def test_content_is_unchanged_while_the_status_follows_corrections(scenario, runs, client):
    first = create_results_version(scenario)
    archive = download(client, first, "archive.zip")
    assert create_results_version(scenario) == first
    assert get_status(client, first) == "current"
    Team.objects.filter(pk=scenario.team.pk).update(name="Renamed")
    disqualify_submission(scenario.organiser, runs[0].submission, reason="Used the test set.")
    assert get_status(client, first) == "outdated"
    second = create_results_version(scenario)
    assert (second.number, get_status(client, first), get_status(client, second)) == (2, "superseded", "current")
    page = client.get(first.get_absolute_url()).text
    assert all(text in page for text in ("superseded", second.key, "Owners", "0.9075"))
    assert download(client, first, "archive.zip") == archive

    assert create_api_client(scenario.owner).delete(f"/api/results/{first.key}").status_code == 403
    assert create_api_client(scenario.organiser).delete(f"/api/results/{first.key}").json()["files"] == {}
    for url in (first.get_absolute_url(), f"/results/{first.key}/results.csv", f"/api/results/{first.key}/results.csv"):
        response = client.get(url)
        assert (response.status_code, "withdrawn" in response.text, "0.9075" in response.text) == (410, True, False)
    Task.objects.update(published=False)
    assert get_status(client, second) == "withdrawn"
    Task.objects.update(published=True)
    assert get_status(client, second) == "current"
    withdraw_results(scenario.organiser, scenario.phase)
    publish_results(scenario.organiser, scenario.phase)
    assert get_status(client, second) == "withdrawn"


def test_slices_and_prediction_digests_follow_the_disclosure_level(scenario, runs, client):
    publish_phase(scenario, with_slices=True)
    with_slices = create_results_version(scenario)
    slices = read_archive(client, with_slices)["slices.csv"].decode()
    assert ("lang=en" in slices, "lang=sq" in slices) == (True, False)
    publish_results(scenario.organiser, scenario.phase, with_slices=False)
    assert get_status(client, with_slices) == "withdrawn"
    published = create_results_version(scenario)
    release_phase(scenario, retired=True)
    assert get_status(client, published) == "outdated"
    text = b"".join(read_archive(client, create_results_version(scenario)).values()).decode()
    assert ("lang=sq" in text, runs[0].predictions in text, SECRET in text) == (True, True, False)


def test_request_builds_nothing_and_the_job_waits_for_active_runs(scenario, runs, client):
    end_phase(scenario)
    organiser_client = create_api_client(scenario.organiser)
    response = organiser_client.send_json("post", "tasks/yes-no/results", {"authors": ["A"]}).json()
    assert (response["status"], response["files"]) == ("pending", {})
    rerun_submission(scenario.organiser, runs[0])
    run_export_jobs()
    assert client.get(f"/api/results/{response['key']}").status_code == 404
    assert client.get("/api/tasks/yes-no/results").json() == []
    scenario.process_next_run(error_count=4)
    run_export_jobs()
    assert b"0.99," in b"".join(client.get(f"/api/results/{response['key']}/results.csv").streaming_content)


def test_failed_build_is_reported_and_can_be_repeated(scenario, runs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(results_version, "write_checksums", lambda root: (root / "missing").read_text())
        assert "platform error" in create_results_version(scenario).failure
    version = create_results_version(scenario)
    assert (version.number, bool(version.files)) == (1, True)


def test_user_text_stays_text(scenario, runs, client):
    Task.objects.update(title=SPECIAL_TEXT)
    Team.objects.filter(pk=scenario.team.pk).update(name=SPECIAL_TEXT)
    scenario.task.refresh_from_db()
    version = create_results_version(scenario, authors=[SPECIAL_TEXT, "Research and Development", "a, b, c, d"])
    files = read_archive(client, version)
    escaped = r"=A1 {\textbraceright} {\textbackslash}input{\textbraceleft}x{\textbraceright} 100\% "
    assert f"author = {{{escaped}".encode() in files["citation.bib"]
    assert b" and {Research and Development} and {a, b, c, d}},\n" in files["citation.bib"]
    assert f'"\'{SPECIAL_TEXT}"'.encode() in files["results.csv"]
    assert "<b>" not in json.loads(files[".zenodo.json"])["description"]
    assert "<b>" not in files["README.md"].decode() + client.get(version.get_absolute_url()).text


def test_escaped_bibtex_has_balanced_braces_and_only_known_commands():
    rng = random.Random(0)
    for _ in range(300):
        escaped = escape_bibtex("".join(rng.choices('{}\\%$#_^~"@&<|\n\0 aé', k=12)))
        remainder = re.sub(r"\{\\text[a-z]+\}|\\[&%$#_]|\{(''|@)\}", "", escaped)
        assert set(remainder) <= set(" aé")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"authors": [" "]}, "`authors`: expected 1 to 100"),
        ({"authors": ["x" * 201]}, "at most 200 characters"),
        ({"licence": "MIT"}, "`licence`: expected one of CC-BY-4.0"),
        ({"doi": "10.1234/}"}, "`doi`: expected a DOI"),
        ({}, "still accepts ranked submissions"),
    ],
)
def test_invalid_request_is_rejected(scenario, options, message):
    with pytest.raises(RuleViolationError, match=message):
        request_results_version(scenario.organiser, scenario.phase, **{"authors": ["A"], **options})
    assert not scenario.phase.results_versions.exists()
