"""Polling a submission until it ends, and formatting its status and scores."""

import time
from collections.abc import Callable

from blindrun.client.api_client import ApiClient, retry_until_timeout
from blindrun.client.terminal import print_status
from blindrun.core.formatting import format_number
from blindrun.core.schemas.results import Estimate, RunDetail
from blindrun.core.schemas.submissions import SubmissionOut

LOG_OVERLAP_LENGTH = 200
MIN_INTERVAL_S = 0.1
MAX_INTERVAL_S = 2
# The delay after a slow response, so that polling does not keep an overloaded site from finishing its runs.
BACKOFF_FACTOR = 5
MAX_BACKOFF_S = 10


def get_submission(client: ApiClient, submission_id: int) -> SubmissionOut:
    """Return the submission `submission_id`, and retry while the site is unreachable."""
    return retry_until_timeout(lambda: client.get(f"submissions/{submission_id}", SubmissionOut))


def follow_submission(client: ApiClient, submission_id: int, on_log: Callable[[str], object]) -> SubmissionOut:
    """Poll a submission until it ends, and return it. Pass new log text to `on_log`, and print each status change.

    It also returns when the run waits for the team's approval, which can take days.
    """
    logs: dict[int, str] = {}
    statuses: dict[int, str] = {}
    interval_s = MIN_INTERVAL_S
    while True:
        requested_at = time.monotonic()
        submission = get_submission(client, submission_id)
        backoff_s = min(BACKOFF_FACTOR * (time.monotonic() - requested_at), MAX_BACKOFF_S)
        for run in submission.runs:
            log, status = run.log or "", format_run_status(run)
            if new_text := get_new_log_text(logs.get(run.id, ""), log):
                on_log(new_text if run.active or new_text.endswith("\n") else new_text + "\n")
            if status != statuses.get(run.id) and (run.active or submission.active):
                print_status(status)
                # Do not reset the interval while `queue_position` > 1: under load it changes on almost every poll.
                interval_s = interval_s if (run.queue_position or 0) > 1 else MIN_INTERVAL_S
            logs[run.id], statuses[run.id] = log, status
        if not submission.active or submission.runs[-1].awaits_approval:
            return submission
        interval_s = min(1.2 * interval_s, MAX_INTERVAL_S)
        time.sleep(max(interval_s, backoff_s))


def get_new_log_text(previous_log: str, log: str) -> str:
    """Return the part of `log` that follows `previous_log`.

    The site truncates the start or the middle of a long log, and another attempt starts a new log.
    """
    if previous_log in log:
        return log[log.index(previous_log) + len(previous_log) :]
    return log.rpartition(previous_log[-LOG_OVERLAP_LENGTH:])[2]


def format_run_status(run: RunDetail) -> str:
    position = f", position {run.queue_position} in the queue" if run.queue_position else ""
    return f"{run.kind.capitalize()} run: {run.status}{position}. {run.notice}".strip()


def format_estimate(estimate: Estimate, decimals: int) -> str:
    """Return the value of `estimate` to `decimals` decimals, followed by its interval if it has one."""
    if estimate.value is None:
        return "undefined"
    value = format_number(estimate.value, decimals)
    if estimate.low is None or estimate.high is None:
        return value
    return f"{value} [{format_number(estimate.low, decimals)}, {format_number(estimate.high, decimals)}]"


def format_submission(submission: SubmissionOut) -> str:
    """Return the status of `submission` and of its runs, with the first metric of each track."""
    lines = [f"Submission {submission.id}: {submission.status}  {submission.url}"]
    for run in submission.runs:
        lines.append(f"{format_run_status(run)} {run.detail}".strip())
        for result in run.results:
            if metric := next(iter(result.metrics), None):
                track = f"{result.track}: " if result.track != "main" else ""
                lines.append(f"  {track}{metric} {format_estimate(result.metrics[metric], result.decimals)}")
        if run.usage and run.usage.tokens:
            lines.append(f"  {run.usage.tokens}")
        if run.disclosure == "word" and not run.active:
            lines.append("  Its results are hidden until the organisers release them.")
    return "\n".join(lines)
