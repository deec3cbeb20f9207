"""Leases: a worker claims a run, extends its lease and reports the result. An expired lease requeues the run."""

from datetime import datetime
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from blindrun.core.errors import StaleAttemptError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import Attempt, FailureCause, ResourceClass, Run, RunState, Team, Worker
from blindrun.services.endpoints import outages
from blindrun.services.endpoints.scheduling import build_access, exclude_blocked_runs
from blindrun.services.runs import lifecycle, slots
from blindrun.services.runs.evaluation import USES_EVALUATOR_OPTIONS, fail_evaluation
from blindrun.services.runs.mounted_models import USES_TEAM_MODELS
from blindrun.services.runs.queue import get_claimable_runs, get_next_candidate
from blindrun.services.runs.resources import can_serve
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.run_charges import is_blocked_by_usage_limit, store_output
from blindrun_runners.cache.hub import pin_model
from blindrun_runners.job import ExitStatus, SandboxLimits
from blindrun_runners.transport.protocol import (
    EVALUATOR_CLASS,
    Assignment,
    AttemptReport,
    Claim,
    EvaluatorFiles,
    SystemFiles,
    WorkerCapabilities,
)


def requeue_expired_runs(now: datetime) -> None:
    """Requeue each run whose lease expired before `now`. The sweeper calls this periodically."""
    expired = Attempt.objects.filter(lease_expires_at__lt=now)
    for attempt_id, run_id, team_id in expired.values_list("id", "run", "run__team"):
        with transaction.atomic():
            run = lifecycle.lock_run(run_id, team_id)
            if expired.select_for_update().filter(pk=attempt_id).exists():
                lifecycle.retry_run(run, FailureCause.PLATFORM_FAULT, "The worker stopped sending heartbeats.")


def claim_run(worker: Worker, capabilities: WorkerCapabilities) -> Claim:
    """Lease the next suitable run to `worker`, or return the queues that it should listen to.

    The token alone decides the role: an evaluator worker, which may read the truth, gets evaluations, and any other
    gets submission runs.
    """
    if (reported := capabilities.model_dump(exclude={"free_gpus"})) != worker.capabilities:
        Worker.objects.filter(pk=worker.pk).update(capabilities=reported)
    if worker.draining:
        return Claim()
    gpus_by_class: dict[str, int] = {}
    endpoint_check = None
    worker_queues = [slots.get_worker_queue(worker.pk)]
    if worker.is_evaluator:
        waiting_runs = Run.objects.filter(state=RunState.SCORING, awaits_evaluator=True)
        suitable_runs = waiting_runs.filter(task__evaluator__architecture=capabilities.architecture)
        if not capabilities.supports_evaluator_options:
            suitable_runs = suitable_runs.exclude(USES_EVALUATOR_OPTIONS)
    else:
        occupants = slots.get_occupants(worker)
        if (free_capabilities := slots.subtract_held_slots(capabilities, occupants)) is None:
            return Claim(resource_classes=worker_queues)
        capabilities = free_capabilities
        gpus_by_class = {
            resource_class.name: resource_class.gpus
            for resource_class in ResourceClass.objects.order_by("name")
            if can_serve(capabilities, resource_class)
        }
        waiting_runs = get_claimable_runs()
        suitable_runs = waiting_runs.filter(resource_class__in=gpus_by_class)
        if not capabilities.supports_team_models:
            suitable_runs = suitable_runs.exclude(USES_TEAM_MODELS)
        if capabilities.supports_endpoints:
            endpoint_check = outages.claim_check(suitable_runs)
        if capabilities.slots > 1:
            suitable_runs = slots.exclude_contending_runs(suitable_runs, occupants)
    while candidate := get_next_candidate(suitable_runs):
        if gpus_by_class.get(candidate.resource_class, 0) > capabilities.free_gpus:
            # Reserve GPUs as they become free. Otherwise runs that need fewer would starve this one.
            suitable_runs = suitable_runs.filter(
                resource_class__in=[name for name, gpus in gpus_by_class.items() if not gpus]
            )
            continue
        with transaction.atomic():
            if not worker.is_evaluator and is_blocked_by_usage_limit(candidate.run):
                suitable_runs = suitable_runs.exclude(team=candidate.team, hidden=False, by_organiser=False)
                continue
            lock_team(candidate.team)
            run = _select_assignment_fields(waiting_runs).filter(pk=candidate.run).first()
            if run and run.submission.endpoint and not worker.is_evaluator:
                suitable_runs = exclude_blocked_runs(suitable_runs, capabilities)
                if not suitable_runs.filter(pk=run.pk).exists():
                    continue
            if run and (worker.is_evaluator or lifecycle.enforce_container_cap(run)):
                _start_attempt(run, worker)
                assignment = _build_assignment(run, supports_disk_output=capabilities.supports_disk_output)
                return Claim(assignment=assignment, endpoint_check=endpoint_check)
    if worker.is_evaluator:
        return Claim(resource_classes=[EVALUATOR_CLASS])
    queues = [*gpus_by_class, *(worker_queues if capabilities.slots > 1 else [])]
    return Claim(resource_classes=queues, endpoint_check=endpoint_check)


