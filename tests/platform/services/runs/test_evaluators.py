"""Runs of a task that an organiser's evaluator scores on an evaluator worker."""

import pytest
from django.core import mail

from blindrun.access.visibility import Audience
from blindrun.core.errors import RuleViolationError
from blindrun.models import FailureCause, Run, RunState
from blindrun.queries.run_detail import get_run_detail
from blindrun.services.mail import send_due_mail
from blindrun.services.runs import scoring
from blindrun.services.teams.quota import get_remaining_quota
from blindrun.services.workers import leases
from blindrun.services.workers.administration import authenticate_worker, issue_worker_token
from blindrun.storage import blobs
from blindrun_runners.job import ExitStatus
from blindrun_runners.transport.protocol import AttemptReport
from tests.support.bundles import SECRET, write_evaluator_bundle
from tests.support.images import build_tar, make_member
from tests.support.scenario import WORKER_CAPABILITIES


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_evaluator_bundle(tmp_path_factory.mktemp("evaluator"), "codabench")


@pytest.fixture
def evaluator_worker(scenario):
    return authenticate_worker(issue_worker_token("trusted", is_evaluator=True))


@pytest.fixture
def evaluate(scenario, evaluator_worker):
    def evaluate(scores="Hits: 79.13", ending=ExitStatus.FINISHED):
        scenario.process_next_run(output="anything")
        assignment = leases.claim_run(evaluator_worker, WORKER_CAPABILITIES).assignment
        with blobs.create_scratch_directory() as directory:
            (directory / "out").write_bytes(build_tar([make_member("scores.txt", scores)]))
            report = AttemptReport(ending=ending, log=SECRET)
            leases.report_exit(evaluator_worker, assignment.run, assignment.attempt, report, directory / "out")
        scoring.score_run(assignment.run)
        return Run.objects.get(pk=assignment.run)

    return evaluate


def test_worker_claims_only_runs_of_its_role(scenario, evaluator_worker):
    scenario.submit()
    assert leases.claim_run(evaluator_worker, WORKER_CAPABILITIES).assignment is None
    run = scenario.process_next_run(output="anything")
    assert scenario.claim_run() is None
    first = leases.claim_run(evaluator_worker, WORKER_CAPABILITIES).assignment
    assert run.revision.truth in first.digests
    assert run.revision.inputs not in first.digests
    leases.report_fault(evaluator_worker, first.run, first.attempt, detail="disk full")
    assert scenario.claim_run() is None
    assert leases.claim_run(evaluator_worker, WORKER_CAPABILITIES).assignment.attempt == first.attempt + 1
    with pytest.raises(RuleViolationError, match="role cannot change"):
        issue_worker_token(scenario.worker.name, is_evaluator=True)


def test_live_evaluator_score_is_rounded(scenario, evaluate):
    scenario.update_phase(released=True)
    scenario.submit()
    evaluate()
    assert get_run_detail(evaluate(), Audience.TEAM).results[0].metrics["Hits"].value == 79


@pytest.mark.parametrize("evaluation_options", [{"ending": ExitStatus.CRASHED}, {"scores": f"Hits: {SECRET}"}])
def test_evaluator_error_notifies_organisers_and_refunds_run(scenario, evaluate, evaluation_options):
    scenario.update_phase(free_failures=0, released=True)
    scenario.task.splits.update(retired=True)
    scenario.submit()
    evaluate()
    run = evaluate(**evaluation_options)
    assert run.state == RunState.FAILED
    assert run.cause == FailureCause.EVALUATOR_FAULT
    assert get_remaining_quota(scenario.team, scenario.phase) == 10
    assert SECRET not in get_run_detail(run, Audience.TEAM).model_dump_json()
    assert get_run_detail(run, Audience.ORGANISER).evaluator_log == SECRET
    send_due_mail()
    assert [message.to for message in mail.outbox if "evaluator of" in message.subject] == [[scenario.organiser.email]]


def test_empty_output_is_invalid_output(scenario):
    scenario.submit()
    assert scenario.process_next_run(output="").cause == FailureCause.INVALID_OUTPUT


def test_evaluator_error_refunds_are_capped(scenario, evaluate):
    scenario.update_phase(quota=3)
    while remaining_count := get_remaining_quota(scenario.team, scenario.phase):
        for _ in range(remaining_count):  # all in flight before the first fault
            scenario.submit()
        for _ in range(remaining_count):
            evaluate()
        for _ in range(remaining_count):
            assert evaluate(ending=ExitStatus.CRASHED).cause == FailureCause.EVALUATOR_FAULT
    assert scenario.team.runs.filter(hidden=True).count() == 3 + scenario.phase.fault_refunds
    with pytest.raises(RuleViolationError, match="used all its runs"):
        scenario.submit()
