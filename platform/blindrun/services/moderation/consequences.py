"""The confirmation of a moderation decision that changes published results, or another phase's leaderboard."""

from django.db.models import Q, QuerySet

from blindrun.core.confirmation import require_confirmation
from blindrun.models import Phase, Run, RunState


def confirm_leaderboard_changes(
    answer: str, action: str, runs: QuerySet[Run], *, viewed_phase_id: int | None = None
) -> None:
    """Require `answer` to confirm `action`, which adds or removes `runs`, and list the leaderboards that it can change.

    An unpublished leaderboard of the phase `viewed_phase_id` is expected to change, and alone needs no confirmation.
    """
    scored_runs = runs.filter(hidden=True, state=RunState.FINISHED, team__is_trial=False)
    phases = Phase.objects.filter(Q(released=True) | Q(published=True), pk__in=scored_runs.values("phase"))
    if any(phase.published or phase.pk != viewed_phase_id for phase in phases):
        consequences = [
            f"It has a score in the phase “{phase}”, whose "
            f"{'published results' if phase.published else 'live leaderboard'} can change immediately."
            for phase in phases
        ]
        require_confirmation(answer, action, consequences)