def _start_attempt(run: Run, worker: Worker) -> None:
    now = timezone.now()
    # A team's queue position follows `last_served_at`, which would show when its confidential run reached scoring.
    if not (worker.is_evaluator and run.is_confidential):
        Team.objects.filter(pk=run.team_id).update(last_served_at=now)
    if worker.is_evaluator:
        run.awaits_evaluator = False
    else:
        run.state, run.timed_from = RunState.RUNNING, run.timed_from and now
    run.attempt_number += 1
    run.save(update_fields=["awaits_evaluator", "state", "timed_from", "attempt_number"])
    run.attempts.create(
        number=run.attempt_number, worker=worker, started_at=now, lease_expires_at=lifecycle.get_lease_expiry()
    )


def extend_lease(worker: Worker, run_id: int, attempt_number: int, *, log: str | None = None) -> None:
    """Extend the lease of an attempt and store its `log`. Raise StaleAttemptError if `worker` does not hold it."""
    changes = {} if log is None else {"log": sanitise_for_database(log)}
    if not _get_leased_attempts(worker, run_id, attempt_number).update(
        lease_expires_at=lifecycle.get_lease_expiry(), **changes
    ):
        slots.extend_cancelled_hold(worker, run_id, attempt_number)
        raise StaleAttemptError


def get_leased_digests(worker: Worker, run_id: int, attempt_number: int) -> set[str]:
    """Return the digests of the blobs that `worker` may download for an attempt whose lease it holds."""
    run = (
        _select_assignment_fields(Run.objects.all())
        .filter(attempts__in=_get_leased_attempts(worker, run_id, attempt_number))
        .first()
    )
    if run is None:
        raise StaleAttemptError
    return _build_assignment(run).digests


def report_exit(worker: Worker, run_id: int, attempt_number: int, report: AttemptReport, output: Path | None) -> None:
    """End an attempt with `report`. Store its `output` and start scoring, or fail the run."""
    team_id = _get_leased_team_id(worker, run_id, attempt_number)
    report, output_digest = store_output(run_id, report, output, is_evaluator=worker.is_evaluator)
    with transaction.atomic():
        run = _lock_leased_run(worker, run_id, attempt_number, team_id)
        if not output_digest and report.ending in (ExitStatus.FINISHED, ExitStatus.CANCELLED):
            lifecycle.retry_run(
                run, FailureCause.PLATFORM_FAULT, "The worker reported neither a failure nor an output."
            )
            return
        measurements = report.model_dump(
            include={"exit_code", "runtime_s", "peak_memory_bytes", "prompt_tokens", "completion_tokens"}
        )
        lifecycle.end_attempt(
            run,
            "" if output_digest else report.ending,
            report.detail,
            log=sanitise_for_database(report.log),
            **measurements,
        )
        if output_digest:
            setattr(run, "evaluator_output" if worker.is_evaluator else "predictions", output_digest)
            (lifecycle.finish_run if run.kind == "training" else lifecycle.start_scoring)(run)
        elif worker.is_evaluator:
            fail_evaluation(run, f"The task's evaluator failed. {report.detail}")
        else:
            lifecycle.fail_run(run, FailureCause(report.ending), report.detail)
        if worker.capabilities.get("slots", 1) > 1 and not (worker.is_evaluator or run.is_confidential):
            slots.wake_worker(worker.pk)  # runs that were excluded while this one ran can now start


