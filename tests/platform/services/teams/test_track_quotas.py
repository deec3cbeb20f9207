"""Quotas for each track and each day, and final runs on each track."""

import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from blindrun.core.errors import RuleViolationError
from blindrun.models import Attempt, Phase, Run, RunState, Score
from blindrun.queries.leak_budget import compute_leak_budget
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.moderation.teams import grant_runs
from blindrun.services.runs import scoring
from blindrun.services.submissions.creation import cancel_submission
from blindrun.services.submissions.final_selection import set_final_selection
from blindrun.services.teams.quota import get_container_cap, get_day_bounds, get_quota_balances
from blindrun.services.workers import leases
from blindrun_runners.job import ExitStatus
from tests.support.api import create_api_client
from tests.support.clock import Clock
from tests.support.tracks import TRACKS, create_predictions_file, format_track_predictions, write_track_bundle


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_track_bundle(tmp_path_factory.mktemp("tracks") / "bundle")


@pytest.fixture
def clock(monkeypatch, settings):
    clock = Clock(monkeypatch, settings)
    settings.TIMING_GRID = False
    return clock


def get_remaining_counts(scenario):
    return [balance.remaining_count for balance in get_quota_balances(scenario.team, scenario.phase)]


def process_submission(scenario, tracks=TRACKS, **options):
    submission = scenario.submit(**options)
    scenario.process_next_run(output=format_track_predictions("smoke", tracks))
    assert scenario.process_next_run(output=format_track_predictions("test", tracks)).state == RunState.FINISHED
    return submission


def get_ranked_ids(scenario, phase=None):
    entries = scenario.team.leaderboard_entries.filter(phase=phase or scenario.phase)
    return dict(entries.values_list("track__name", "submission"))


def test_declared_track_is_charged_and_an_undeclared_submission_is_charged_on_all(scenario):
    scenario.update_phase(quota=2, quota_per_track=True)
    scenario.submit(track="A")
    undeclared = scenario.submit()
    assert get_remaining_counts(scenario) == [0, 1, 1]
    with pytest.raises(RuleViolationError, match="all its runs on the track 'a'"):
        scenario.submit(track="a")
    with pytest.raises(RuleViolationError, match="uses a run of every track"):
        scenario.submit()
    api = create_api_client(scenario.owner)
    queries = ("", "?track=", "?track=A", "?track=b")
    assert [api.get(f"/api/tasks/yes-no/admission{query}").json()["admitted"] for query in queries] == [1, 0, 0, 1]
    cancel_submission(scenario.owner, undeclared)
    grant_runs(scenario.organiser, scenario.team, scenario.phase, count=1)
    grant_runs(scenario.organiser, scenario.team, scenario.phase, count=2, track="c")
    assert get_remaining_counts(scenario) == [2, 3, 5]
    assert get_container_cap(scenario.phase, scenario.team) == 3 * 2 + 3 + 2 + 3 + 2
    window = api.get("/api/tasks/yes-no").json()["phases"][0]["yours"]
    assert (window["quota_left"], [quota["track"] for quota in window["quotas"]]) == (5, TRACKS)
    scenario.update_phase(quota_per_track=False)
    assert get_remaining_counts(scenario) == [2 - 1 + 1 + 2]
    with pytest.raises(RuleViolationError, match="no separate quota"):
        grant_runs(scenario.organiser, scenario.team, scenario.phase, count=1, track="c")


def test_hidden_output_changes_neither_the_charge_nor_the_scored_track(scenario):
    scenario.update_phase(quota=3, quota_per_track=True)
    process_submission(scenario, tracks=["b"])
    declared = process_submission(scenario, track="a")
    assert get_remaining_counts(scenario) == [1, 2, 2]
    scores = Score.objects.filter(run__submission=declared, run__hidden=True)
    assert [score.track.name for score in scores] == ["a"]


def test_leak_budget_counts_the_containers_of_every_track(scenario):
    scenario.update_phase(released=True)
    shared = compute_leak_budget(scenario.phase).channels
    scenario.update_phase(quota_per_track=True, daily_quota=1)
    separate = compute_leak_budget(scenario.phase).channels
    assert (shared["status"].use_count, separate["status"].use_count, separate["timing"].use_count) == (15, 35, 35)
    assert (separate["live"], separate["publication"]) == (shared["live"], shared["publication"])


