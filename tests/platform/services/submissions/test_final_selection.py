"""Which submissions of a team are on the leaderboard, and when the selection is locked."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import LeaderboardEntry, Phase, Submission
from blindrun.services.deletion.archiving import archive_submission
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.submissions.creation import submit
from blindrun.services.submissions.final_selection import is_selected_as_final, set_final_selection
from blindrun_runners.job import ExitStatus


def list_ranked_submissions():
    return [entry.submission for entry in LeaderboardEntry.objects.order_by("submission")]


def create_processed_submission(scenario, **report_options):
    submission = scenario.submit()
    scenario.process_submission(**report_options)
    return submission


def test_default_final_is_last_valid_run_regardless_of_score(scenario):
    create_processed_submission(scenario, error_count=0)
    last_valid = create_processed_submission(scenario, error_count=100)
    create_processed_submission(scenario, ending=ExitStatus.CRASHED)
    assert list_ranked_submissions() == [last_valid]


def test_archived_submission_is_not_final_and_frees_the_limit(scenario):
    first, second, _ = (create_processed_submission(scenario) for _ in range(3))
    set_final_selection(scenario.owner, first, final=True)
    archive_submission(scenario.organiser, first)
    first.refresh_from_db()
    assert not is_selected_as_final(first)
    with pytest.raises(RuleViolationError, match="archived"):
        set_final_selection(scenario.owner, first, final=True)
    set_final_selection(scenario.owner, second, final=True)
    assert list_ranked_submissions() == [second]


def test_team_selects_finals_up_to_limit(scenario):
    scenario.update_phase(final_runs=2)
    first, second, third = (create_processed_submission(scenario) for _ in range(3))
    set_final_selection(scenario.owner, first, final=True)
    assert list_ranked_submissions() == [first]
    set_final_selection(scenario.teammate, second, final=True)
    with pytest.raises(RuleViolationError, match="final runs in this phase is 2"):
        set_final_selection(scenario.owner, third, final=True)
    with pytest.raises(PermissionDenied):
        set_final_selection(scenario.other_user, first, final=False)
    assert list_ranked_submissions() == [first, second]
    set_final_selection(scenario.owner, first, final=False)
    set_final_selection(scenario.owner, second, final=False)
    assert list_ranked_submissions() == [third]


def test_failed_selection_does_not_count_toward_limit(scenario):
    valid, failing = create_processed_submission(scenario), scenario.submit()
    set_final_selection(scenario.owner, failing, final=True)
    scenario.process_submission(ending=ExitStatus.CRASHED)
    assert list_ranked_submissions() == [valid]
    set_final_selection(scenario.owner, valid, final=True)
    with pytest.raises(RuleViolationError, match="failed"):
        set_final_selection(scenario.owner, failing, final=True)


def test_selection_is_locked_after_deadline_once_scores_are_released(scenario):
    first, _ = create_processed_submission(scenario), create_processed_submission(scenario)
    scenario.update_phase(closes_at=timezone.now() - timedelta(days=1))
    set_final_selection(scenario.owner, first, final=True)
    scenario.update_phase(released=True)
    with pytest.raises(RuleViolationError, match="no longer change"):
        set_final_selection(scenario.owner, first, final=False)


def test_selection_is_locked_after_deadline_once_truth_is_shared(scenario):
    first, _ = create_processed_submission(scenario), create_processed_submission(scenario)
    scenario.update_phase(closes_at=timezone.now() - timedelta(days=1))
    scenario.task.splits.update(truth_downloadable=True)
    with pytest.raises(RuleViolationError, match="no longer change"):
        set_final_selection(scenario.owner, Submission.objects.get(pk=first.pk), final=True)


def test_selection_does_not_change_leaderboard_of_other_phase(scenario):
    first, second = create_processed_submission(scenario), create_processed_submission(scenario)
    set_final_selection(scenario.owner, first, final=True)
    later_phase = Phase.objects.create(task=scenario.task, name="Later", split=scenario.phase.split)
    run_archived_submissions(scenario.organiser, later_phase, source=scenario.phase, only_finals=False)
    scenario.process_next_run()
    scenario.process_next_run()
    set_final_selection(scenario.owner, first, final=False)
    set_final_selection(scenario.owner, second, final=True)
    assert later_phase.leaderboard_entries.get().submission == first
    direct_submission = submit(scenario.owner, scenario.team, later_phase, scenario.image, command="run")
    scenario.process_submission()
    assert later_phase.leaderboard_entries.get().submission == direct_submission
