"""Leaderboard order, ties and progress at each disclosure level."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.models import FinalSelection, LeaderboardEntry, ScoreDetail, Task, TieSet
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.queries.leaderboard.progress import load_progress
from blindrun.services.moderation.runs import rerun_submission
from blindrun.services.runs.leaderboard_entries import refresh_leaderboard_entries
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun.services.submissions.final_selection import set_final_selection
from tests.support.bulk_data import add_bulk_teams
from tests.support.results import create_scored_run, publish_phase, release_phase


def load_scenario_leaderboard(scenario, user=None, **options):
    return load_leaderboard(user or scenario.non_member, scenario.phase, scenario.task.tracks.get(), **options)


def list_rows(scenario, user=None, *, fields=("rank", "team"), **options):
    return [
        tuple(getattr(row, field) for field in fields)
        for row in load_scenario_leaderboard(scenario, user, **options).load_rows()
    ]


def test_hidden_leaderboard_is_empty_except_for_organisers(scenario):
    create_scored_run(scenario, error_count=5)
    create_scored_run(scenario, as_other_team=True, error_count=4)
    hidden = load_scenario_leaderboard(scenario, scenario.owner, slice="lang=en", as_public=True)
    page = hidden.get_page(hidden.ranked_scores, hidden.slices)
    assert page.rows == []
    assert page.slices == []
    assert list_rows(scenario, scenario.organiser) == [(1, "Rivals"), (2, "Owners")]
    assert list_rows(scenario, scenario.organiser, as_public=True) == [(1, "Rivals"), (2, "Owners")]


def test_draft_task_has_no_public_leaderboard(scenario):
    release_phase(scenario)
    Task.objects.update(published=False)
    scenario.phase.task.refresh_from_db()
    with pytest.raises(NotFoundError):
        load_scenario_leaderboard(scenario)


@pytest.mark.parametrize("options", [{}, {"sort": "runtime"}, {"sort": "-macro_f1"}, {"view": "finals"}])
def test_live_order_does_not_leak_exact_scores(scenario, options):
    create_scored_run(scenario, error_count=5)
    create_scored_run(scenario, as_other_team=True, error_count=3)
    release_phase(scenario)
    assert list_rows(scenario, **options) == [(1, "Owners"), (1, "Rivals")]
    assert {row.metrics["macro_f1"].value for row in load_scenario_leaderboard(scenario, **options).load_rows()} == {
        0.99
    }


def test_best_final_run_is_selected_by_disclosed_score(scenario):
    scenario.update_phase(final_runs=3)
    for name, error_count in (("poor", 90), ("good", 5), ("a little better", 4)):
        FinalSelection.objects.create(
            submission=create_scored_run(scenario, name=name, error_count=error_count).submission
        )
    refresh_leaderboard_entries(scenario.team.pk, scenario.phase.pk)
    release_phase(scenario)
    assert list_rows(scenario, fields=["name"]) == [("good",)]
    assert list_rows(scenario, scenario.organiser, fields=["name"]) == [("a little better",)]
    assert list_rows(scenario, fields=["rank"], view="finals") == [(1,), (1,), (3,)]


def test_undisclosed_resource_usage_is_neither_shown_nor_sorted(scenario):
    create_scored_run(scenario, runtime_s=50, peak_memory_bytes=5 << 30)
    create_scored_run(scenario, as_other_team=True, runtime_s=20, peak_memory_bytes=1 << 20)
    release_phase(scenario)
    fields = "team", "runtime", "runtime_s"
    assert list_rows(scenario, fields=fields, sort="runtime") == [(team, "", None) for team in ("Owners", "Rivals")]
    assert list_rows(scenario, scenario.organiser, fields=fields, sort="runtime")[0] == ("Rivals", "20.0 s", 20)
    assert list_rows(scenario, fields=["team", "memory"], sort="memory") == [("Owners", ""), ("Rivals", "")]
    assert list_rows(scenario, fields=["team"], sort="-team") == [("Rivals",), ("Owners",)]


def test_small_slice_is_rejected_like_unknown_slice(scenario):
    create_scored_run(scenario, error_count=4)
    create_scored_run(scenario, as_other_team=True, error_count=3)
    release_phase(scenario)
    assert load_scenario_leaderboard(scenario).slices == []
    publish_phase(scenario, with_slices=True)
    assert load_scenario_leaderboard(scenario).slices == ["lang=en"]
    for name in ("lang=sq", "lang=xx", "\0"):
        with pytest.raises(RuleViolationError, match="no such slice"):
            load_scenario_leaderboard(scenario, slice=name)
    assert list_rows(scenario, scenario.organiser, slice="lang=sq") == [(1, "Rivals"), (2, "Owners")]


@pytest.mark.parametrize("sort", ["", "-macro_f1"])
def test_undefined_value_is_last_and_unranked_for_any_slice_name(scenario, sort):
    name = "lang=\"ü\\%s'.[0]"
    for run, value in (
        (create_scored_run(scenario), None),
        (create_scored_run(scenario, as_other_team=True, error_count=50), 0.5),
    ):
        slices = {name: {"macro_f1": {"value": value, "low": None, "high": None}}}
        data = {"slices": slices, "sizes": {name: {"items": 9, "groups": 9}}}
        ScoreDetail.objects.filter(score__run=run).update(data=data)
    assert list_rows(scenario, scenario.organiser, slice=name, sort=sort) == [(1, "Rivals"), (None, "Owners")]


def test_late_submission_is_last_and_unranked(scenario):
    create_scored_run(scenario)
    create_scored_run(scenario, as_other_team=True, error_count=50)
    LeaderboardEntry.objects.filter(team=scenario.team).update(late=True)
    for sort in ("", "team", "-accuracy"):
        assert list_rows(scenario, scenario.organiser, sort=sort) == [(1, "Rivals"), (None, "Owners")]


def test_stale_tie_set_is_ignored(scenario):
    def get_tie_marks():
        return list_rows(scenario, scenario.organiser, fields=["team", "tied_with_first"])

    create_scored_run(scenario, error_count=40)
    close_run = create_scored_run(scenario, as_other_team=True, error_count=41)
    refresh_changed_ties()
    assert get_tie_marks() == [("Owners", True), ("Rivals", True)]
    rerun_submission(scenario.organiser, close_run)
    scenario.process_next_run(error_count=120)
    assert get_tie_marks() == [("Owners", True), ("Rivals", None)]
    refresh_changed_ties()
    assert get_tie_marks() == [("Owners", True), ("Rivals", False)]


def test_published_tie_marks_are_a_prefix_of_the_ranking(scenario):
    scenario.update_phase(final_runs=2)
    runs = [create_scored_run(scenario, as_other_team=count == 80, error_count=count) for count in (10, 80, 150)]
    for run in runs[::2]:
        set_final_selection(scenario.owner, run.submission, final=True)
    refresh_changed_ties()
    TieSet.objects.update(scores=[run.scores.get().pk for run in runs[::2]])  # as if outliers dominated the last
    publish_phase(scenario)
    for user, expected in ((scenario.organiser, [True, False, True]), (scenario.owner, [True, False, False])):
        assert [mark for (mark,) in list_rows(scenario, user, fields=["tied_with_first"], view="finals")] == expected


def test_impossible_tie_test_is_not_reported_as_pending(scenario, client):
    create_scored_run(scenario)
    client.force_login(scenario.organiser)
    assert "still being computed" in client.get("/tasks/yes-no/leaderboard/").text
    refresh_changed_ties()
    TieSet.objects.update(scores=None)
    assert "allow no test" in client.get("/tasks/yes-no/leaderboard/").text


def test_progress_hides_non_final_runs_of_other_teams(scenario):
    first = create_scored_run(scenario, error_count=200)
    replaced = create_scored_run(scenario, as_other_team=True, error_count=8)
    finals = (
        create_scored_run(scenario, as_other_team=True, error_count=100),
        create_scored_run(scenario, error_count=40),
    )
    assert load_progress(load_scenario_leaderboard(scenario, scenario.owner), team_id=scenario.team.pk)[1:] == (
        [],
        [],
        [],
    )
    release_phase(scenario)
    team_progress = load_progress(load_scenario_leaderboard(scenario, scenario.owner), team_id=scenario.team.pk)
    assert [(point.run, point.value) for point in team_progress.records] == [(finals[0].pk, 0.75), (finals[1].pk, 0.9)]
    assert [point.run for point in team_progress.team_points] == [first.pk, finals[1].pk]
    full_progress = load_progress(load_scenario_leaderboard(scenario, scenario.organiser), include_all_runs=True)
    assert [point.run for point in full_progress.records] == [first.pk, replaced.pk]


def test_query_count_is_independent_of_row_count(scenario, client):
    def count_queries(path):
        with CaptureQueriesContext(connection) as captured:
            assert client.get(path).status_code == 200
        return len(captured)

    release_phase(scenario)
    client.force_login(scenario.organiser)
    page = "/tasks/yes-no/leaderboard/"
    paths = [page, f"{page}?slice=lang%3Dde&sort=team", f"{page}progress/", "/api/tasks/yes-no/leaderboard"]
    add_bulk_teams(scenario.phase, team_count=2, submissions_per_team=1)
    expected_counts = list(map(count_queries, paths))
    add_bulk_teams(scenario.phase, team_count=210, submissions_per_team=1)
    assert list(map(count_queries, paths)) == expected_counts
    assert len(load_scenario_leaderboard(scenario).load_rows()) == 212