def test_daily_quota_follows_the_time_zone_of_the_phase(scenario, clock, client):
    scenario.update_phase(daily_quota=1, time_zone="Asia/Tokyo")
    clock.now = datetime(2040, 5, 1, 14, 59, 59, tzinfo=UTC)
    cancel_submission(scenario.owner, scenario.submit())
    previous_day_submission = scenario.submit()
    with pytest.raises(RuleViolationError, match="next run is available at 2040-05-02 00:00 Asia/Tokyo"):
        scenario.submit()
    scenario.submit(training=True)
    client.force_login(scenario.owner)
    assert "9 runs left, none of them today (the next at" in client.get("/tasks/yes-no/team/").text
    assert "At most 1 a day, from 00:00 Asia/Tokyo" in client.get("/tasks/yes-no/").text
    clock.advance(1)
    assert "9 runs left, 1 of them today" in client.get("/tasks/yes-no/submit/").text
    scenario.submit()
    cancel_submission(scenario.owner, previous_day_submission)
    scenario.update_phase(closes_at=clock.now + timedelta(hours=1))
    with pytest.raises(RuleViolationError, match="after your deadline"):
        scenario.submit()


@pytest.mark.parametrize("zone", ["Etc/GMT+12", "Europe/Berlin", "America/Havana", "America/Santiago"])
def test_days_partition_a_year_with_clock_changes(zone):
    phase, generator = Phase(time_zone=zone), random.Random(zone)
    start = get_day_bounds(phase, datetime(2025, 1, 1, tzinfo=UTC))[0]
    for _ in range(366):
        end = get_day_bounds(phase, start)[1]
        timestamps = [start, start + (end - start) * generator.random(), end - timedelta(microseconds=1)]
        assert {get_day_bounds(phase, timestamp) for timestamp in timestamps} == {(start, end)}
        assert len({timestamp.astimezone(ZoneInfo(zone)).date() for timestamp in timestamps}) == 1
        start = end


class RandomHistory:
    """Random submissions and outcomes of one team. A hidden run's output names random tracks."""

    def __init__(self, scenario, clock, seed):
        self.scenario, self.clock, self.random = scenario, clock, random.Random(seed)
        self.granted_counts = Counter()

    def take_step(self):
        weights = {self.submit: 8, self.process: 8, self.cancel: 1, self.start_next_day: 1, self.grant: 0.3}
        with suppress(RuleViolationError):
            self.random.choices(list(weights), list(weights.values()))[0]()

    def submit(self):
        track, scenario = self.random.choice(["", *TRACKS * 2]), self.scenario
        balances = get_quota_balances(scenario.team, scenario.phase)
        charged = [balance for balance in balances if not track or balance.track in ("", track)]
        if all(balance.remaining_count and balance.daily_count != 0 for balance in charged):
            try:
                scenario.submit(track=track)
            except RuleViolationError as error:
                pytest.fail(f"The displayed balance allowed a rejected submission: {error}")
        else:
            with pytest.raises(RuleViolationError):
                scenario.submit(track=track)

    def process(self):
        scenario = self.scenario
        while (assignment := scenario.claim_run()) and not Run.objects.get(pk=assignment.run).hidden:
            scenario.report_attempt(assignment, output=format_track_predictions("smoke"))
            scoring.score_run(assignment.run)
        if assignment is None:
            return
        outcome = self.random.choices(["finish", "crash", "fault"], [5, 2, 2])[0]
        if outcome == "fault":
            leases.report_fault(scenario.worker, assignment.run, assignment.attempt, detail="disk full")
            return
        output = format_track_predictions("test", self.random.sample(TRACKS, self.random.randint(1, 3)))
        ending = ExitStatus.FINISHED if outcome == "finish" else ExitStatus.CRASHED
        scenario.report_attempt(assignment, output=output, ending=ending)
        scoring.score_run(assignment.run)

    def cancel(self):
        if submission := self.scenario.team.submissions.last():
            cancel_submission(self.scenario.owner, submission)

    def start_next_day(self):
        self.clock.advance(self.random.uniform(0, 2 * 86_400))

    def grant(self):
        scenario = self.scenario
        track = self.random.choice(["", *TRACKS]) if scenario.phase.quota_per_track else ""
        grant_runs(scenario.organiser, scenario.team, scenario.phase, count=1, track=track)
        self.granted_counts.update([track] if track else TRACKS)


