"""The seeded schedule of submissions and faults. It has no times, so the machine's speed does not change it."""

import random
from dataclasses import dataclass

from tests.soak.faults import TARGET_KINDS
from tests.soak.submissions import FIRST_SUBMISSIONS, SubmissionPlan, choose_submission, count_runs, plan_submission


@dataclass(frozen=True)
class Step:
    """A submission, and the `faults` that start when it is sent. Each is a function and its random generator."""

    plan: SubmissionPlan
    faults: list

    @property
    def target_kind(self):
        return next((TARGET_KINDS[fault] for fault, _ in self.faults if fault in TARGET_KINDS), None)


def plan_schedule(faults, *, run_count, round_count, seed):
    """Return the steps of at least `run_count` runs, with `round_count` of each of `faults` spread evenly over them.

    A fault in TARGET_KINDS gets a submission of its own, which is expected to succeed.
    """
    rng = random.Random(seed)
    faults = [fault for _ in range(round_count) for fault in rng.sample(faults, len(faults))]
    submissions, first_submissions = [], iter(FIRST_SUBMISSIONS)
    run_count -= sum(count_runs(TARGET_KINDS[fault], "succeeds") for fault in faults if fault in TARGET_KINDS)
    while run_count > 0 or not submissions:
        submissions.append(next(first_submissions, None) or choose_submission(rng))
        run_count -= count_runs(*submissions[-1])
    faults_by_index = [[] for _ in submissions]
    for number, fault in enumerate(faults):
        faults_by_index[int((number + rng.random()) * len(submissions) / len(faults))].append(fault)

    steps = []

    def add_step(kind, behaviour, step_faults, *, is_fault_target):
        plan = plan_submission(len(steps), kind, behaviour, rng, is_fault_target=is_fault_target)
        steps.append(Step(plan, [(fault, random.Random(rng.random())) for fault in step_faults]))

    for submission, due_faults in zip(submissions, faults_by_index, strict=True):
        add_step(*submission, [fault for fault in due_faults if fault not in TARGET_KINDS], is_fault_target=False)
        for fault in due_faults:
            if fault in TARGET_KINDS:
                add_step(TARGET_KINDS[fault], "succeeds", [fault], is_fault_target=True)
    return steps
