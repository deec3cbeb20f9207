"""Publishing results, and revealing the scores or the log of a run."""

from datetime import timedelta

import pytest
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import Phase
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.queries.leaderboard.progress import load_progress
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.moderation.runs import reveal_log, reveal_scores
from blindrun.services.moderation.teams import extend_deadline
from blindrun.services.submissions.creation import submit
from blindrun.services.submissions.final_selection import set_final_selection
from blindrun.services.tasks.disclosure import publish_results, withdraw_results
from blindrun.services.tasks.phases import save_phase
from blindrun.services.teams.admission import check_admission
from tests.support.bundles import SECRET
from tests.support.results import create_scored_run, publish_phase

LEADERBOARD_URL = "/api/tasks/yes-no/leaderboard"


def get_run(client, user, run):
    client.force_login(user)
    return client.get(f"/api/runs/{run.pk}").json()


def test_publication_requires_ended_phase_without_active_runs(scenario):
    scenario.submit()
    with pytest.raises(RuleViolationError, match="still accepts"):
        publish_results(scenario.organiser, scenario.phase)
    with pytest.raises(RuleViolationError, match="active runs"):
        publish_phase(scenario)
    assert not Phase.objects.get().published


def test_early_publication_names_the_extension_that_prevents_it(scenario):
    scenario.update_phase(closes_at=timezone.now() - timedelta(days=1))
    extend_deadline(
        scenario.organiser,
        scenario.team,
        scenario.phase,
        closes_at=timezone.now() + timedelta(days=1),
        admits_late=False,
    )
    with pytest.raises(RuleViolationError, match=r"until 20.*the extension of the team Owners"):
        publish_results(scenario.organiser, scenario.phase)


def test_rounded_score_does_not_beat_an_equal_published_score(scenario):
    scenario.update_phase(released=True)
    first = create_scored_run(scenario, as_other_team=True, error_count=5)  # 0.9875, which is 0.99 when live
    create_scored_run(scenario, error_count=5)
    create_scored_run(scenario, error_count=37)
    publish_phase(scenario)
    progress = load_progress(load_leaderboard(scenario.non_member, scenario.phase, scenario.task.tracks.get()))
    assert [point.run for point in progress.records] == [first.pk]


@pytest.mark.parametrize(("released", "other_level"), [(False, "hidden"), (True, "live")])
def test_publication_covers_final_runs_only(scenario, client, released, other_level):
    scenario.update_phase(released=released, admits_late=True)
    replaced, final = (
        create_scored_run(scenario, error_count=37, log=SECRET),
        create_scored_run(scenario, error_count=5, log=SECRET),
    )
    create_scored_run(scenario, as_other_team=True, error_count=4)
    publish_phase(scenario)
    late = create_scored_run(scenario, error_count=3)
    assert client.get(f"/api/runs/{late.pk}").status_code == (200 if released else 404)
    rows = [(row["rank"], row["team"], len(row["metrics"])) for row in client.get(LEADERBOARD_URL).json()["rows"]]
    assert rows == [(1, "Rivals", 2), (2, "Owners", 2), *[(None, "Owners", 1)] * released]
    assert [get_run(client, scenario.owner, run)["level"] for run in (replaced, late)] == [other_level] * 2
    view = get_run(client, scenario.owner, final)
    assert view["level"] == "published"
    assert view["log"] is None
    assert view["usage"] is None
    assert not view["has_output"]
    (result,) = view["results"]
    assert result["metrics"]["accuracy"]["value"] == 0.9875
    assert result["slices"] == {}
    assert result["confusion"] is None
    progress = load_progress(
        load_leaderboard(scenario.owner, scenario.phase, scenario.task.tracks.get()), team_id=scenario.team.pk
    )
    assert [point.decimals for point in progress.team_points] == ([2, 4, 2] if released else [])


def test_published_final_runs_cannot_change(scenario):
    first, _ = create_scored_run(scenario), create_scored_run(scenario)
    publish_phase(scenario)
    tomorrow = timezone.now() + timedelta(days=1)
    other_phase = save_phase(scenario.organiser, scenario.task, name="Later", split=scenario.phase.split)
    for change in ({"closes_at": tomorrow}, {"final_runs": 2}):
        with pytest.raises(RuleViolationError, match="are published"):
            save_phase(scenario.organiser, scenario.task, scenario.phase, **change)
    with pytest.raises(RuleViolationError, match="cannot be extended"):
        extend_deadline(scenario.organiser, scenario.team, scenario.phase, closes_at=tomorrow, admits_late=False)
    with pytest.raises(RuleViolationError, match="are published"):
        run_archived_submissions(scenario.organiser, scenario.phase, source=other_phase)
    with pytest.raises(RuleViolationError, match="closed at"):  # a request that started before the deadline
        check_admission(scenario.team, scenario.phase, at=scenario.phase.closes_at - timedelta(seconds=1))
    withdraw_results(scenario.organiser, scenario.phase)
    with pytest.raises(RuleViolationError, match="no longer change"):
        set_final_selection(scenario.owner, first.submission, final=True)


def test_later_phase_on_published_split_stays_hidden(scenario, client):
    final = create_scored_run(scenario, error_count=5)
    publish_phase(scenario)
    later_phase = save_phase(scenario.organiser, scenario.task, name="Later", split=scenario.phase.split)
    submit(scenario.owner, scenario.team, later_phase, scenario.image, command="run")
    run = scenario.process_submission(error_count=9)
    scenario.task.splits.update(truth_downloadable=True)
    assert get_run(client, scenario.owner, run)["level"] == "hidden"
    assert client.get(f"{LEADERBOARD_URL}?phase=Later").json()["rows"] == []
    response = client.get(f"/api/runs/{final.pk}/compare/{run.pk}")
    assert "once the organisers have released" in response.text


def test_log_and_scores_are_revealed_independently(scenario, client):
    log_run, scores_run = create_scored_run(scenario, log=SECRET), create_scored_run(scenario, log=SECRET)
    reveal_log(scenario.organiser, log_run)
    reveal_scores(scenario.organiser, scores_run)
    views = [get_run(client, scenario.owner, run) for run in (log_run, scores_run)]
    assert [(view["log"], len(view["results"])) for view in views] == [(SECRET, 0), (None, 1)]
    assert SECRET.encode() in client.get(f"/runs/{log_run.pk}/output").getvalue()
    assert client.get(f"/api/runs/{scores_run.pk}/output").status_code == 404
    reveal_log(scenario.organiser, scores_run)
    publish_phase(scenario)
    assert get_run(client, scenario.other_user, scores_run)["log"] is None
    assert client.get(f"/runs/{scores_run.pk}/output").status_code == 404
