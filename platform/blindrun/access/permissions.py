"""Permissions: predicates of a user and a record. `blindrun.access.visibility` limits what they see of a result."""

from collections.abc import Callable

from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.models import Membership, Run, Split, Submission, Task, Team, User
from blindrun.models.tasks import SMOKE

type RequestUser = User | AnonymousUser
type Permission[*Records] = Callable[[RequestUser, *Records], bool]


def is_admin(user: RequestUser) -> bool:
    return isinstance(user, User) and user.is_admin


def can_delete_account(user: RequestUser, account: User) -> bool:
    return user.pk == account.pk or is_admin(user)


def can_create_task(user: RequestUser) -> bool:
    return isinstance(user, User) and (user.can_create_tasks or user.is_admin)


def is_organiser(user: RequestUser, task: Task) -> bool:
    return user.is_authenticated and Task.organisers.through.objects.filter(task=task.pk, user=user.pk).exists()


def is_member(user: RequestUser, team: Team) -> bool:
    return user.is_authenticated and team.memberships.filter(user=user.pk).exists()


def can_view_task(user: RequestUser, task: Task) -> bool:
    return task.published or is_organiser(user, task)


def can_manage_team(user: RequestUser, team: Team) -> bool:
    return is_organiser(user, team.task) if team.is_baseline else is_member(user, team)


def can_submit_for_team(user: RequestUser, team: Team) -> bool:
    """Return whether `user` can submit for `team`.

    A trial team has no deadline or quota, so its members can use it only while they are organisers.
    """
    return can_manage_team(user, team) and (
        is_organiser(user, team.task) if team.is_trial else can_view_task(user, team.task)
    )


def can_view_submission(user: RequestUser, submission: Submission) -> bool:
    return is_member(user, submission.team) or is_organiser(user, submission.team.task)


def can_view_run(user: RequestUser, run: Run) -> bool:
    """Return whether `run` is or was on a public leaderboard, or `user` can view its submission."""
    phase = run.phase
    # Publication alone does not show late runs.
    entries = (
        run.leaderboard_entries.all()
        if phase.released or not phase.split.has_hidden_labels
        else run.leaderboard_entries.filter(late=False)
    )
    is_on_public_leaderboard = run.task.published and phase.shows_scores and entries.exists()
    return is_on_public_leaderboard or _is_formerly_listed(run) or can_view_submission(user, run.submission)


def _is_formerly_listed(run: Run) -> bool:
    """Return whether `run` was on a leaderboard that is still live, and has not been disqualified."""
    return (
        run.was_listed
        and not run.submission.archived
        and run.task.published
        and run.phase.released
        and not (run.team.disqualification or hasattr(run.submission, "disqualification"))
    )


def can_download_inputs(user: RequestUser, split: Split) -> bool:
    return is_organiser(user, split.task) or _is_downloadable(split, split.inputs_downloadable)


def can_download_truth(user: RequestUser, split: Split) -> bool:
    return is_organiser(user, split.task) or _is_downloadable(split, split.truth_downloadable)


def _is_downloadable(split: Split, is_enabled: bool) -> bool:
    return split.name == SMOKE or (is_enabled and has_downloads_started(split))


def has_public_data(slug: str) -> bool:
    return Task.objects.filter(slug=slug, published=True, public_data=True).exists()


def is_public_split(split: Split) -> bool:
    """Return whether a user without a team gets what teams can download of `split`. Never with hidden labels."""
    return split.task.published and split.task.public_data and (split.name == SMOKE or not split.has_hidden_labels)


def has_downloads_started(split: Split) -> bool:
    """Return whether a phase on `split` has opened, or it has none. Teams can download nothing of it before."""
    has_opened = Q(opens_at=None) | Q(opens_at__lte=timezone.now())
    return split.phases.filter(has_opened).exists() or not split.phases.exists()


def require_permission[*Records](user: RequestUser, permission: Permission[*Records], *records: *Records) -> None:
    """Raise PermissionDenied unless `permission(user, *records)` is true. A service calls this before it writes."""
    if not permission(user, *records):
        raise PermissionDenied


def has_accepted_terms(user: RequestUser, task: Task) -> bool:
    return (
        not task.terms or Membership.objects.filter(user=user.pk, task=task, accepted_terms=task.terms_digest).exists()
    )


def require_accepted_terms(user: RequestUser, team: Team) -> None:
    """Raise RuleViolationError unless `user` has accepted the current terms. An organiser's own teams need none."""
    if not (team.is_trial or team.is_baseline or has_accepted_terms(user, team.task)):
        raise RuleViolationError(
            "The task's terms have changed. To submit, accept them on your team's page or with "
            f"`blindrun team terms {team.task.slug}`."
        )


def require_registration(user: RequestUser, task: Task) -> None:
    """Raise RuleViolationError unless `user` is an organiser of `task`, or in a team that may download its data."""
    if is_organiser(user, task):
        return
    membership = Membership.objects.filter(user=user.pk, task=task).select_related("team").first()
    if membership is None:
        raise RuleViolationError("Form or join a team to download this task's data.")
    if (task.restricts_data and not membership.team.approved) or membership.team.disqualification:
        raise RuleViolationError("Only teams that the organisers have approved can download this task's data.")
    if not has_accepted_terms(user, task):
        raise RuleViolationError("The task's terms have changed. Accept them on your team's page to download its data.")


def check_data_access(user: RequestUser, task: Task) -> bool:
    """Return True if `user` may download the teams' data of `task`, and False if only its public data.

    Raise RuleViolationError if `user` may download nothing.
    """
    try:
        require_registration(user, task)
    except RuleViolationError:
        if not (task.public_data and task.published):
            raise
        return False
    return True


def get_visible_tasks(user: RequestUser) -> QuerySet[Task]:
    """Return the published tasks, and the drafts that `user` organises."""
    organised_task_ids = Task.organisers.through.objects.filter(user=user.pk).values("task")
    return Task.objects.filter(Q(published=True) | Q(pk__in=organised_task_ids))


def get_permitted_or_404[Record: Model](
    user: RequestUser, permission: Permission[Record], records: QuerySet[Record], **lookup: object
) -> Record:
    """Return the first of `records` that matches `lookup`, if `user` has `permission` for it.

    Raise NotFoundError otherwise, so that a forbidden record is indistinguishable from a missing one.
    """
    record = records.filter(**lookup).first()
    if record is None or not permission(user, record):
        raise NotFoundError
    return record
