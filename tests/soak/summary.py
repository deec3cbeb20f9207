"""The summary of a soak test. Its table is in Markdown, as docs/figures.md has it."""

import time
from collections import Counter

from tests.soak.invariants import PLATFORM_FAULT, get_outcome
from tests.soak.machines import get_command_lines
from tests.soak.submissions import Kind

COLUMNS = ["submissions", "runs", "attempts retried", "ended as platform errors", "wrong results, scores or quotas"]
MAX_PRINTED_VIOLATIONS = 50


def print_summary(runner):
    snapshot, before, after = runner.snapshot, runner.storage_before, runner.storage_after
    print(f"\n| kind | {' | '.join(COLUMNS)} |\n{'|---' * (1 + len(COLUMNS))}|")
    groups = {kind: [plan for plan in runner.plans if plan.kind == kind] for kind in Kind} | {"all": runner.plans}
    for title, plans in groups.items():
        print(f"| {title} | {' | '.join(f'{count:,}' for count in _count_columns(runner, plans))} |")
    print()
    counters = {
        "Runs": Counter(map(get_outcome, snapshot.all_runs)),
        "Outputs delivered": snapshot.count_outputs(),
        "Attempts of training stages, by their output's file system": snapshot.count_stage_file_systems(runner.plans),
        "Faults injected": Counter(runner.injected_faults),
        "Attempts lost to a fault": snapshot.count_retries(),
        "Requests retried": sum((participant.retry_counts for participant in runner.participants), Counter()),
    }
    for title, counter in counters.items():
        lines = (f"{count:7}  {name}" for name, count in sorted(counter.items()))
        print(f"{title}: {counter.total()}", *lines, sep="\n")
    print(f"Stored objects: {len(before.object_sizes)}, and {len(after.object_sizes)} after garbage collection")
    print(f"Storage charges: {len(before.charges)}, and {len(after.charges)} after garbage collection")
    shims = runner.deployment.orphaned_shims & set(get_command_lines().values())
    print(f"Shims orphaned by a killed Docker: {len(shims)}")
    print(f"Duration: {time.monotonic() - runner.started_at:.0f} s")
    print(f"Violations: {len(runner.violations)}", *runner.violations[:MAX_PRINTED_VIOLATIONS], sep="\n  ")


def _count_columns(runner, plans):
    """Return the value of each of COLUMNS for `plans`."""
    snapshot = runner.snapshot
    runs = [run for plan in plans for run in snapshot.get_runs(plan)]
    return [
        sum(len(snapshot.submissions.get(plan.key, [])) for plan in plans),
        len(runs),
        sum(attempt.cause == PLATFORM_FAULT for plan in plans for attempt in snapshot.get_attempts(plan)),
        sum(run.cause == PLATFORM_FAULT for run in runs),
        sum(any(snapshot.check_submission(plan, runner.api_results)) for plan in plans),
    ]
