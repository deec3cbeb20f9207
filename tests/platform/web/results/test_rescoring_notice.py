"""A leaderboard says that it is incomplete while its runs are rescored."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from blindrun.cli.leaderboard import RESCORING_NOTE, _format_leaderboard
from blindrun.core.schemas.leaderboards import LeaderboardPage
from blindrun.models import Run
from blindrun.services.runs.lifecycle import release_due_holds
from blindrun.services.runs.scoring import score_run
from blindrun.services.tasks.splits import replace_truth
from tests.support import bundles
from tests.support.results import create_scored_run, release_phase

API_URL = "/api/tasks/yes-no/leaderboard"


@pytest.fixture
def correct_truth(scenario, tmp_path):
    (tmp_path / "truth.jsonl").write_text(bundles.format_predictions("test", error_count=40))
    return lambda: replace_truth(scenario.organiser, scenario.phase.split, tmp_path / "truth.jsonl")


def get_state(client):
    """Return the row count and whether there is a notice, on which the page, the API and the CLI must agree."""
    page = LeaderboardPage.model_validate(client.get(API_URL).json())
    assert ("is incomplete" in client.get("/tasks/yes-no/leaderboard/").text) == page.is_rescoring
    assert (RESCORING_NOTE in _format_leaderboard(page)) == page.is_rescoring
    return page.row_count, page.is_rescoring


def release_holds():
    release_due_holds(timezone.now() + timedelta(days=1))


def test_notice_lasts_until_the_grid_time_of_the_last_rescored_run(scenario, client, settings, correct_truth):
    first, last = create_scored_run(scenario), create_scored_run(scenario, as_other_team=True)
    release_phase(scenario)
    settings.TIMING_GRID = True
    with CaptureQueriesContext(connection) as queries:
        assert get_state(client) == (2, False)
    assert not any("scoring" in query["sql"].partition("WHERE")[2] for query in queries)

    correct_truth()
    assert get_state(client) == (0, True)
    score_run(first.pk)
    release_holds()
    assert get_state(client) == (1, True)
    score_run(last.pk)
    assert Run.objects.get(pk=last.pk).held_until
    assert get_state(client) == (1, True)
    release_holds()
    assert get_state(client) == (2, False)

    scenario.submit()
    scenario.process_next_run()
    scenario.report_attempt(scenario.claim_run())
    assert Run.objects.last().state == "scoring"
    assert get_state(client) == (2, False)


def test_hidden_leaderboard_has_a_notice_only_for_organisers(scenario, client, correct_truth):
    create_scored_run(scenario)
    correct_truth()
    assert get_state(client) == (0, False)
    client.force_login(scenario.organiser)
    assert "is incomplete" in client.get("/tasks/yes-no/leaderboard/").text
