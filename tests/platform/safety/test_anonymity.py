"""No response identifies a team before its phase is published."""

import re

import pytest
from django.contrib.auth.models import AnonymousUser

from blindrun.access.visibility import get_alias
from blindrun.core.errors import RuleViolationError
from blindrun.models import Membership, Submission, SubmissionDetails, Task, Team
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.submissions.publication import publish_system
from blindrun.services.tasks.content import update_task
from blindrun.services.tasks.disclosure import withdraw_results
from blindrun.services.tasks.editions import create_edition
from tests.platform.safety.routes import ALLOWED_ROLES
from tests.platform.safety.test_route_permissions import RouteCrawler
from tests.support.api import create_api_client
from tests.support.results import create_scored_run, publish_phase, release_phase

MARKER = "m4rk3d"
LEADERBOARD_URL = "/api/tasks/yes-no/leaderboard"


def set_identity(team, name):
    """Write `name` to every field that identifies `team`."""
    url = f"https://example.org/{name}"
    Team.objects.filter(pk=team.pk).update(
        name=name, affiliation=name, description=name, paper_url=url, registration_answers={"country": name}
    )
    Membership.objects.filter(team=team).update(full_name=name, institution=name, other_contact=name)
    Submission.objects.filter(team=team).update(name=name)
    for submission in team.submissions.all():
        fields = {"description": name, "paper_url": url, "source_url": url}
        SubmissionDetails.objects.update_or_create(submission=submission, defaults=fields)


def collect_responses(crawler, role):
    """Return the text of each GET route of `role`, and of the sorted and invalid leaderboards, without nonces."""
    urls = [url for route, roles in ALLOWED_ROLES.items() if role in roles for url in crawler.generate_urls(route)]
    for path in (LEADERBOARD_URL, "/tasks/yes-no/leaderboard/"):
        urls += [f"{path}?sort={sort}" for sort in ("team", "-team", "team&view=finals", "invalid")]
    return {
        url: re.sub(r"[-\w:]{32,}|'Expires': '.*?'", "", crawler.send_request(role, "GET", url)[1])
        for url in urls
        # Downloads of data and accounts show no team, and an invitation is a secret that its team has shared.
        if not re.search("/accounts/|/invitations/|/data/.|/client/|/runtimes|openapi|/health/", url)
    }


@pytest.mark.parametrize(("role", "retired"), [("anonymous", True), ("other_user", False)])
def test_no_response_contains_or_depends_on_an_identity(scenario, role, retired):
    crawler = RouteCrawler(scenario)
    Task.objects.update(anonymises_teams=True)
    release_phase(scenario, retired=retired)
    # These sort before and after the other team's name and every alias.
    set_identity(scenario.team, f"a-{MARKER}")
    before = collect_responses(crawler, role)
    set_identity(scenario.team, f"z-{MARKER}")
    assert [url for url, text in before.items() if MARKER in text] == []
    assert [url for url, text in collect_responses(crawler, role).items() if text != before[url]] == []
    alias, run_url = get_alias(scenario.phase, scenario.team.pk), f"/runs/{crawler.owner_run.pk}/"
    compare_url = f"{run_url}compare/?with={crawler.rival_run.pk}"
    urls = ["/", LEADERBOARD_URL, "/tasks/yes-no/leaderboard/progress/", run_url, compare_url]
    assert [url for url in urls if alias not in before[url]] == []
    Task.objects.update(anonymises_teams=False)
    assert [url for url in urls if MARKER not in crawler.send_request(role, "GET", url)[1]] == []


@pytest.fixture
def anonymous_runs(scenario):
    update_task(scenario.organiser, scenario.task, anonymises_teams=True)
    runs = create_scored_run(scenario, name="own"), create_scored_run(scenario, as_other_team=True, error_count=90)
    release_phase(scenario)
    return runs


def get_rows(user, **parameters):
    return create_api_client(user).get(LEADERBOARD_URL, parameters).json()["rows"]


def test_team_sees_own_alias_and_organiser_sees_names(scenario, anonymous_runs, client):
    own_row, other_row = get_rows(scenario.owner)
    alias = get_alias(scenario.phase, scenario.team.pk)
    assert (own_row["team"], own_row["team_id"], own_row["name"]) == (alias, scenario.team.pk, "own")
    assert (other_row["anonymous"], other_row["submission"], other_row["team_id"] < 0) == (True, 0, True)
    team = create_api_client(scenario.teammate).get("/api/tasks/yes-no/team").json()
    assert team["aliases"] == [{"phase": scenario.phase.name, "alias": alias}]
    client.force_login(scenario.owner)
    assert alias in client.get("/tasks/yes-no/team/").text
    assert f'{alias}</a> <span class="tag">your team' in client.get("/tasks/yes-no/leaderboard/").text
    assert [row["team"] for row in get_rows(scenario.organiser)] == ["Owners", "Rivals"]
    client.force_login(scenario.organiser)
    assert "Rivals" not in client.get("/tasks/yes-no/leaderboard/?as=reader").text
    assert alias in client.get("/tasks/yes-no/organise/registrations/teams.csv").getvalue().decode()
    names = [row["team"] for row in get_rows(scenario.non_member, sort="team")]
    assert names == sorted(names)


def test_publication_names_teams_only_in_its_phase(scenario, anonymous_runs):
    first_rows = get_rows(scenario.non_member)
    publish_phase(scenario)
    assert [row["team"] for row in get_rows(scenario.non_member)] == ["Owners", "Rivals"]
    second_phase = scenario.task.phases.create(name="Second", split=scenario.phase.split, released=True)
    for _ in range(run_archived_submissions(scenario.organiser, second_phase, source=scenario.phase).queued_count):
        scenario.process_next_run()
    second_rows = get_rows(scenario.non_member, phase="Second")
    assert len(second_rows) == 2
    for field in ("team", "team_id"):
        known_values = {row[field] for row in first_rows + get_rows(scenario.organiser, phase=scenario.phase.pk)}
        assert known_values.isdisjoint(row[field] for row in second_rows)
    withdraw_results(scenario.organiser, scenario.phase)
    assert get_rows(scenario.non_member, phase=scenario.phase.pk) == first_rows


def test_baseline_keeps_its_name(scenario, anonymous_runs):
    Team.objects.filter(pk=scenario.other_team.pk).update(is_baseline=True)
    rows = load_leaderboard(AnonymousUser(), scenario.phase, scenario.task.tracks.get()).load_rows()
    assert [(row.team == "Rivals", row.anonymous) for row in rows] == [(False, True), (True, False)]


def test_system_publication_and_edition_copies_require_published_results(scenario, anonymous_runs, bundle, client):
    submission = anonymous_runs[0].submission
    edition_phase = create_edition(scenario.organiser, scenario.task, bundle, slug="next")[0].phases.get()
    with pytest.raises(RuleViolationError, match="anonymous"):
        publish_system(scenario.owner, submission, licence="MIT")
    with pytest.raises(RuleViolationError, match="anonymous"):
        run_archived_submissions(scenario.organiser, edition_phase, source=scenario.phase)
    publish_phase(scenario)
    assert "Owners" in client.get(publish_system(scenario.owner, submission, licence="MIT").get_absolute_url()).text
    assert run_archived_submissions(scenario.organiser, edition_phase, source=scenario.phase).queued_count == 2


def test_duplicate_name_error_quotes_only_the_request(scenario, anonymous_runs):
    response = create_api_client(scenario.non_member).send_json("post", "tasks/yes-no/team", {"name": "OWNERS"})
    assert response.status_code == 400
    assert "Owners" not in response.text
