"""Exporting and deleting an account."""

import csv
import hashlib
import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from allauth.account.models import EmailAddress
from django.apps import apps
from django.contrib.sessions.models import Session
from django.db import connection, transaction

from blindrun.core.errors import RuleViolationError
from blindrun.export.redaction import redact_pending_teams
from blindrun.export.snapshot import create_results_snapshot
from blindrun.models import Invitation, LeaderboardEntry, Mail, Post, Task, Team, User
from blindrun.operations.database_dump import dump_tables
from blindrun.services.deletion.accounts import delete_account
from blindrun.services.deletion.submissions import delete_submission
from blindrun.services.images.registration import add_image
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.moderation.runs import stop_run
from blindrun.services.moderation.teams import grant_runs
from blindrun.services.runs.rescoring import rescore_split
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.submissions.details import update_details
from blindrun.services.submissions.publication import publish_system
from blindrun.services.tasks.editions import create_edition
from blindrun.services.tasks.roles import add_organiser
from blindrun.services.teams.membership import invite_member
from blindrun.storage import blobs
from blindrun.storage.blob_references import get_required_digests
from blindrun_runners.job import ExitStatus
from tests.platform.safety.test_route_permissions import extract_text
from tests.support import bundles
from tests.support.api import create_api_client
from tests.support.clock import remove_timestamps
from tests.support.images import write_busybox_archive
from tests.support.live_site import wait_until
from tests.support.precomputed import score_queued_runs
from tests.support.results import create_results_version, create_scored_run

NAME = "Zyxwvutsrq"  # too long to occur by chance in the base64 of random replicates


def delete_own_account(commit, account):
    commit(delete_account, account, account, confirmation=account.email)


def dump_database():
    dump_tables(apps, stream := io.StringIO())
    return stream.getvalue().lower()


def read_blob(digest):
    with blobs.open_blob(digest) as file:
        return file.read()


@pytest.mark.parametrize("kind", ["image", "predictions"])
def test_ranked_result_stays_without_the_name(scenario, commit, client, bundle, tmp_path, kind):
    account, team = scenario.other_user, scenario.other_team
    profile = dict.fromkeys(("name", "affiliation", "description"), NAME)
    Team.objects.filter(pk=team.pk).update(**profile, registration_answers={"a": NAME})
    team.refresh_from_db()
    team.memberships.update(full_name=NAME)
    EmailAddress.objects.create(user=account, email=f"{NAME}@example.org".lower(), verified=True)
    Task.objects.update(contact_email=f"{NAME}@example.org")
    invite_member(scenario.owner, scenario.team, email=f"{NAME}@example.org")
    invite_member(account, team, email="guest@example.org")
    grant_runs(scenario.organiser, team, scenario.phase, count=1)
    Post.objects.create(task=scenario.task, author=account, title=NAME)
    client.force_login(account)
    create_scored_run(scenario, error_count=50)
    image = add_image(account, team, write_busybox_archive(tmp_path / "own.tar", files={"author": NAME}))
    if kind == "image":
        submission = submit(account, team, scenario.phase, image, command=NAME, name=NAME)
        scenario.process_next_run(log=NAME)
        scenario.process_next_run(log=NAME, error_count=3)
        system = publish_system(account, submission, licence="MIT")
    else:
        scenario.update_phase(accepts="both")
        (path := tmp_path / "file").write_text(bundles.format_predictions("test", error_count=3))
        submission = submit(account, team, scenario.phase, PredictionsFile(path, f"{NAME}.jsonl"), name=NAME)
        score_queued_runs()
    update_details(account, submission, description=NAME)
    snapshot, version = create_results_snapshot(scenario.organiser, scenario.phase), create_results_version(scenario)
    scenario.update_phase(admits_late=True)
    submit(account, team, scenario.phase, image, command=NAME)
    before = client.get(f"/api/results/{version.key}/results.json").getvalue()
    assert NAME.lower() in dump_database()

    delete_own_account(commit, account)
    commit(redact_pending_teams)

    assert [text for text in (NAME.lower(), account.email) if text in dump_database()] == []
    assert [digest for digest in blobs.list_digests() if NAME in extract_text(read_blob(digest))] == []
    assert blobs.list_digests() == get_required_digests()
    assert not Session.objects.exists()
    rows = client.get("/api/tasks/yes-no/leaderboard").json()["rows"]
    assert [(row["rank"], row["team"]) for row in rows] == [(1, f"Deleted team {team.pk}"), (2, "Owners")]
    after = client.get(f"/api/results/{version.key}/results.json").getvalue()
    old_rows, new_rows = (json.loads(content)["tracks"][0]["rows"] for content in (before, after))
    assert (new_rows[0]["metrics"], new_rows[1]) == (old_rows[0]["metrics"], old_rows[1])
    assert "names were removed" in client.get(version.get_absolute_url()).text
    snapshot.refresh_from_db()
    with zipfile.ZipFile(io.BytesIO(read_blob(snapshot.archive))) as archive:
        for line in archive.read("SHA256SUMS").decode().splitlines():
            assert hashlib.sha256(archive.read(line[66:])).hexdigest() == line[:64]
        for rows in json.loads(archive.read("results.json"))["tracks"].values():
            assert {row["file"] for row in rows} <= set(archive.namelist())
        teams = csv.DictReader(io.StringIO(archive.read("paper/teams.csv").decode("utf-8-sig")))
        assert {row["name"] for row in teams} == {"Owners", f"Deleted team {team.pk}"}
    if kind == "image":
        assert client.get(system.get_absolute_url()).status_code == 410
    client.force_login(scenario.organiser)
    run = submission.runs.last()
    for url in (submission.get_absolute_url(), f"/runs/{run.pk}/", f"/tasks/yes-no/organise/runs/{run.pk}/"):
        assert client.get(url).status_code == 200
    assert rescore_split(scenario.phase.split) == 2
    score_queued_runs()
    assert LeaderboardEntry.objects.count() == 2


