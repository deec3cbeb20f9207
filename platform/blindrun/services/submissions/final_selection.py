"""A team's selection of its final submissions, which are the ones on the leaderboard.

The limit applies to each track. It counts the tracks that a team declared or selected, never those that a hidden run
made predictions for: a rejection would otherwise be a channel out of the sandbox.
"""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from blindrun.access.permissions import can_manage_team, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import FinalSelection, Phase, RunState, Submission, Team, User
from blindrun.services.runs.leaderboard_entries import refresh_all_leaderboard_entries
from blindrun.services.teams.admission import get_submission_window
from blindrun.services.teams.membership import lock_team
from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.spec import TaskSpec, find_track


def is_final_selection_locked(team: Team, phase: Phase) -> bool:
    """Return whether `phase` has ended for `team` and its scores or labels are disclosed.

    A selection after that would be based on the test labels.
    """
    grace_ends_at = get_submission_window(team, phase).grace_ends_at
    split = phase.split
    has_ended = grace_ends_at is not None and grace_ends_at < timezone.now()
    is_disclosed = split.truth_downloadable or split.phases.exclude(released=False, publication={}).exists()
    revealed_runs = team.runs.filter(Q(scores_revealed=True) | Q(log_revealed=True), phase=phase)
    return has_ended and (is_disclosed or revealed_runs.exists())


@transaction.atomic
def set_final_selection(user: User, submission: Submission, *, final: bool, tracks: Sequence[str] = ()) -> None:
    """Add `submission` to its team's final submissions on `tracks`, or remove it there if `final` is false.

    The default is every track that it can be scored on. Its selection on other tracks is unchanged.
    """
    team, phase = submission.team, submission.phase
    require_permission(user, can_manage_team, team)
    lock_team(team.pk)
    if is_final_selection_locked(team, phase):
        raise RuleViolationError(
            "The phase has ended and its scores are disclosed, so final runs can no longer change."
        )
    spec = team.task.spec
    eligible_tracks = list_eligible_tracks(submission, spec)
    requested_tracks = {_resolve_track(spec, name, eligible_tracks) for name in tracks} or set(eligible_tracks)
    selections = FinalSelection.objects.filter(submission__team=team, submission__phase=phase)
    final_tracks = {
        selection.submission: set(selection.tracks or list_eligible_tracks(selection.submission, spec))
        for selection in selections.select_related("submission").order_by("submission")
    }
    old_tracks = final_tracks.pop(submission, set())
    new_tracks = old_tracks | requested_tracks if final else old_tracks - requested_tracks
    if final:
        if not can_be_final(submission):
            raise RuleViolationError(
                "A training stage, or a failed, late, archived or disqualified submission, cannot be a final run."
            )
        _check_limit(phase, spec, requested_tracks, final_tracks)
    FinalSelection.objects.filter(submission=submission).delete()
    if selected_tracks := [name for name in eligible_tracks if name in new_tracks]:
        is_complete = selected_tracks == eligible_tracks
        FinalSelection.objects.create(submission_id=submission.pk, tracks=[] if is_complete else selected_tracks)
    refresh_all_leaderboard_entries(team.pk)


def list_eligible_tracks(submission: Submission, spec: TaskSpec) -> list[str]:
    """Return the track that `submission` declared, or else every track of `spec`."""
    return [submission.track] if submission.track else [track.name for track in spec.tracks]


def list_final_tracks(submission: Submission) -> list[str]:
    """Return the names of the tracks on which `submission` is selected as final."""
    if not is_selected_as_final(submission):
        return []
    return submission.final_selection.tracks or list_eligible_tracks(submission, submission.team.task.spec)


def is_selected_as_final(submission: Submission) -> bool:
    """Return whether `submission` is selected, and has not since failed or been archived or disqualified."""
    return hasattr(submission, "final_selection") and can_be_final(submission)


def can_be_final(submission: Submission) -> bool:
    """Return whether `submission` can be selected as final. One whose run is still active at the deadline can."""
    is_excluded = submission.late or submission.archived or hasattr(submission, "disqualification")
    if is_excluded or submission.kind == Submission.Kind.TRAINING:
        return False
    runs = submission.runs.filter(phase=submission.phase_id)
    return any(run.active or (run.hidden and run.state == RunState.FINISHED) for run in runs)


def _resolve_track(spec: TaskSpec, name: str, eligible_tracks: list[str]) -> str:
    track = find_track(spec.tracks, name)
    if track is None or track.name not in eligible_tracks:
        raise RuleViolationError(
            f"Invalid track for this submission: expected {format_examples(eligible_tracks, 20)}; "
            f"got {quote_value(name)}."
        )
    return track.name


def _check_limit(phase: Phase, spec: TaskSpec, tracks: set[str], final_tracks: dict[Submission, set[str]]) -> None:
    """Raise RuleViolationError if the other selections, `final_tracks`, reach the limit on one of `tracks`."""
    valid_tracks = {submission.pk: names for submission, names in final_tracks.items() if can_be_final(submission)}
    for name in sorted(tracks):
        submission_ids = [str(submission_id) for submission_id, names in valid_tracks.items() if name in names]
        if len(submission_ids) < phase.final_runs:
            continue
        message = f"The limit of final runs in this phase is {phase.final_runs}"
        if len(spec.tracks) == 1:
            raise RuleViolationError(f"{message}. Deselect another submission first.")
        raise RuleViolationError(
            f"{message} on each track. Deselect submission {' or '.join(submission_ids)} "
            f"on the track {quote_value(name)} first, or select this one on other tracks only."
        )
