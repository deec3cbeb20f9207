"""Registration questions and members' contact details."""

import csv
import io

import pytest

from blindrun.core.errors import RuleViolationError
from blindrun.models import Task, Team
from blindrun.services.tasks.content import update_task
from blindrun.services.tasks.editions import create_edition
from blindrun.services.tasks.participation_settings import PARTICIPATION_SETTING_LABELS
from blindrun.services.teams import membership
from tests.support.api import create_api_client

QUESTIONS = [
    {"key": "country", "label": "Country", "required": True},
    {"key": "sector", "label": "Sector", "type": "choice", "choices": ["Academia", "Industry"]},
    {"key": "paper", "label": "We will write a paper", "type": "checkbox", "required": True},
]
ANSWERS = {"country": "=1+1", "sector": "industry", "paper": "yes"}


@pytest.fixture
def task(scenario):
    settings = {"registration_questions": QUESTIONS, "requires_member_names": True, "approves_teams": True}
    update_task(scenario.organiser, scenario.task, **settings)
    return scenario.task


def read_export(client, name):
    content = client.get(f"/api/tasks/yes-no/registrations/{name}").getvalue().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(content)))


def test_invalid_registration_creates_no_team(scenario, task):
    client = create_api_client(scenario.non_member)
    for changes, message in [
        ({"answers": {}}, "“Country” (`country`) needs an answer"),
        ({"answers": {}}, "(`paper`) must be answered with yes. In a command, add --answer"),
        ({"answers": ANSWERS | {"paper": "no"}}, "must be answered with yes"),
        ({"answers": ANSWERS | {"sector": "Other"}}, "expected one of 'Academia', 'Industry'"),
        ({"answers": ANSWERS | {"typo": "x"}}, "got 'typo'"),
        ({"answers": ANSWERS | {"country": "x" * 2001}}, "at most 2,000"),
        ({"contact": {"full_name": " "}}, "`full_name`"),
    ]:
        body = {"name": "New", "answers": ANSWERS, "contact": {"full_name": "Name"}} | changes
        assert message in client.send_json("post", "tasks/yes-no/team", body).json()["detail"]
    assert Team.objects.count() == 2
    assert membership.create_team(scenario.organiser, task, name="Trial").is_trial


def test_organiser_sees_and_exports_answers_and_contacts(scenario, task, client):
    body = {"name": "New", "answers": ANSWERS, "contact": {"full_name": "Full Name", "other_contact": "+00 123"}}
    member_client, organiser_client = create_api_client(scenario.non_member), create_api_client(scenario.organiser)
    member_client.send_json("post", "tasks/yes-no/team", body)
    member_client.send_json("patch", "tasks/yes-no/team", {"contact": {"institution": "Lab"}})
    (team,) = organiser_client.get("/api/tasks/yes-no/teams/waiting").json()["teams"]
    assert [answer["answer"] for answer in team["answers"]] == ["=1+1", "Industry", "yes"]
    assert list(team["contacts"][0].values()) == ["non_member@example.org", "Full Name", "Lab", "+00 123"]
    client.force_login(scenario.organiser)
    for url in ("teams/?q=full+name", f"teams/{Team.objects.get(name='New').pk}/"):
        page = client.get(f"/tasks/yes-no/organise/{url}").text
        assert [text for text in ("Full Name, Lab", "+00 123", "Sector", "Industry") if text not in page] == []
    update_task(scenario.organiser, task, registration_questions=QUESTIONS[:1])
    row = read_export(organiser_client, "teams.csv")[-1]
    assert (row["team"], row["answer:country"], row["answer:sector"]) == ("New", "'=1+1", "Industry")
    assert [row["full_name"] for row in read_export(organiser_client, "members.csv")] == ["", "", "", "Full Name"]


def test_existing_team_is_asked_for_a_new_required_answer(scenario, task, client):
    client.force_login(scenario.owner)
    assert "need your answer to 2" in client.get("/tasks/yes-no/team/").text
    membership.update_team(scenario.owner, scenario.team, name="Renamed")
    fields = {"answer_country": "Chile", "answer_paper": "on", "full_name": "Name"}
    assert "need your answer" not in client.post("/tasks/yes-no/team/registration/", fields, follow=True).text
    assert Team.objects.get(name="Renamed").registration_answers == {"country": "Chile", "paper": "yes"}


def test_invited_member_must_give_a_name(scenario, task):
    token = membership.invite_member(scenario.owner, scenario.team, email=scenario.non_member.email).split("/")[-2]
    client = create_api_client(scenario.non_member)
    assert client.send_json("post", f"invitations/{token}").status_code == 400
    team = client.send_json("post", f"invitations/{token}", {"contact": {"full_name": "Name"}}).json()
    assert team["contacts"][-1]["full_name"] == "Name"


def test_invalid_settings_are_rejected(scenario):
    question = QUESTIONS[0]
    for settings, message in [
        ({"registration_questions": [question, question]}, "Two registration questions"),
        ({"registration_questions": [question] * 21}, "at most 20"),
        ({"registration_questions": [question | {"key": "A b"}]}, "question 1, `key`"),
        ({"registration_questions": [question | {"label": "a\0"}]}, "question 1, `label`"),
        ({"registration_questions": [question | {"type": "choice"}]}, "at least 2 `choices`"),
        ({"contact_email": "a@b.org\nBcc: c@d.org"}, "`contact_email`"),
        ({"data_licence": "free"}, "`data_licence`"),
        ({"data_licence": "LicenseRef-Own"}, "`data_notice`"),
        ({"public_data": True}, "needs a licence"),
        ({"public_data": True, "data_licence": "MIT", "approves_teams": True, "restricts_data": True}, "both public"),
    ]:
        with pytest.raises(RuleViolationError, match=message):
            update_task(scenario.organiser, Task.objects.get(), **settings)


def test_edition_has_the_settings_and_own_aliases(scenario, task, bundle):
    settings = {"contact_email": "task@example.org", "data_licence": "cc-by-4.0", "data_notice": "Cite it."}
    update_task(scenario.organiser, task, **settings, anonymises_teams=True, accepts_questions=False, public_data=True)
    edition, notices = create_edition(scenario.organiser, task, bundle, slug="next")
    edition.refresh_from_db()
    assert [name for name in PARTICIPATION_SETTING_LABELS if getattr(edition, name) != getattr(task, name)] == []
    assert edition.alias_key != task.alias_key
    assert "anyone can download its training data under CC-BY-4.0" in " ".join(notices)
