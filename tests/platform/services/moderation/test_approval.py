"""A team's hidden runs wait for an organiser's approval, which is the default."""

from datetime import timedelta

import pytest
from django.utils import timezone

from blindrun.models import Attempt, LeaderboardEntry, Mail, Run, RunState, User
from blindrun.services.images.registration import add_image
from blindrun.services.moderation.teams import approve_team, disqualify_team
from blindrun.services.runs import scoring
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.tasks import downloads
from blindrun.services.tasks.content import update_task
from blindrun.services.tasks.creation import create_task
from blindrun.services.teams.membership import create_team
from tests.support.api import create_api_client
from tests.support.bundles import format_predictions
from tests.support.downloads import read_download

TEAMS_PATH = "tasks/default/teams"


@pytest.fixture
def task(scenario, bundle):
    return create_task(scenario.organiser, bundle, slug="default", published=True)[0]


@pytest.fixture
def team(scenario, task):
    return create_team(scenario.non_member, task, name="Équipe A/B")


@pytest.fixture
def submit_image(task, archive):
    def submit_image(team, **options):
        user = team.memberships.get().user
        return submit(user, team, task.phases.get(), add_image(user, team, archive), command="run", **options)

    return submit_image


def process_queue(scenario):
    while assignment := scenario.claim_run():
        scenario.report_attempt(assignment)
        scoring.score_run(assignment.run)


def test_only_approved_team_starts_hidden_runs(scenario, task, submit_image):
    task.phases.update(quota=2)
    for index in range(3):
        team = create_team(User.objects.create_user(f"person+{index}@example.org"), task, name=f"Team {index}")
        submit_image(team)
        submit_image(team)
    process_queue(scenario)
    hidden_attempts = Attempt.objects.filter(run__hidden=True)
    assert hidden_attempts.count() == 0
    assert (
        Mail.objects.filter(recipient=scenario.organiser.email, body__contains="is awaiting your approval").count() == 3
    )

    organiser = create_api_client(scenario.organiser)
    assert organiser.send_json("post", f"{TEAMS_PATH}/approve", {"team": " team  1"}).json()["approved"]
    process_queue(scenario)
    assert [attempt.run.team.name for attempt in hidden_attempts.all()] == ["Team 1"] * 2
    waiting = organiser.get(f"/api/{TEAMS_PATH}/waiting").json()
    assert [item["members"] for item in waiting["teams"]] == [["person+0@example.org"], ["person+2@example.org"]]


def test_submissions_made_in_time_are_ranked_when_approved_after_deadline(scenario, task, team, submit_image, tmp_path):
    task.phases.update(accepts="both")
    assert read_download(downloads.open_training_data(scenario.non_member, task)).startswith(b"PK")
    submit_image(team, parent=submit_image(team, training=True).pk)
    submit_image(team)
    (tmp_path / "mine.jsonl").write_text(format_predictions("test"))
    file_submission = submit(
        scenario.non_member, team, task.phases.get(), PredictionsFile(tmp_path / "mine.jsonl", "mine.jsonl")
    )
    scoring.score_run(file_submission.runs.get().pk)
    process_queue(scenario)
    assert [run.kind for run in team.runs.exclude(state=RunState.QUEUED)] == ["smoke"]
    run_data = create_api_client(scenario.non_member).get(f"/api/submissions/{file_submission.pk}").json()["runs"][0]
    assert run_data["awaits_approval"]
    assert run_data["queue_position"] is None
    assert "approve" in run_data["notice"]

    task.phases.update(closes_at=timezone.now() - timedelta(days=1))
    approve_team(scenario.organiser, team)
    scoring.score_run(file_submission.runs.get().pk)
    process_queue(scenario)
    assert {run.state for run in team.runs.all()} == {RunState.FINISHED}
    assert list(LeaderboardEntry.objects.values_list("submission", "late")) == [(file_submission.pk, False)]


def test_disabling_approval_starts_waiting_runs(scenario, task, team, submit_image):
    submit_image(team)
    process_queue(scenario)
    update_task(scenario.organiser, task, approves_teams=False)
    assert scenario.process_next_run().state == RunState.FINISHED
    assert create_team(scenario.owner, task, name="Later").approved


def test_rejecting_team_cancels_its_runs(scenario, team, submit_image):
    submit_image(team)
    process_queue(scenario)
    disqualify_team(scenario.organiser, team, reason="A second account.")
    assert Run.objects.get(hidden=True).state == RunState.CANCELLED
    response = create_api_client(scenario.organiser).send_json("post", f"{TEAMS_PATH}/approve", {"team": team.name})
    assert "is rejected" in response.json()["detail"]


def test_only_organiser_approves_existing_team(scenario, team):
    assert (
        create_api_client(scenario.non_member)
        .send_json("post", f"{TEAMS_PATH}/approve", {"team": team.name})
        .status_code
        == 404
    )
    organiser = create_api_client(scenario.organiser)
    assert (
        "No team is named" in organiser.send_json("post", f"{TEAMS_PATH}/approve", {"team": "Owners"}).json()["detail"]
    )
    for _ in range(2):
        assert organiser.send_json("post", f"{TEAMS_PATH}/approve", {"team": team.name}).json()["approved"]
    assert Mail.objects.filter(recipient=scenario.non_member.email).count() == 1
