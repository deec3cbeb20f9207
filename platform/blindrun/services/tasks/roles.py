"""Roles: the organisers of a task, the permission to create tasks, and site admins."""

from django.db import transaction
from django.urls import reverse

from blindrun.access.permissions import is_admin, is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import Membership, Task, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.mail import queue_mail
from blindrun.services.tasks.creation import lock_task


@transaction.atomic
def add_organiser(user: User, task: Task, *, email: str) -> User:
    require_permission(user, is_organiser, task)
    lock_task(task)
    target_user = User.objects.filter(email__iexact=email.strip(), is_active=True).first()
    if target_user is None:
        raise RuleViolationError("No account has that e-mail address. Ask the user to sign up first.")
    if task.organisers.filter(pk=target_user.pk).exists():
        raise RuleViolationError(f"{target_user.email} is already an organiser of this task.")
    if membership := Membership.objects.filter(user=target_user, task=task, team__is_trial=False).first():
        raise RuleViolationError(
            f"Organisers can access the hidden data, and {target_user.email} is in the ranked team {membership.team}."
        )
    task.organisers.add(target_user)
    write_audit_entry(user, task, f"Added {target_user.email} as an organiser.")
    body = f"{user.email} has added you as an organiser of the shared task {task}."
    queue_mail(
        [target_user.email], f"You are now an organiser of {task}", body, link=reverse("organise", args=[task.slug])
    )
    return target_user


@transaction.atomic
def remove_organiser(user: User, task: Task, target_user: User) -> None:
    require_permission(user, is_organiser, task)
    lock_task(task)
    # Check again under the lock: `target_user` may have removed `user` in a concurrent request.
    require_permission(user, is_organiser, task)
    write_audit_entry(user, task, f"Removed {target_user.email} from the organisers.")
    task.organisers.remove(target_user)
    task.former_organisers.add(target_user)
    if not task.organisers.exists():
        raise RuleViolationError("A task needs an organiser. Add another one first.")


@transaction.atomic
def approve_organiser(user: User, target_user: User, *, approved: bool) -> None:
    """Grant or revoke the permission of `target_user` to create tasks. Their existing tasks are not affected."""
    require_permission(user, is_admin)
    if (
        User.objects.filter(pk=target_user.pk, can_create_tasks=not approved).update(can_create_tasks=approved)
        and approved
    ):
        body = "This site's admin has approved you as an organiser."
        queue_mail([target_user.email], "You can now create tasks", body, link=reverse("new_task"))


@transaction.atomic
def set_admin(user: User, target_user: User, *, admin: bool) -> None:
    require_permission(user, is_admin)
    admins = list(User.objects.select_for_update(no_key=True).filter(is_admin=True).order_by("id"))
    if not admin and admins == [target_user]:
        raise RuleViolationError("The site needs an admin. Add another one first.")
    User.objects.filter(pk=target_user.pk).update(is_admin=admin)
