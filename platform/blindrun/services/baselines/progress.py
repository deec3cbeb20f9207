"""The status of a task's baselines in a phase: their requests, sandboxed runs and precomputed results."""

from dataclasses import dataclass

from django.db.models import F

from blindrun.access.visibility import get_status_label
from blindrun.models import BaselineRequest, FailureCause, Phase, PrecomputedResult, Run, RunState
from blindrun_tasks.spec import BaselineSpec


@dataclass(frozen=True)
class BaselineProgress:
    """The progress of a baseline in a phase. Both runs are the latest of their kind with its current options."""

    baseline: BaselineSpec
    request: BaselineRequest | None
    sandboxed_run: Run | None
    precomputed_run: Run | None
    mismatch: str  # why its precomputed predictions are not scored

    @property
    def options(self) -> list[tuple[str, str]]:
        return list(self.baseline.options.items())

    @property
    def run(self) -> Run | None:
        """The sandboxed run, or its training stage while that is active or if it has failed."""
        run = self.sandboxed_run
        if run and ((run.active and run.awaits_parent) or run.cause == FailureCause.PARENT_FAILED):
            return run.parent or run
        return run

    @property
    def status(self) -> str:
        if self.request:
            return "failed" if self.request.failure else "preparing"
        return get_status_label(self.run) if self.run else "not run"

    @property
    def detail(self) -> str:
        if self.request:
            return self.request.failure or self.request.step
        if self.run and self.run.active:
            return {"hidden": "On the test set", "smoke": "On the smoke split", "training": "Training"}[self.run.kind]
        return self.run.detail if self.run else ""

    @property
    def active(self) -> bool:
        return not self.request.failure if self.request else bool(self.run and self.run.active)

    @property
    def is_due(self) -> bool:
        return not self.active and not is_active_or_finished(self.sandboxed_run)

    @property
    def precomputed(self) -> bool:
        """Whether a precomputed result is on the leaderboard, or is being scored."""
        return is_active_or_finished(self.precomputed_run) and not self._has_sandboxed_score

    @property
    def precomputed_problem(self) -> str:
        """Why the bundle's predictions have no score, or "" if they have one or none is needed."""
        run = self.precomputed_run
        if self._has_sandboxed_score or is_active_or_finished(run):
            return ""
        if run:
            return f"Scoring the precomputed predictions ended as “{get_status_label(run)}”. {run.detail}".rstrip()
        return self.mismatch and f"The precomputed predictions are not scored: {self.mismatch}."

    @property
    def _has_sandboxed_score(self) -> bool:
        run = self.sandboxed_run
        return run is not None and run.hidden and run.state == RunState.FINISHED


def get_baseline_progress(phase: Phase) -> list[BaselineProgress]:
    # Read the requests before the runs: a request is deleted only after its run has been created.
    requests = {request.name: request for request in phase.baseline_requests.all()}
    sandboxed_runs, precomputed_runs = get_latest_runs(phase), get_latest_runs(phase, precomputed=True)
    mismatches = dict(PrecomputedResult.objects.filter(split=phase.split_id).values_list("name", "mismatch"))
    return [
        BaselineProgress(
            baseline,
            requests.get(baseline.name),
            sandboxed_runs.get(baseline.name),
            precomputed_runs.get(baseline.name),
            mismatches.get(baseline.name, ""),
        )
        for baseline in phase.task.spec.baselines
    ]


def get_latest_runs(phase: Phase, *, precomputed: bool = False) -> dict[str, Run]:
    """Return each baseline's latest sandboxed or `precomputed` run with its current options, by its name.

    A sandboxed run on earlier training data is omitted, so that the baseline can be run again.
    """
    spec = phase.task.spec
    names = {
        (
            baseline.name.lower(),
            baseline.build_command(spec.positives),
            "" if precomputed else baseline.endpoint or "",
        ): baseline.name
        for baseline in spec.baselines
    }
    runs = phase.runs.filter(team__is_baseline=True, submission__precomputed__isnull=not precomputed)
    if not precomputed:
        runs = runs.filter(data_version=F("task__data_version"))
    keyed_runs = (
        ((run.team.name.lower(), run.submission.baseline_command, run.submission.endpoint), run)
        for run in runs.select_related("team", "submission", "parent__submission")
    )
    return {names[key]: run for key, run in keyed_runs if key in names}


def is_active_or_finished(run: Run | None) -> bool:
    return run is not None and (run.active or run.state == RunState.FINISHED)
