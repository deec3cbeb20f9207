"""The commands for registration, questions and public data, against a live server."""

import json

import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from blindrun.services.tasks.content import update_task
from blindrun_tasks.errors import InputError

pytestmark = pytest.mark.django_db(transaction=True)
SLUG = "yes-no"


def test_registration_and_public_data_commands(scenario, run_command, live_server, tmp_path):
    update_task(
        scenario.organiser,
        scenario.task,
        registration_questions=[{"key": "country", "label": "Your country", "required": True}],
        contact_email="task@example.org",
        data_licence="CC0-1.0",
        **dict.fromkeys(("approves_teams", "anonymises_teams", "public_data"), True),
    )
    user, organiser = scenario.non_member, scenario.organiser
    output = run_command(user, "task", "show", SLUG)
    assert all(text in output for text in ("Your country", "CC0-1.0", "task@example.org"))
    environment = {
        "BLINDRUN_URL": live_server.url,
        "BLINDRUN_TOKEN": "",
        "BLINDRUN_CLIENT_HOME": str(tmp_path / "home"),
    }
    result = CliRunner().invoke(app, ["task", "pull", SLUG, "-o", str(tmp_path / "kit")], env=environment)
    assert "licence is CC0-1.0" in result.stderr
    assert (tmp_path / "kit" / "DATA_LICENCE.md").exists()
    with pytest.raises(InputError, match="KEY=TEXT"):
        run_command(user, "team", "create", SLUG, "New", "--answer", "Chile")
    output = run_command(user, "team", "create", SLUG, "New", "--answer", "country=Chile", "--full-name", "Name")
    assert "phase: Team " in output
    run_command(user, "team", "edit", SLUG, "--answer", "country=Peru", "--institution", "Lab")
    for command in ("waiting", "registrations"):
        assert "non_member@example.org, Name, Lab\n  country: Peru" in run_command(organiser, "team", command, SLUG)
    run_command(organiser, "team", "registrations", SLUG, "-o", tmp_path / "export")
    assert "Peru" in (tmp_path / "export" / "teams.csv").read_text()
    assert "Lab" in (tmp_path / "export" / "members.csv").read_text()


def test_question_commands(scenario, run_command):
    owner, organiser, other_user = scenario.owner, scenario.organiser, scenario.other_user
    question_id = json.loads(run_command(owner, "question", "ask", SLUG, "Title", "\x1b[2JText", "--json"))["id"]
    assert "not published, awaits a reply" in run_command(organiser, "question", "list", SLUG, "--awaiting")
    assert run_command(other_user, "question", "list", SLUG) == "No question matches.\n"
    run_command(organiser, "question", "reply", SLUG, question_id, "Answer")
    run_command(organiser, "question", "moderate", SLUG, question_id, "--publish", "--close", "--title", "Better")
    output = run_command(other_user, "question", "show", SLUG, question_id)
    assert all(text in output for text in ("Better (published, closed)", "\n  Text", "The organisers", "\n  Answer"))
    assert run_command(other_user, "question", "subscribe", SLUG).endswith(": all.\n")
    run_command(organiser, "question", "block", SLUG, owner.email)
    assert owner.email in run_command(organiser, "question", "block", SLUG)
    assert "none" in run_command(organiser, "question", "block", SLUG, owner.email, "--undo")
    run_command(organiser, "question", "delete", SLUG, question_id)
    assert json.loads(run_command(owner, "question", "list", SLUG, "--json")) == {"questions": []}
