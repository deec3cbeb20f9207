"""Pages describe the current state, and offer only actions that can succeed."""

from blindrun.models import LegalPage, Task, Team
from tests.support.results import end_phase, release_phase

TASK_URL = "/tasks/yes-no/"


def test_run_of_unapproved_team_is_not_blamed_on_workers(scenario, client):
    Team.objects.update(approved=False)
    scenario.team.refresh_from_db()
    scenario.submit()
    scenario.process_next_run()
    client.force_login(scenario.owner)
    page = client.get(f"{TASK_URL}team/").text
    assert "awaits approval" in page
    assert "no worker" not in page


def test_empty_leaderboard_invites_submissions_only_while_open(scenario, client):
    release_phase(scenario)
    assert "Be the first" in client.get(f"{TASK_URL}leaderboard/").text
    end_phase(scenario)
    assert "Be the first" not in client.get(f"{TASK_URL}leaderboard/").text


def test_teams_heading_and_overview_count_the_same_teams(scenario, client):
    other_kinds = [{"is_baseline": True}, {"is_trial": True}, {"edition": "2020"}, {"approved": False}]
    for index, fields in enumerate([*other_kinds, {"disqualification": "Plagiarism"}]):
        Team.objects.create(task=scenario.task, name=f"Extra {index}", **fields)
    client.force_login(scenario.organiser)
    assert "<dt>Teams</dt><dd>2</dd>" in client.get(f"{TASK_URL}organise/").text
    assert "<small>2 participating</small>" in client.get(f"{TASK_URL}organise/teams/").text
    assert "2 participating · 5 matching" in client.get(f"{TASK_URL}organise/teams/?q=Extra").text


def test_team_that_has_submitted_is_not_offered_to_leave(scenario, client):
    client.force_login(scenario.owner)
    assert "Leave this team" in client.get(f"{TASK_URL}team/settings/").text
    scenario.submit()
    assert "Leave this team" not in client.get(f"{TASK_URL}team/settings/").text


def test_archived_task_offers_no_registration(scenario, client):
    client.force_login(scenario.non_member)
    assert "Create the team" in client.get(f"{TASK_URL}team/").text
    Task.objects.update(archived=True)
    assert "Create the team" not in client.get(f"{TASK_URL}team/").text
    assert "Take part" not in client.get(TASK_URL).text


def test_legal_page_does_not_repeat_its_title(db, client):
    LegalPage.objects.create(name="privacy", body="# Privacy notice\n\nWe store little.")
    for url in ("/privacy/", "/accounts/signup/"):
        page = client.get(url).text
        assert "We store little." in page
        assert page.count(">Privacy notice</h") == 1
