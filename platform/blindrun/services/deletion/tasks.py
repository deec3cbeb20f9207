"""Deleting a task or one of its test sets."""

import logging

from django.conf import settings
from django.db.models import Q, QuerySet

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import NotFoundError
from blindrun.models import Run, RunState, Split, SplitRevision, Submission, Task, User
from blindrun.models.runs import ACTIVE_STATES
from blindrun.models.tasks import SMOKE
from blindrun.services.audit import write_audit_entry
from blindrun.services.deletion.erasure import request_namespace_erasure
from blindrun.services.deletion.plans import DeletionPlan, describe_records
from blindrun.services.deletion.records import RecordIds, collect_records, delete_records, open_deletion
from blindrun.services.deletion.submissions import add_unused_artifacts, delete_team_records, transfer_details_to_copies
from blindrun.services.mail import queue_mail
from blindrun.services.runs.rescoring import lock_teams
from blindrun.services.tasks.creation import lock_task
from blindrun_tasks.core.formatting import format_count

logger = logging.getLogger(__name__)


def plan_task_deletion(user: User, task: Task) -> DeletionPlan:
    require_permission(user, is_organiser, task)
    return _create_task_plan(task, collect_records(Task.objects.filter(pk=task.pk)))


def delete_task(user: User, task: Task, *, confirmation: str) -> DeletionPlan:
    """Delete `task` with all its records and files. `confirmation` must be its short name."""
    require_permission(user, is_organiser, task)
    with open_deletion():
        _lock_task_and_teams(task)
        collected = collect_records(Task.objects.filter(pk=task.pk))
        plan = _create_task_plan(task, collected)
        plan.require_confirmation(confirmation)
        recipients = User.objects.filter(Q(organised_tasks=task) | Q(memberships__task=task)).exclude(pk=user.pk)
        body = f"An organiser has deleted the shared task {task} on {settings.SITE_NAME}, with all its submissions."
        queue_mail(set(recipients.values_list("email", flat=True)), f"{task} was deleted", body, link="/")
        task.next_editions.update(previous_edition=task.previous_edition_id)
        request_namespace_erasure(task.teams.all())
        transfer_details_to_copies(collected)
        delete_records(collected)
    logger.info("User %s deleted the task %s.", user.pk, task.slug)
    return plan


def plan_split_deletion(user: User, split: Split) -> DeletionPlan:
    require_permission(user, is_organiser, split.task)
    retained_ids = set(_find_retained_submissions(split))
    # Until the retained submissions have moved, following the relations from `split` would include them.
    submissions = Submission.objects.filter(phase__split=split).exclude(pk__in=retained_ids)
    runs = Run.objects.filter(phase__split=split).filter(Q(hidden=True) | ~Q(submission__in=retained_ids))
    collected = collect_records(Split.objects.filter(pk=split.pk))
    team_records = add_unused_artifacts(collect_records(submissions, runs))
    for model in collect_records(Submission.objects.filter(phase__split=split)).keys() | team_records.keys():
        collected[model] = team_records[model]
    consequences = describe_records(collected)
    if retained_ids:
        count = format_count(len(retained_ids), "submission")
        consequences.append(f"Results on other test sets stay, with the {count} that they depend on.")
    if active_count := runs.filter(state__in=ACTIVE_STATES).count():
        consequences.append(f"This stops {format_count(active_count, 'active run')}.")
    blockers = ["Every task needs its smoke split."] if split.name == SMOKE else []
    return DeletionPlan(f"the test set “{split}”", split.name, consequences, blockers)


def delete_split(user: User, split: Split, *, confirmation: str) -> DeletionPlan:
    """Delete the test set `split` with its phases and their submissions. `confirmation` must be its name."""
    task = split.task
    require_permission(user, is_organiser, task)
    with open_deletion():
        _lock_task_and_teams(task)
        if not Split.objects.filter(pk=split.pk).exists():
            raise NotFoundError
        plan = plan_split_deletion(user, split)
        plan.require_confirmation(confirmation)
        recipients = User.objects.filter(memberships__team__runs__phase__split=split).exclude(pk=user.pk)
        body = f"An organiser has deleted the test set “{split}” of {task}, with its phases and their submissions."
        subject, link = f"A test set of {task} was deleted", task.get_absolute_url()
        queue_mail(set(recipients.values_list("email", flat=True)), subject, body, link=link)
        _move_retained_submissions(split)
        delete_team_records(add_unused_artifacts(collect_records(Split.objects.filter(pk=split.pk))))
        task.spec_data["splits"].pop(split.name, None)
        task.save(update_fields=["spec_data"])
        write_audit_entry(user, task, f"Deleted the test set “{split}”.")
    return plan


def _lock_task_and_teams(task: Task) -> None:
    try:
        lock_task(task)
    except Task.DoesNotExist:
        raise NotFoundError from None
    lock_teams(task)


def _create_task_plan(task: Task, collected: RecordIds) -> DeletionPlan:
    consequences = [*describe_records(collected), "The task's pages, leaderboards and audit log are deleted too."]
    if active_count := task.runs.filter(state__in=ACTIVE_STATES).count():
        consequences.append(f"This stops {format_count(active_count, 'active run')}.")
    if copy_count := Submission.objects.filter(origin__team__task=task).count():
        consequences.append(f"Later editions keep the {format_count(copy_count, 'submission')} that they copied.")
    return DeletionPlan(f"the task “{task}”", task.slug, consequences)


def _find_retained_submissions(split: Split) -> dict[int, int]:
    """Return the submissions to the phases of `split` that another split's runs need, with the phase of such a run."""
    parent_ids = dict(Submission.objects.filter(team__task=split.task_id).values_list("id", "parent"))
    affected_ids = set(Submission.objects.filter(phase__split=split).values_list("id", flat=True))
    phase_ids: dict[int, int] = {}
    other_runs = Run.objects.filter(task=split.task_id).exclude(phase__split=split)
    for submission_id, phase_id in other_runs.values_list("submission", "phase"):
        while submission_id:
            if submission_id in affected_ids:
                phase_ids.setdefault(submission_id, phase_id)
            submission_id = parent_ids[submission_id]
    return phase_ids


def _move_retained_submissions(split: Split) -> None:
    """Move the submissions that outlive `split` to a phase that needs them, with their smoke and training runs."""
    smoke_revision = split.task.splits.get(name=SMOKE).revision
    for submission_id, phase_id in _find_retained_submissions(split).items():
        Submission.objects.filter(pk=submission_id).update(phase=phase_id, is_moved=True)
        runs: QuerySet[Run] = Run.objects.filter(submission=submission_id, phase__split=split, hidden=False)
        for run in runs.select_related("revision"):
            if not run.truth:  # an edition's copy of a training run refers to the test set, but has read only `train`
                run.revision = SplitRevision.objects.create(
                    inputs=smoke_revision.inputs, truth=smoke_revision.truth, train=run.revision.train
                )
            run.phase_id = phase_id
            run.save(update_fields=["phase", "revision"])
    # Another split with the same inputs can share a parent's run, whose output an ended child no longer needs.
    children = Run.objects.filter(parent__phase__split=split).exclude(phase__split=split)
    children.exclude(state__in=(RunState.QUEUED, RunState.RUNNING)).update(parent=None)
