"""Multi-stage submissions: a run reads the output of its parent's training stage, or of its run on the same split."""

from blindrun.core.errors import RuleViolationError
from blindrun.models import Phase, Run, RunState, SplitRevision, Submission
from blindrun.services.runs.data_versions import is_data_available
from blindrun.services.teams.admission import get_submission_window

MAX_ANCESTORS = 5
Kind = Submission.Kind
USABLE_STATES = (RunState.QUEUED, RunState.RUNNING, RunState.SCORING, RunState.FINISHED)


def get_lineage(submission: Submission) -> list[Submission]:
    """Return `submission` followed by its ancestors, nearest first."""
    return [submission, *(get_lineage(submission.parent) if submission.parent else [])]


def check_parent(child: Submission, parent_id: int) -> Submission:
    """Return the submission `parent_id` if it is a valid parent of `child`. The caller holds the team's lock."""
    parent = child.team.submissions.filter(pk=parent_id).exclude(kind=Kind.PREDICTIONS).first()
    if parent is None:
        raise RuleViolationError(f"Your team has no image or training stage with the ID {parent_id}.")
    if parent.kind != Kind.TRAINING:
        if child.kind == Kind.TRAINING:
            raise RuleViolationError(
                "A training stage sees only training data, so only another training stage can be its parent."
            )
        if parent.phase.split_id != child.phase.split_id:
            raise RuleViolationError("The parent ran on another test set. Submit it in this phase first.")
    runs = list(parent.runs.filter(phase=parent.phase_id))
    unusable_run_kinds = {run.hidden for run in runs} - {run.hidden for run in runs if run.state in USABLE_STATES}
    if unusable_run_kinds or hasattr(parent, "disqualification"):
        raise RuleViolationError("The parent failed, was cancelled or was disqualified, so it has no output to read.")
    if parent.files_deleted:
        raise RuleViolationError(
            f"Your team has deleted the files of submission {parent_id}, so it has no output to read."
        )
    if runs and not is_data_available(runs[-1]):
        raise RuleViolationError(
            f"Submission {parent_id} ran on training data that the organisers have withdrawn. Submit it again first."
        )
    if parent.late and not child.late:
        raise RuleViolationError("A late submission cannot be the parent of an on-time submission.")
    ancestors = get_lineage(parent)
    deadline = get_submission_window(child.team, child.phase).closes_at
    if child.replaces and deadline and any(ancestor.entered_at > deadline for ancestor in ancestors):
        raise RuleViolationError(
            "A resubmission keeps the original submission time, "
            "so it cannot depend on a stage that was submitted after the deadline."
        )
    if len(ancestors) > MAX_ANCESTORS:
        raise RuleViolationError(f"A submission can have at most {MAX_ANCESTORS} stages before it.")
    return parent


def find_parent_run(parent: Submission, revision: SplitRevision, *, hidden: bool) -> Run | None:
    """Return the run of `parent` whose output a run on `revision` reads, or None.

    No other code passes one run's output to another. A smoke run never gets the output of a hidden run.
    """
    usable_runs = parent.runs.filter(state__in=USABLE_STATES, revision__train=revision.train)
    if parent.kind == Kind.TRAINING:
        return usable_runs.filter(hidden=False).last()
    return usable_runs.filter(hidden=hidden, revision__inputs=revision.inputs).last()


def get_parent_candidates(team_id: int, phase: Phase) -> list[Submission]:
    """Return the recent submissions of the team `team_id` that can be a parent in `phase`, newest first."""
    submissions = Submission.objects.filter(team=team_id, runs__state__in=USABLE_STATES, files_deleted=False).exclude(
        kind=Kind.PREDICTIONS
    )
    recent = submissions.select_related("phase").distinct().order_by("-id")[:100]
    return [
        submission
        for submission in recent
        if submission.kind == Kind.TRAINING or submission.phase.split_id == phase.split_id
    ]
