"""An organiser's changes to the disclosure level of a phase, a split or a run. Each writes an audit entry."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.access.visibility import list_large_slices
from blindrun.core.confirmation import require_confirmation
from blindrun.core.errors import RuleViolationError
from blindrun.models import Phase, Run, ScoreDetail, Split, User
from blindrun.models.runs import ACTIVE_STATES
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.rescoring import lock_teams
from blindrun.services.tasks.creation import lock_task
from blindrun.services.tasks.leak_checks import precheck_leaks, reject_new_leaks
from blindrun.services.tasks.phases import get_phase_end


@transaction.atomic
def release_scores(user: User, phase: Phase) -> None:
    """Show the live scores of `phase`, for existing and later runs."""
    require_permission(user, is_organiser, phase.task)
    write_audit_entry(user, phase.task, f"Released the live scores of the phase “{phase}”.")
    lock_task(phase.task)
    phase.released = True
    phase.save(update_fields=["released"])


def list_publication_consequences(phase: Phase) -> list[str]:
    return [
        f"Everyone sees the exact results of the final runs of “{phase}”.",
        "Teams can then no longer change their final runs.",
    ]


@transaction.atomic
def publish_results(user: User, phase: Phase, *, with_slices: bool = False) -> None:
    """Publish the final runs of `phase`, which must have ended. From then on, no team can change its final runs."""
    require_permission(user, is_organiser, phase.task)
    scope = "with" if with_slices else "without"
    write_audit_entry(user, phase.task, f"Published the results of the phase “{phase}”, {scope} slices.")
    lock_task(phase.task)
    lock_teams(phase.task)
    phase.refresh_from_db()
    _require_ended(phase, phase.runs.filter(submission__late=False, team__is_trial=False))
    if phase.publication.get("slice_count") and not with_slices:
        _withdraw_versions(phase)  # they have the slices
    phase.published = True
    phase.publication = phase.measure_leaderboards() | {"slice_count": _count_large_slices(phase) if with_slices else 0}
    phase.save(update_fields=["published", "publication"])


@transaction.atomic
def withdraw_results(user: User, phase: Phase) -> None:
    """Return `phase` to its level before publication. `publication` is kept, so final runs stay fixed."""
    require_permission(user, is_organiser, phase.task)
    write_audit_entry(user, phase.task, f"Withdrew the published results of the phase “{phase}”.")
    lock_task(phase.task)
    phase.published = False
    phase.save(update_fields=["published"])
    _withdraw_versions(phase)


def retire_split(user: User, split: Split, *, confirmation: str) -> None:
    """Open every phase on `split`, permanently. `confirmation` must be the name of the split."""
    require_permission(user, is_organiser, split.task)
    consequences = [
        f"Every phase on “{split}” shows all its scores.",
        "Teams get the logs and outputs of their hidden runs, which can contain all the hidden texts.",
        "This cannot be undone.",
    ]
    require_confirmation(confirmation, "Retire this split", consequences, typed_name=split.name)
    precheck_leaks(split.task, split_fields={split.name: {"retired": True}})
    with transaction.atomic():
        write_audit_entry(user, split.task, f"Retired the split “{split}”.")
        lock_task(split.task)
        lock_teams(split.task)
        for phase in split.phases.all():
            _require_ended(phase, phase.runs.all())
        split.phases.update(released=True)
        with reject_new_leaks(split.task):
            Split.objects.filter(pk=split.pk).update(retired=True)
    split.retired = True


def _withdraw_versions(phase: Phase) -> None:
    phase.results_versions.filter(withdrawn_at=None).update(withdrawn_at=timezone.now())


def _require_ended(phase: Phase, runs: QuerySet[Run]) -> None:
    if (ends_at := get_phase_end(phase)) is None:
        raise RuleViolationError(f"The phase “{phase}” still accepts ranked submissions, because it has no deadline.")
    if ends_at >= timezone.now():
        extension = phase.deadline_extensions.filter(closes_at__gt=phase.closes_at).order_by("closes_at").last()
        cause = f"the extension of the team {extension.team}" if extension else "its deadline"
        raise RuleViolationError(
            f"The phase “{phase}” still accepts ranked submissions until {phase.format_time(ends_at)}: "
            f"{cause}, plus a grace period of {phase.grace_minutes} minutes."
        )
    if runs.filter(state__in=ACTIVE_STATES).exists():
        raise RuleViolationError(
            f"The phase “{phase}” has active runs. Wait for them or stop them, and approve or reject waiting teams."
        )


def _count_large_slices(phase: Phase) -> int:
    details = ScoreDetail.objects.filter(score__leaderboard_entry__phase=phase).values_list(
        "score__track", "data__sizes"
    )
    return len({(track, name) for track, sizes in details.iterator() for name in list_large_slices(sizes)})