@pytest.mark.parametrize("seed", range(6))
def test_random_history_stays_within_the_quotas_the_cap_and_the_budget(scenario, clock, seed):
    quota, daily_quota, is_per_track = 2, [None, 1][seed % 2], seed >= 2
    fields = {"quota": quota, "daily_quota": daily_quota, "quota_per_track": is_per_track}
    scenario.update_phase(**fields, free_failures=1, fault_refunds=1, released=True)
    history = RandomHistory(scenario, clock, seed)
    for _ in range(50):
        history.take_step()
    # These counts come from attempts and scores, independently of the ledger.
    container_count = Attempt.objects.filter(run__hidden=True).count()
    granted_count = history.granted_counts.total() if is_per_track else history.granted_counts["a"]
    expected_cap = quota * (3 if is_per_track else 1) + 2 + granted_count
    channels = compute_leak_budget(scenario.phase, scenario.team).channels
    assert 0 < container_count <= expected_cap == channels["status"].use_count
    for track in TRACKS:
        scores = Score.objects.filter(run__hidden=True, track__name=track).select_related("run__submission")
        submissions = [score.run.submission for score in scores]
        assert len(submissions) <= quota + history.granted_counts[track] <= channels["live"].use_count
        assert {submission.track for submission in submissions} <= {"", track}
        days = Counter((submission.entered_at - timedelta(hours=12)).date() for submission in submissions)
        assert max(days.values(), default=0) <= (daily_quota or len(submissions))


def test_team_selects_a_final_run_on_each_track(scenario, tmp_path):
    scenario.update_phase(accepts=Phase.Accepts.BOTH)
    submissions = {}
    for name in TRACKS * 2:
        submission = scenario.submit(create_predictions_file(tmp_path, [name]), track=name)
        scoring.score_run(submission.runs.get().pk)
        submissions.setdefault(name, submission)
    for submission in submissions.values():
        set_final_selection(scenario.owner, submission, final=True)
    assert get_ranked_ids(scenario) == {name: submission.pk for name, submission in submissions.items()}
    with pytest.raises(RuleViolationError, match=f"Deselect submission {submissions['c'].pk} on the track 'c'"):
        set_final_selection(scenario.owner, scenario.team.submissions.latest("id"), final=True)
    with pytest.raises(RuleViolationError, match="expected 'a'; got 'b'"):
        set_final_selection(scenario.owner, submissions["a"], final=True, tracks=["b"])


def test_selection_is_independent_of_hidden_output_and_carries_over_to_another_phase(scenario, client):
    first, second = process_submission(scenario), process_submission(scenario)
    partial = process_submission(scenario, tracks=["c"])
    set_final_selection(scenario.owner, partial, final=True)
    with pytest.raises(RuleViolationError, match="on each track"):  # or this would reveal which tracks it predicted
        set_final_selection(scenario.owner, first, final=True, tracks=["a"])
    client.force_login(scenario.owner)
    client.post(f"/submissions/{partial.pk}/final/", {"final": "no", "track": ["a", "b"]})
    assert "Choose on the track a" in client.get(partial.get_absolute_url()).text
    body = {"final": True, "tracks": ["A"]}
    api = create_api_client(scenario.owner)
    response = api.put(f"/api/submissions/{first.pk}/final", body, content_type="application/json")
    assert response.json()["final_tracks"] == ["a"]
    assert "final: a" in client.get("/tasks/yes-no/team/").text
    expected = {"a": first.pk, "b": second.pk, "c": partial.pk}
    assert get_ranked_ids(scenario) == expected
    later_phase = Phase.objects.create(task=scenario.task, name="Later", split=scenario.phase.split)
    run_archived_submissions(scenario.organiser, later_phase, source=scenario.phase)
    for _ in expected:
        scenario.process_next_run(output=format_track_predictions("test"))
    assert get_ranked_ids(scenario, later_phase) == expected
