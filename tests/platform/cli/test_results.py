"""The commands that print runs and leaderboards from a running site."""

import json

import httpx
import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from blindrun.services import tokens
from tests.support.results import create_scored_run, release_phase

pytestmark = pytest.mark.django_db(transaction=True)


def test_commands_print_disclosed_scores_and_unchanged_json(scenario, live_server):
    run = create_scored_run(scenario, name="ngrams", error_count=40)
    create_scored_run(scenario, as_other_team=True, name="cnn", error_count=44)
    release_phase(scenario)
    token = tokens.create_token(scenario.owner, name="cli")

    def invoke(*arguments):
        result = CliRunner().invoke(app, arguments, env={"BLINDRUN_URL": live_server.url, "BLINDRUN_TOKEN": token})
        assert result.exit_code == 0, result.output
        return result.output

    first_row, second_row = invoke("leaderboard", "yes-no").splitlines()[3:5]
    assert first_row.split()[:4] == ["1", "Owners", "ngrams", "0.90"]
    assert first_row.endswith("]")
    assert second_row.endswith("not significantly different from first")
    header, hidden_row, smoke_row = invoke("runs", "yes-no").splitlines()
    assert hidden_row.split()[:3] == [str(run.submission_id), "ngrams", "Owners"]
    assert hidden_row[header.index("score") :].startswith("macro_f1 0.90 ")
    assert "macro_f1" not in smoke_row
    assert "macro_f1 0.90 [" in invoke("logs", str(run.submission_id), "--follow")

    for command in ("leaderboard", "runs"):
        url = f"{live_server.url}/api/tasks/yes-no/{command}"
        response = httpx.get(url, headers={"Authorization": f"Bearer {token}"}, trust_env=False)
        assert json.loads(invoke(command, "yes-no", "--json")) == response.json()
