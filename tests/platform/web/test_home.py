"""The home page: each task's phase, summary and leader."""

import random
from datetime import timedelta

import pytest
from django.contrib.auth.models import AnonymousUser
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from blindrun.markdown import extract_summary
from blindrun.models import LeaderboardEntry, Phase, Score, Split, Task
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.services.tasks.creation import create_task, save_tracks
from blindrun_tasks.spec import parse_spec
from tests.support.bulk_data import add_bulk_teams
from tests.support.results import create_scored_run, release_phase


def get_card(client):
    return client.get("/").context["cards"][0]


def test_next_phase_is_shown_between_phases(scenario, client):
    create_scored_run(scenario)
    now = timezone.now()
    scenario.update_phase(closes_at=now - timedelta(days=1), released=True)
    assert 'status closed">closed' in client.get("/").text
    for name, days in (("Last", 30), ("Next", 2)):
        opens_at = now + timedelta(days=days)
        closes_at = opens_at + timedelta(days=7)
        scenario.task.phases.create(name=name, split=scenario.phase.split, opens_at=opens_at, closes_at=closes_at)
    text = client.get("/").text
    for expected in ('status upcoming">upcoming', "Next phase opens", opens_at.isoformat(), closes_at.isoformat()):
        assert expected in text
    assert scenario.phase.closes_at.isoformat() not in text
    assert "Leader, Test phase" in text


def test_leader_is_shown_only_where_the_public_sees_it(scenario, client):
    create_scored_run(scenario, error_count=37)
    client.force_login(scenario.organiser)
    assert "Owners" not in client.get("/").text
    release_phase(scenario)
    text = client.get("/").text
    for expected in ("<b>Owners</b>", "<b>0.91</b>", "Say whether a text means yes.", '/baselines/">3 baselines'):
        assert expected in text
    Task.objects.update(published=False)
    assert "Owners" not in client.get("/").text


@pytest.mark.parametrize("metric", ["pearson", "rmse"])
def test_leader_is_first_row_of_public_leaderboard(scenario, client, metric):
    task, rng = scenario.task, random.Random(0)
    task.spec_data = parse_spec({"title": "Task", "kind": "regression", "metrics": [metric]}).model_dump(mode="json")
    task.save()
    save_tracks(Task.objects.get())
    add_bulk_teams(Phase.objects.get(), team_count=8, submissions_per_team=1)
    entries, tied_counts = list(LeaderboardEntry.objects.all()), set()
    for level in ("live", "published", "open"):
        Split.objects.update(retired=level == "open")
        publication = {"row_count": 8, "item_count": 400, "slice_count": 0}
        scenario.update_phase(released=True, published=level == "published", publication=publication)
        for centre in (-0.5, 0.001, 0.5, 0.99) if metric == "pearson" else (0.5, 0.995, 1.04, 10.4, 99, 2e9):
            for entry in entries:
                entry.value = centre * rng.uniform(0.99, 1.01)
                entry.item_count, entry.late = 400, rng.random() < 0.2
                Score.objects.filter(pk=entry.pk).update(
                    metrics={metric: {"value": entry.value, "low": None, "high": None}}
                )
            LeaderboardEntry.objects.bulk_update(entries, ["value", "item_count", "late"])
            rows = load_leaderboard(AnonymousUser(), Phase.objects.get(), task.tracks.get()).load_rows()
            leader = get_card(client)["leader"]
            assert (leader.team, leader.value) == (rows[0].team, rows[0].metrics[metric].value)
            assert leader.tied_count == [row.rank for row in rows].count(1) - 1
            tied_counts.add(leader.tied_count)
    assert len(tied_counts) > 2


def test_query_count_is_independent_of_the_number_of_tasks(scenario, client, bundle):
    query_counts = []
    for index in range(2):
        task = create_task(scenario.organiser, bundle, slug=f"task{index}", published=True, released=True)[0]
        add_bulk_teams(task.phases.get(), team_count=3, submissions_per_team=1)
        with CaptureQueriesContext(connection) as queries:
            assert client.get("/").text.count('class="leader"') == index + 1
        query_counts.append(len(queries))
    assert query_counts == [6, 6]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("# Title\n\n![logo](a.png)\n\nFind **hate**\nin [`tweets`](x).\n\nMore.", "Find hate in tweets."),
        ("> A quotation.\n\n- A list.\n\n<!-- A note.\n\nIt goes on. -->\n\nText <!-- note --> here.", "Text here."),
        ("<!-- A note that the prefix cuts off.\n\nIt goes on", ""),
    ],
)
def test_extract_summary_returns_first_visible_paragraph(page, expected):
    assert extract_summary(page) == expected