def test_copy_in_a_later_edition_loses_the_name(scenario, commit, bundle):
    create_scored_run(scenario, as_other_team=True, name=NAME)
    phase = create_edition(scenario.organiser, scenario.task, bundle, slug="next")[0].phases.get()
    run_archived_submissions(scenario.organiser, phase, source=scenario.phase)
    delete_own_account(commit, scenario.other_user)
    run = scenario.process_next_run()
    assert (run.state, run.team.name, run.submission.name) == ("finished", f"Deleted team {run.team_id}", "")


@pytest.mark.django_db(transaction=True)
def test_team_is_not_copied_during_its_anonymisation(scenario, bundle):
    create_scored_run(scenario, as_other_team=True)
    phase = create_edition(scenario.organiser, scenario.task, bundle, slug="next")[0].phases.get()

    def copy_systems():
        try:
            return run_archived_submissions(scenario.organiser, phase, source=scenario.phase)
        finally:
            connection.close()

    def is_blocking_a_query():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return bool(cursor.fetchone())

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        delete_account(scenario.other_user, scenario.other_user, confirmation=scenario.other_user.email)
        future = pool.submit(copy_systems)
        wait_until(lambda: future.done() or is_blocking_a_query())
    assert (future.result().queued_count, phase.task.teams.count()) == (0, 0)


def test_organisers_learn_of_a_deleted_team_with_hidden_runs(scenario, commit):
    create_scored_run(scenario, as_other_team=True, ending=ExitStatus.CRASHED)
    Mail.objects.all().delete()
    delete_own_account(commit, scenario.other_user)
    assert list(Team.objects.all()) == [scenario.team]
    entry, mail = scenario.task.audit_entries.first(), Mail.objects.get()
    assert (entry.actor, "a team with 1 hidden run" in entry.action) == (None, True)
    assert (mail.recipient, entry.action in mail.body) == (scenario.organiser.email, True)


def test_copy_loses_the_details_of_its_deleted_origin(scenario, commit, bundle):
    submission = create_scored_run(scenario, as_other_team=True).submission
    update_details(scenario.other_user, submission, paper_url=f"https://example.org/{NAME}")
    phase = create_edition(scenario.organiser, scenario.task, bundle, slug="next")[0].phases.get()
    run_archived_submissions(scenario.organiser, phase, source=scenario.phase)
    commit(delete_submission, scenario.organiser, submission, confirmation=str(submission.pk))
    assert NAME.lower() in dump_database()
    delete_own_account(commit, scenario.other_user)
    assert NAME.lower() not in dump_database()


