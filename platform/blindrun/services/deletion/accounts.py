"""Deleting an account. The results of a team that loses its last member stay, without its name or its software."""

import logging
import re
from pathlib import PurePath
from typing import Any

from allauth.account.models import EmailAddress
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.db.models import Q, QuerySet
from django.urls import reverse

from blindrun.access.permissions import can_delete_account, require_permission
from blindrun.core.errors import NotFoundError
from blindrun.models import (
    Attempt,
    AuditEntry,
    Erasure,
    Mail,
    Post,
    Run,
    RunState,
    Submission,
    SubmissionDetails,
    Task,
    Team,
    User,
)
from blindrun.models.runs import ACTIVE_STATES
from blindrun.services.audit import write_audit_entry
from blindrun.services.deletion import declarations
from blindrun.services.deletion.declarations import Action
from blindrun.services.deletion.erasure import request_erasure, request_namespace_erasure
from blindrun.services.deletion.plans import DeletionPlan
from blindrun.services.deletion.records import (
    clear_fields,
    collect_records,
    delete_records,
    get_field,
    open_deletion,
)
from blindrun.services.deletion.submissions import clear_images
from blindrun.services.mail import queue_mail
from blindrun.services.runs import lifecycle, slots
from blindrun.services.tasks.creation import lock_task
from blindrun.services.teams.membership import lock_team
from blindrun_tasks.core.formatting import format_count

logger = logging.getLogger(__name__)

DELETED_ACCOUNT = "a deleted account"


def list_own_addresses(account: User) -> set[str]:
    """Return the sign-in address of `account` and its verified addresses. Anyone can add an unverified one."""
    return {account.email.lower(), *_list_verified_addresses(account)}


def select_by_address(label: str, addresses: set[str]) -> QuerySet[Any]:
    """Return the records whose field `label` is one of `addresses`, in any case."""
    field = get_field(label)
    conditions = [(f"{field.name}__iexact", address) for address in addresses]
    return field.model._base_manager.filter(Q(*conditions, _connector=Q.OR))


def plan_account_deletion(user: User, account: User) -> DeletionPlan:
    require_permission(user, can_delete_account, account)
    consequences = ["This deletes the account with its addresses, tokens, invitations, uploads and queued e-mails."]
    for team in _get_teams(account).select_related("task"):
        if _has_other_members(team, account):
            outcome = "keeps its name, submissions and files, for its other members"
        elif _has_results(team):
            outcome = "keeps its results under a neutral name. Its profile, images, code, models and logs are deleted"
        else:
            outcome = "is deleted, with its submissions and files"
        consequences.append(f"The team “{team}” in {team.task} {outcome}.")
    consequences.append("Audit entries and published questions and replies stay, without the account's name.")
    other_organisers = Task.organisers.through.objects.filter(user__is_active=True).exclude(user=account)
    blockers = [
        f"This account is the only organiser of {task}. Add another organiser, or delete the task."
        for task in account.organised_tasks.exclude(pk__in=other_organisers.values("task")).order_by("id")
    ]
    if list(User.objects.filter(is_admin=True, is_active=True)) == [account]:
        blockers.append("This account is the site's only admin. Make another account an admin first.")
    return DeletionPlan(f"the account {account.email}", account.email, consequences, blockers)


def delete_account(user: User, account: User, *, confirmation: str) -> DeletionPlan:
    """Delete `account`, which is that of `user` unless that is an admin. `confirmation` must be its address."""
    require_permission(user, can_delete_account, account)
    with open_deletion():
        # The order of locks is that of the other services: tasks, teams, accounts.
        for task in Task.objects.filter(organisers=account).order_by("id"):
            lock_task(task)
        teams = [lock_team(team.pk) for team in _get_teams(account)]
        accounts = User.objects.select_for_update(no_key=True).filter(Q(is_admin=True) | Q(pk=account.pk))
        if account not in list(accounts.order_by("id")):
            raise NotFoundError
        plan = plan_account_deletion(user, account)
        plan.require_confirmation(confirmation)
        for team in teams:
            if not _has_other_members(team, account):
                request_namespace_erasure([team])
                _notify_organisers(user, team)
                (_anonymise_team if _has_results(team) else _delete_team)(team)
        _delete_addresses(account)
        _delete_sessions(account)
        unpublished_posts = account.posts.filter(status=Post.Status.UNPUBLISHED)
        delete_records(collect_records(User.objects.filter(pk=account.pk), unpublished_posts))
    logger.info("User %s deleted the account %s.", user.pk, account.pk)
    return plan


def _list_verified_addresses(account: User) -> set[str]:
    return {address.email.lower() for address in EmailAddress.objects.filter(user=account, verified=True)}


def _get_teams(account: User) -> QuerySet[Team]:
    return Team.objects.filter(memberships__user=account).order_by("id")


def _has_other_members(team: Team, account: User) -> bool:
    return team.memberships.exclude(user=account).exists()


def _has_results(team: Team) -> bool:
    """Return whether the records of `team` must stay. Deleting a running attempt would release its slot at once."""
    return not team.is_trial and (_get_scored_runs(team).exists() or slots.has_held_slot(team))


def _get_scored_runs(team: Team) -> QuerySet[Run]:
    """Return the hidden runs of `team` that frozen results can list: finished ones, and those of a rescoring.

    The selection does not depend on a held outcome, because the deletion plan would disclose that.
    """
    is_rescored = Q(state=RunState.SCORING, ended_at__isnull=False) | Q(scores__is_current=False)
    return team.runs.filter(Q(state=RunState.FINISHED) | is_rescored, hidden=True)