@transaction.atomic
def report_fault(
    worker: Worker, run_id: int, attempt_number: int, *, detail: str, cause: FailureCause = FailureCause.PLATFORM_FAULT
) -> None:
    """End an attempt that failed because of the platform, and retry its run."""
    lifecycle.retry_run(
        _lock_leased_run(worker, run_id, attempt_number, _get_leased_team_id(worker, run_id, attempt_number)),
        cause,
        detail,
    )


@transaction.atomic
def report_failed_endpoint_check(worker: Worker, run_id: int, attempt_number: int, *, detail: str) -> None:
    """End an attempt whose endpoint was down before its container started. The run waits for the endpoint."""
    run = _lock_leased_run(worker, run_id, attempt_number, _get_leased_team_id(worker, run_id, attempt_number))
    if worker.is_evaluator or not run.submission.endpoint:
        lifecycle.retry_run(run, FailureCause.PLATFORM_FAULT, detail)
        return
    outages.record_outage(run.submission.endpoint, detail)
    lifecycle.requeue_unstarted_run(run, detail)


def _get_leased_attempts(worker: Worker, run_id: int, attempt_number: int) -> QuerySet[Attempt]:
    return Attempt.objects.filter(run=run_id, number=attempt_number, worker=worker, ended_at=None)


def _get_leased_team_id(worker: Worker, run_id: int, attempt_number: int) -> int:
    for team_id in _get_leased_attempts(worker, run_id, attempt_number).values_list("run__team", flat=True):
        return int(team_id)
    raise StaleAttemptError


def _lock_leased_run(worker: Worker, run_id: int, attempt_number: int, team_id: int) -> Run:
    lock_team(team_id)
    for attempt in _get_leased_attempts(worker, run_id, attempt_number).select_related("run__submission").defer("log"):
        return attempt.run
    raise StaleAttemptError


def _select_assignment_fields(queryset: QuerySet[Run]) -> QuerySet[Run]:
    related = ("submission__image__build", "revision", "task__evaluator", "resource_class", "parent")
    return queryset.select_related(*related).defer("task__page", "task__terms", "submission__image__build__lock")


def _build_assignment(run: Run, *, supports_disk_output: bool = False) -> Assignment:
    create_assignment = partial(
        Assignment,
        run=run.pk,
        attempt=run.attempt_number,
        heartbeat_s=min(1.0, settings.LEASE_S / 6),
        max_unpacked_image_bytes=settings.MAX_UNPACKED_IMAGE_BYTES,
    )
    limits = SandboxLimits(**run.task.spec_data["limits"])
    if run.state == RunState.SCORING and (evaluator := run.task.evaluator):
        files = EvaluatorFiles(
            convention=evaluator.convention,
            truth=run.truth,
            predictions=run.evaluator_input,
            program=evaluator.program or None,
        )
        declared = run.task.spec.evaluator
        assert declared is not None
        return create_assignment(
            image=evaluator.image,
            image_id=f"sha256:{evaluator.parts[0]}" if evaluator.parts else "",
            image_parts=evaluator.parts,
            dependency_layer=evaluator.dependency_layer,
            command=evaluator.command,
            files=files,
            limits=limits,
            models=dict(map(pin_model, declared.models)),
            is_jackknife=declared.jackknife is not None,
        )
    submission, image, is_training = run.submission, run.submission.image, run.kind == "training"
    assert image is not None
    limits = run.resource_class.override_limits(limits)
    if is_training:
        limits = limits.adjust_for_training()
        limits = limits if supports_disk_output else limits.add_output_to_memory()
    return create_assignment(
        image=image.archive,
        image_id=image.image_id,
        image_parts=image.parts,
        dependency_layer=(image.build.dependency_layer or None) if hasattr(image, "build") else None,
        command=submission.command,
        files=SystemFiles(
            inputs=None if is_training else run.revision.inputs,
            train=run.revision.train,
            parent_output=run.parent.predictions if run.parent else None,
        ),
        limits=limits,
        is_output_on_disk=is_training and supports_disk_output,
        gpus=run.resource_class.gpus,
        models=submission.mounted_models,
        is_confidential=run.is_confidential,
        endpoint=build_access(run),
    )