@pytest.mark.parametrize("is_stopped", [False, True])
def test_result_stays_without_the_name_during_a_rescoring(scenario, commit, client, tmp_path, is_stopped):
    scenario.update_phase(accepts="both")
    (path := tmp_path / "predictions.jsonl").write_text(bundles.format_predictions("test"))
    submission = submit(scenario.other_user, scenario.other_team, scenario.phase, PredictionsFile(path, path.name))
    score_queued_runs()
    version = create_results_version(scenario)
    rescore_split(scenario.phase.split)
    if is_stopped:
        stop_run(scenario.organiser, submission.runs.get())

    delete_own_account(commit, scenario.other_user)
    commit(redact_pending_teams)

    name = f"Deleted team {scenario.other_team.pk}"
    document = json.loads(client.get(f"/api/results/{version.key}/results.json").getvalue())
    assert [row["team"] for row in document["tracks"][0]["rows"]] == [name]
    score_queued_runs()
    assert [entry.team.name for entry in LeaderboardEntry.objects.all()] == ([] if is_stopped else [name])


def test_team_stays_for_other_members_and_is_deleted_without_results(scenario, commit):
    submission = scenario.submit(name="Ours")
    EmailAddress.objects.create(user=scenario.owner, email="guest@example.org", verified=False)
    invite_member(scenario.other_user, scenario.other_team, email="guest@example.org")
    delete_own_account(commit, scenario.owner)
    submission.refresh_from_db()
    assert (submission.name, submission.submitted_by, submission.team.name) == ("Ours", None, "Owners")
    assert Invitation.objects.count() == 1  # an unverified address is not the account's
    delete_own_account(commit, scenario.teammate)
    assert list(Team.objects.all()) == [scenario.other_team]


def test_last_organiser_and_last_admin_cannot_leave(scenario, commit, client):
    organiser, successor = scenario.organiser, scenario.non_member
    User.objects.filter(pk=organiser.pk).update(is_admin=True)
    with pytest.raises(RuleViolationError, match=r"only organiser of Yes or no.*only admin"):
        delete_own_account(commit, organiser)
    add_organiser(organiser, scenario.task, email=successor.email)
    User.objects.filter(pk=successor.pk).update(is_admin=True)
    body, path = {"confirmation": organiser.email}, f"me/deletion?email={organiser.email}"
    assert create_api_client(scenario.owner).send_json("post", path, body).status_code == 403
    assert commit(create_api_client(successor).send_json, "post", path, body).json()["deleted"]
    client.force_login(successor)
    log = client.get("/tasks/yes-no/organise/log/").text
    assert ("a deleted account" in log, organiser.email in dump_database()) == (True, False)


def test_export_has_own_records_and_no_secret(scenario):
    create_scored_run(scenario, name="Mine", error_count=37, log=bundles.SECRET)
    create_scored_run(scenario, name="Theirs", as_other_team=True)
    link = invite_member(scenario.other_user, scenario.other_team, email=scenario.owner.email)
    Task.objects.update(contact_email=scenario.owner.email)
    scenario.update_phase(released=True)
    text = create_api_client(scenario.owner).get("/api/me/export").getvalue().decode()
    export = json.loads(text)
    assert export["account"]["email"] == scenario.owner.email
    assert [row["name"] for row in export["records"]["Submission.submitted_by"]] == ["Mine"]
    assert export["records"]["Membership.user"][0]["task"] == "yes-no"
    assert export["records"]["Task.contact_email"] == [{"slug": "yes-no", "contact_email": scenario.owner.email}]
    assert export["runs"][1]["results"][0]["metrics"]["macro_f1"]["value"] == 0.91
    secrets = [bundles.SECRET, "0.9075", "Theirs", scenario.other_user.email, scenario.owner.password]
    secrets += [link.split("/")[-2], scenario.owner.tokens.get().token_hash]
    assert [secret for secret in secrets if secret in remove_timestamps(text)] == []