def _notify_organisers(user: User, team: Team) -> None:
    """Record that `team` loses its last member, if it has hidden runs. That person can register for a new quota."""
    if team.is_trial or not (run_count := team.runs.filter(hidden=True).count()):
        return
    runs = format_count(run_count, "hidden run")
    action = f"Deleted the account of the last member of a team with {runs}, whose ID is {team.pk}."
    write_audit_entry(user, team.task, action)
    body = f"{action} A new team of the same person would get a new quota, so consider that when you approve teams."
    recipients = team.task.organisers.values_list("email", flat=True)
    queue_mail(recipients, f"A team has left {team.task}", body, link=reverse("organise_teams", args=[team.task.slug]))


def _delete_team(team: Team) -> None:
    for named_team in (team, *team.copies.all()):
        _remove_names(named_team)
    delete_records(collect_records(Team.objects.filter(pk=team.pk)))


def _anonymise_team(team: Team) -> None:
    """Remove everything from `team` but the predictions and scores of its hidden runs, which rescoring needs."""
    rescoring = Q(state=RunState.SCORING, hidden=True, by_organiser=True)
    while run := team.runs.filter(state__in=ACTIVE_STATES).exclude(rescoring).last():
        lifecycle.cancel_run(run)
    for named_team in (team, *team.copies.all()):
        _remove_names(named_team)
    prediction_files = team.submissions.filter(kind=Submission.Kind.PREDICTIONS)
    unscored_files = prediction_files.exclude(pk__in=_get_scored_runs(team).values("submission"))
    roots: list[QuerySet[Any]] = [unscored_files.exclude(runs__state=RunState.SCORING)]
    for label, action in declarations.TEAM_RELATIONS.items():
        if action is Action.DELETE:
            field = get_field(label)
            lookup = field.name if field.related_model is Team else f"{field.name}__team"
            roots.append(field.model._base_manager.filter(**{lookup: team}))
    delete_records(collect_records(*roots))
    for submission_id, file_name in prediction_files.values_list("id", "predictions_name"):
        # The extensions determine the format.
        extensions = re.search(r"(\.[a-z0-9]{1,7})?(\.(gz|bz2|xz|zst))?\Z", PurePath(file_name).name, re.IGNORECASE)
        prediction_files.filter(pk=submission_id).update(predictions_name=f"predictions{extensions and extensions[0]}")
    clear_fields(team.submissions.exclude(image=None), files_deleted=True, command="", mounted_models={})
    clear_fields(team.runs.filter(hidden=False), predictions="", evaluator_input="", evaluator_output="")
    clear_images(team.images.all())
    team.runs.update(detail="")
    Attempt.objects.filter(run__team=team).update(log="", detail="")


def _remove_names(team: Team) -> None:
    """Replace the name and profile of `team`, and its submissions' names and details, here and in frozen results."""
    name = f"Deleted team {team.pk}"
    while team.task.teams.filter(name__iexact=name).exclude(pk=team.pk).exists():
        name += "'"
    defaults = {field: getattr(Team(), field) for field in declarations.PERSONAL_TEAM_FIELDS}
    Team.objects.filter(pk=team.pk).update(name=name, **defaults)
    team.submissions.update(name="")
    SubmissionDetails.objects.filter(submission__team=team).delete()  # a copy has those of a deleted origin
    mention = re.compile(rf"(?<=\bteam ){re.escape(team.name)}(?!\w)")
    _replace_text(AuditEntry.objects.filter(task=team.task_id), "action", team.name, mention, name)
    _replace_text(Mail.objects.filter(body__contains=team.task.get_absolute_url()), "body", team.name, mention, name)
    request_erasure(Erasure.Kind.TEAM_NAME, [str(team.pk)])


def _delete_addresses(account: User) -> None:
    """Delete or clear the records that have an address of `account`, and remove its addresses from generated text."""
    addresses = list_own_addresses(account)
    for label, action in declarations.EMAIL_FIELDS.items():
        if action is Action.DELETE:
            delete_records(collect_records(select_by_address(label, addresses)))
        elif action is Action.CLEAR and (verified_addresses := _list_verified_addresses(account)):
            # The record is another user's, and without a mail server anyone can sign up with any address.
            select_by_address(label, verified_addresses).update(**{get_field(label).name: ""})
    for address in addresses:
        mention = re.compile(rf"(?<![\w.+-]){re.escape(address)}(?![\w-]|\.\w)", re.IGNORECASE)
        # The account's invitations are deleted, so their links would fail.
        for mail in Mail.objects.filter(body__icontains=address).filter(body__contains="/invitations/"):
            if mention.search(mail.body):
                mail.delete()
        for field in map(get_field, declarations.GENERATED_TEXT_FIELDS):
            _replace_text(field.model._base_manager.all(), field.name, address, mention, DELETED_ACCOUNT)


def _replace_text(records: QuerySet[Any], field_name: str, text: str, pattern: re.Pattern[str], new_text: str) -> None:
    """Replace `pattern` with `new_text` in the field `field_name` of those `records` that contain `text` there."""
    for record_id, value in records.filter(**{f"{field_name}__icontains": text}).values_list("pk", field_name):
        records.filter(pk=record_id).update(**{field_name: pattern.sub(new_text, value)})


def _delete_sessions(account: User) -> None:
    sessions = Session.objects.iterator()
    keys = [session.pk for session in sessions if session.get_decoded().get(SESSION_KEY) == str(account.pk)]
    Session.objects.filter(pk__in=keys).delete()
