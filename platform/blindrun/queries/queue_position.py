"""The queue position of a run, and the notice that tells its team why it is waiting."""

from django.db.models import Count, Q

from blindrun.models import Run, RunState
from blindrun.models.runs import FAULT_CAUSES
from blindrun.services.endpoints.scheduling import get_endpoint_notice
from blindrun.services.runs.faults import get_unrefunded_runs
from blindrun.services.runs.queue import get_claimable_runs
from blindrun.services.runs.resources import can_serve, get_online_capabilities, get_online_workers, get_served_classes
from blindrun.services.usage.run_charges import get_hold_reason
from blindrun_runners.job import is_team_revision
from blindrun_tasks.kinds.evaluator import ENCLOSING_DIRECTORY_HINT


def get_queue_position(run: Run) -> int | None:
    """Return the position of `run` in its queue, from 1, or None if it cannot be claimed yet.

    This is an estimate: teams are served round-robin, and smoke runs usually have priority.
    """
    if run.state != RunState.QUEUED or run.awaits_image or run.awaits_parent or run.awaits_approval:
        return None
    claimable = get_claimable_runs().filter(resource_class=run.resource_class_id)
    counts = {"count": Count("id"), "earlier_count": Count("id", filter=Q(pk__lt=run.pk))}
    queues = claimable.order_by().values_list("hidden", "team", "team__last_served_at").annotate(**counts)
    team_runs_ahead = sum(queue[-1] for queue in queues if queue[:2] == (run.hidden, run.team_id))
    runs_ahead, team_served_at = team_runs_ahead, run.team.last_served_at
    for hidden, team_id, served_at, run_count, _ in queues:
        if hidden < run.hidden:
            runs_ahead += run_count
        elif hidden == run.hidden and team_id != run.team_id:
            has_priority = team_served_at is not None and (served_at is None or served_at < team_served_at)
            runs_ahead += min(run_count, team_runs_ahead + has_priority)
    return runs_ahead + 1


def get_queue_notice(run: Run, served_class_names: set[str]) -> str:
    """Return why `run` cannot start, if it awaits approval or its resource class is not in `served_class_names`."""
    if run.awaits_approval:
        return "It starts when the organisers approve your team, and keeps its submission time."
    if run.state != RunState.QUEUED or (name := run.resource_class_id) in served_class_names:
        return ""
    return f"No worker serves the resource class “{name}”. The run keeps its submission time; tell the organisers."


def get_run_notice(run: Run) -> str:
    """Return why `run` is blocked, or "" if it is not."""
    if run.hidden and run.cause in FAULT_CAUSES:
        return _get_fault_notice(run)
    # For a confidential run, the notice must not show when its container exited.
    is_started = run.is_confidential and run.state in (RunState.RUNNING, RunState.SCORING)
    needs_evaluator = run.task.evaluator_id is not None if is_started else run.awaits_evaluator
    if needs_evaluator and not _has_evaluator_worker(run):
        return "No worker for the task's evaluator is running. Scoring starts when one is; tell the organisers."
    if run.state != RunState.QUEUED:
        return ""
    if run.awaits_image and not run.upload_due_at and run.submission.code_archive:
        return "The site is building its image. A runtime's first use, and new requirements, can take minutes."
    hold_reason = "It waits for its parent to finish." if run.awaits_parent else get_hold_reason(run)
    queue_notice = get_queue_notice(run, get_served_classes([run.resource_class]))
    return queue_notice or hold_reason or _get_team_models_notice(run) or get_endpoint_notice(run)


def _get_team_models_notice(run: Run) -> str:
    if not any(map(is_team_revision, run.submission.mounted_models.values())) or any(
        capabilities.supports_team_models and can_serve(capabilities, run.resource_class)
        for capabilities in get_online_capabilities()
    ):
        return ""
    return "The running workers are too old to mount your team's models. The run keeps its time; tell the organisers."


def _get_fault_notice(run: Run) -> str:
    notices = []
    # The layout of an uploaded file is no secret from its team, but that of an image's hidden output is.
    if run.detail.endswith(ENCLOSING_DIRECTORY_HINT) and run.submission.image_id is None:
        notices.append(ENCLOSING_DIRECTORY_HINT)
    if get_unrefunded_runs(run.task_id).filter(pk=run.pk).exists():
        notices.append("Your team has no refund left for such errors. The organisers can run it again or refund it.")
    return " ".join(notices)


def _has_evaluator_worker(run: Run) -> bool:
    workers = get_online_workers().filter(is_evaluator=True)
    if (evaluator := run.task.spec.evaluator) and (evaluator.jackknife or evaluator.models):
        workers = workers.filter(capabilities__supports_evaluator_options=True)
    return workers.exists()
