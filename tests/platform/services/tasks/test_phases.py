"""Parsing the times of a phase, and changing or deleting it."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models.tasks import ANYWHERE_ON_EARTH
from blindrun.services.images.registration import PendingImage
from blindrun.services.moderation.teams import extend_deadline
from blindrun.services.submissions.final_selection import set_final_selection
from blindrun.services.tasks.phases import delete_phase, parse_local_time, save_phase
from blindrun.services.tasks.splits import share_split


def change_phase(scenario, **fields):
    return save_phase(scenario.organiser, scenario.task, scenario.phase, **fields)


def test_deadline_at_23_59_includes_whole_minute():
    closes_at = parse_local_time("2030-05-31T23:59", ANYWHERE_ON_EARTH, closing=True)
    assert closes_at == datetime(2030, 6, 1, 11, 59, 59, 999_999, UTC)
    assert parse_local_time("2030-05-31 9:00", "Europe/Rome", closing=True) == datetime(2030, 5, 31, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2030-05-31", "time of day"),
        ("2030-02-30 12:00", "time of day"),
        ("9999-12-31 23:59", "time of day"),
        ("2030-03-31 02:30", "does not exist"),
        ("2030-10-27 02:30", "occurs twice"),
    ],
)
def test_invalid_or_ambiguous_time_is_rejected(text, message):
    with pytest.raises(RuleViolationError, match=message):
        parse_local_time(text, "Europe/Rome")


def test_upload_deadline_follows_deadline_grace_period_and_extension(scenario):
    deadline, hour = timezone.now() + timedelta(hours=1), timedelta(hours=1)
    scenario.update_phase(closes_at=deadline, grace_minutes=0)
    runs = scenario.submit(PendingImage("a" * 64, 1000)).runs
    phase = change_phase(scenario, closes_at=deadline + hour, grace_minutes=60)
    assert runs.get().upload_due_at == deadline + 2 * hour
    extend_deadline(scenario.organiser, scenario.team, phase, closes_at=deadline + 5 * hour, admits_late=False)
    assert runs.get().upload_due_at == deadline + 6 * hour


def test_reducing_final_runs_updates_leaderboard(scenario):
    scenario.update_phase(final_runs=2)
    for _ in range(2):
        set_final_selection(scenario.owner, scenario.submit(), final=True)
        scenario.process_submission()
    assert scenario.phase.leaderboard_entries.count() == 2
    change_phase(scenario, final_runs=1)
    assert scenario.phase.leaderboard_entries.count() == 1


def test_phase_with_runs_rejects_split_change_and_deletion(scenario):
    scenario.submit()
    with pytest.raises(RuleViolationError, match="split cannot change"):
        change_phase(scenario, split=scenario.task.splits.get(name="smoke"))
    with pytest.raises(RuleViolationError, match="has runs"):
        delete_phase(scenario.organiser, scenario.phase)


def test_prediction_files_require_downloadable_inputs(scenario):
    with pytest.raises(RuleViolationError, match="need the inputs"):
        change_phase(scenario, accepts="both")
    change_phase(scenario, accepts="both", share_inputs=True)
    with pytest.raises(RuleViolationError, match="accepts prediction files"):
        share_split(scenario.organiser, scenario.phase.split, inputs=False, truth=False)
    assert scenario.task.splits.get(name="test").inputs_downloadable
    delete_phase(scenario.organiser, scenario.phase)
    assert not scenario.task.splits.get(name="test").inputs_downloadable


def test_live_scores_on_split_of_hidden_phase_require_confirmation(scenario):
    practice = {"name": "Practice", "split": scenario.phase.split, "released": True}
    with pytest.raises(RuleViolationError, match="scores on the test set of “Test”"):
        save_phase(scenario.organiser, scenario.task, **practice)
    assert save_phase(scenario.organiser, scenario.task, **practice, accept_exposure=True).released
