"""A task's settings, pages and announcements, and its publication."""

from typing import Any

from django.db import transaction

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import Announcement, Membership, Page, Task, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.mail import queue_mail
from blindrun.services.moderation.teams import approve_team
from blindrun.services.runs.output_limits import read_requirements
from blindrun.services.tasks.creation import lock_task
from blindrun.services.tasks.leak_checks import precheck_leaks, reject_new_leaks
from blindrun.services.tasks.participation_settings import (
    PARTICIPATION_SETTING_LABELS,
    check_public_data,
    clean_participation_settings,
)
from blindrun_tasks.spec import parse_spec
from blindrun_tasks.validation.output_requirements import check_output_limits

MAX_PAGES = 10
_SETTING_LABELS = {
    "title": "title",
    "page": "overview",
    "terms": "terms",
    "approves_teams": "registration",
    "restricts_data": "access to the data before approval",
    "shares_evaluator": "sharing of the evaluator",
    **PARTICIPATION_SETTING_LABELS,
}


def update_task(user: User, task: Task, *, limits: dict[str, float] | None = None, **settings: Any) -> None:
    """Set the model fields in `settings` and the sandbox `limits` of `task`."""
    require_permission(user, is_organiser, task)
    settings = clean_participation_settings(settings)
    precheck_shown_settings(task, settings)
    _save_settings(user, task, limits, settings)


def precheck_shown_settings(task: Task, settings: dict[str, Any]) -> None:
    """Call `precheck_leaks` for those of `settings` that are texts for teams."""
    if texts := [settings[name] for name in ("page", "terms", "data_notice") if settings.get(name)]:
        precheck_leaks(task, texts=texts)


@transaction.atomic
def _save_settings(user: User, task: Task, limits: dict[str, float] | None, settings: dict[str, Any]) -> None:
    lock_task(task)
    changes = [_SETTING_LABELS[name] for name, value in settings.items() if getattr(task, name) != value]
    for name, value in settings.items():
        setattr(task, name, value)
    old_limits = task.spec_data["limits"]
    changes += [f"limit {name} to {value}" for name, value in (limits or {}).items() if old_limits.get(name) != value]
    spec = parse_spec(task.spec_data | {"title": task.title, "limits": old_limits | (limits or {})}, "These settings")
    task.spec_data = spec.model_dump(mode="json")
    if task.restricts_data and not task.approves_teams:
        raise RuleViolationError("To restrict the data to approved teams, choose “Teams that an organiser approves”.")
    check_public_data(task)
    if any(getattr(spec.limits, name) < old_limits.get(name, 0) for name in ("output_files", "output_mb", "memory_mb")):
        check_output_limits(spec.limits, read_requirements(task, task.splits.all()))
    with reject_new_leaks(task):
        task.save()
    if settings.get("approves_teams") is False:
        for team in task.teams.filter(approved=False, disqualification="").order_by("id"):
            approve_team(user, team)
    if changes:
        write_audit_entry(user, task, f"Changed the {', the '.join(changes)}.")


@transaction.atomic
def publish_task(user: User, task: Task, *, published: bool = True) -> None:
    require_permission(user, is_organiser, task)
    write_audit_entry(user, task, "Published the task." if published else "Reverted the task to a draft.")
    task.published = published
    task.save(update_fields=["published"])


def save_page(user: User, task: Task, page: Page | None, *, title: str, body: str) -> Page:
    require_permission(user, is_organiser, task)
    is_new, page = page is None, page or Page(task=task)
    page.title, page.body = title, body
    page.clean_fields()
    precheck_leaks(task, texts=[body])
    with reject_new_leaks(task):
        write_audit_entry(user, task, f"{'Added' if is_new else 'Changed'} the page “{title}”.")
        if is_new and task.pages.count() >= MAX_PAGES:
            raise RuleViolationError(f"A task can have at most {MAX_PAGES} additional pages.")
        page.save()
    return page


@transaction.atomic
def delete_page(user: User, page: Page) -> None:
    require_permission(user, is_organiser, page.task)
    write_audit_entry(user, page.task, f"Deleted the page “{page}”.")
    page.delete()


def post_announcement(user: User, task: Task, *, title: str, body: str) -> int:
    """Post an announcement, and return the number of e-mail recipients.

    They are the members of the teams that can submit, or nobody if `task` is a draft.
    """
    require_permission(user, is_organiser, task)
    announcement = Announcement(task=task, title=title, body=body)
    announcement.clean_fields()
    precheck_leaks(task, texts=[body])
    with reject_new_leaks(task):
        write_audit_entry(user, task, f"Announced “{title}”.")
        announcement.save()
        members = Membership.objects.filter(task=task, task__published=True, team__disqualification="")
        members = members.exclude(team__approved=False, task__restricts_data=True)
        recipients = list(members.values_list("user__email", flat=True))
        queue_mail(recipients, f"{task}: {title}", body, link=task.get_absolute_url())
    return len(recipients)


@transaction.atomic
def withdraw_announcement(user: User, announcement: Announcement) -> None:
    require_permission(user, is_organiser, announcement.task)
    write_audit_entry(user, announcement.task, f"Withdrew the announcement “{announcement.title}”.")
    announcement.delete()
