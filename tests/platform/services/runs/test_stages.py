"""Multi-stage submissions: training stages, parents and children."""

import pytest

from blindrun.core.errors import RuleViolationError
from blindrun.models import FailureCause, Phase, Run, RunState, Split, SplitRevision
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.runs.scoring import score_run
from blindrun.services.submissions.creation import cancel_submission, submit
from blindrun.services.submissions.final_selection import set_final_selection
from blindrun.services.teams.quota import get_remaining_quota
from blindrun_runners.job import ExitStatus


def test_training_stage_gets_no_inputs_and_children_share_its_output(scenario):
    stage = scenario.submit(training=True)
    children = [scenario.submit(parent=stage.pk) for _ in range(2)]
    training = scenario.claim_run()
    assert training.files.inputs is None
    assert training.limits.output_mb == 8192
    assert scenario.claim_run() is None
    scenario.report_attempt(training, output="weights, and no predictions")
    weights = stage.runs.get(state=RunState.FINISHED).predictions
    for _ in range(4):
        assert scenario.process_next_run().parent.predictions == weights
    assert [child.runs.get(hidden=True).state for child in children] == [RunState.FINISHED] * 2
    assert scenario.claim_run() is None
    assert get_remaining_quota(scenario.team, scenario.phase) == 8
    with pytest.raises(RuleViolationError, match="A training stage, or"):
        set_final_selection(scenario.owner, stage, final=True)


def test_child_reads_parent_output_of_same_split_only(scenario):
    parent = scenario.submit()
    smoke, hidden = scenario.process_next_run(), scenario.process_next_run()
    scenario.submit(parent=parent.pk)
    child_assignment = scenario.claim_run()
    assert child_assignment.files.parent_output == smoke.predictions
    assert hidden.predictions not in child_assignment.digests
    scenario.report_attempt(child_assignment)
    score_run(child_assignment.run)
    assert scenario.claim_run().files.parent_output == hidden.predictions


@pytest.mark.parametrize("outcome", ["crash", "cancel"])
def test_descendants_of_unsuccessful_parent_fail_and_are_refunded(scenario, outcome):
    scenario.update_phase(free_failures=0)
    stage = scenario.submit(training=True)
    scenario.submit(parent=scenario.submit(parent=stage.pk).pk)
    if outcome == "crash":
        scenario.process_next_run(ending=ExitStatus.CRASHED)
    else:
        cancel_submission(scenario.owner, stage)
    assert [run.cause for run in Run.objects.all()][1:] == [FailureCause.PARENT_FAILED] * 2
    assert get_remaining_quota(scenario.team, scenario.phase) == 10
    with pytest.raises(RuleViolationError, match="no output to read"):
        scenario.submit(parent=stage.pk)


def test_other_team_parent_and_image_parent_of_training_stage_are_rejected(scenario):
    with pytest.raises(RuleViolationError, match="Your team has no"):
        scenario.submit(parent=scenario.submit_as_other_team(training=True).pk)
    with pytest.raises(RuleViolationError, match="only another training stage"):
        scenario.submit(training=True, parent=scenario.submit().pk)


def test_ancestor_count_is_limited(scenario):
    parent_id = None
    for _ in range(6):
        parent_id = scenario.submit(training=True, parent=parent_id).pk
    with pytest.raises(RuleViolationError, match="5 stages"):
        scenario.submit(parent=parent_id)


def test_archived_child_also_queues_its_parent_on_new_test_set(scenario):
    parent = scenario.submit()
    scenario.process_submission()
    scenario.submit(parent=parent.pk)
    scenario.process_submission()
    old_revision = scenario.phase.split.revision
    revision = SplitRevision.objects.create(inputs="1" * 64, train=old_revision.train, truth=old_revision.truth)
    split = Split.objects.create(task=scenario.task, name="later", revision=revision)
    later_phase = Phase.objects.create(task=scenario.task, name="Later", split=split)
    with pytest.raises(RuleViolationError, match="another test set"):
        submit(scenario.owner, scenario.team, later_phase, scenario.image, command="run", parent=parent.pk)
    assert run_archived_submissions(scenario.organiser, later_phase, source=scenario.phase).queued_count == 1
    first, second = scenario.process_next_run(), scenario.process_next_run()
    assert first.submission == parent
    assert first.phase == later_phase
    assert second.parent == first


@pytest.mark.parametrize(("supports_disk_output", "extra_memory_mb"), [(True, 0), (False, 8192)])
def test_stage_gets_extra_memory_only_on_worker_without_disk_output(scenario, supports_disk_output, extra_memory_mb):
    scenario.submit(training=True)
    scenario.submit()
    stage, smoke = (scenario.claim_run(supports_disk_output=supports_disk_output) for _ in range(2))
    assert (stage.is_output_on_disk, smoke.is_output_on_disk) == (supports_disk_output, False)
    assert stage.limits.memory_mb == smoke.limits.memory_mb + extra_memory_mb
