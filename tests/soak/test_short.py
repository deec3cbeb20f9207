"""A short soak test with each kind of submission, and the schedule of the full one."""

import subprocess
import sys
from collections import Counter

import pytest

from tests.soak.__main__ import DEFAULT_STORAGE, get_skip_reason
from tests.soak.faults import FAULTS, TARGET_KINDS, list_faults
from tests.soak.schedule import plan_schedule
from tests.soak.submissions import BEHAVIOURS, Kind

RUN_COUNT = 19
# tests/e2e/test_recovery.py injects these.
OMITTED_FAULTS = ["kill_supervisor", "kill_worker", "flush_redis"]


def test_each_fault_injected_once_violates_no_invariant(pytestconfig, tmp_path):
    if reason := get_skip_reason():
        pytest.skip(reason)
    command = [
        sys.executable,
        "-m",
        "tests.soak",
        f"--runs={RUN_COUNT}",
        "--rounds=1",
        "--seed=1",
        f"--logs={tmp_path}",
    ]
    command += ["--omit", *OMITTED_FAULTS]
    process = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert process.returncode == 0, f"{process.stdout}{process.stderr}\nThe logs are in {tmp_path}."
    assert f"Faults injected: {len(list_faults(DEFAULT_STORAGE, OMITTED_FAULTS))}\n" in process.stdout
    assert "Violations: 0\n" in process.stdout
    assert [kind for kind in Kind if f"| {kind} | 0 |" in process.stdout] == []


@pytest.mark.parametrize(("run_count", "round_count"), [(30, 1), (1000, 3)])
def test_schedule_has_every_kind_behaviour_and_fault(run_count, round_count):
    steps = plan_schedule(FAULTS, run_count=run_count, round_count=round_count, seed=1)
    plans = [plan for step in steps for plan in step.plan.lineage]
    assert sum(len(plan.expected_outcomes) for plan in plans) >= run_count
    assert {plan.kind for plan in plans} == set(Kind)
    assert {plan.behaviour for plan in plans} == set(BEHAVIOURS)
    faults = [(fault, step.plan.kind) for step in steps for fault, _ in step.faults]
    assert Counter(fault for fault, _ in faults) == dict.fromkeys(FAULTS, round_count)
    assert all(TARGET_KINDS.get(fault, kind) == kind for fault, kind in faults)
