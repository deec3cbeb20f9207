"""Resource classes and mounted models: the admin defines classes, organisers offer them, and workers serve them."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import ManyToOneRel, ProtectedError, Q, QuerySet
from django.utils import timezone

from blindrun.access.permissions import is_admin, is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import ResourceClass, Task, User, Worker
from blindrun.models.workers import DEFAULT_RESOURCE_CLASS
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.output_limits import check_resource_classes
from blindrun_runners.cache.hub import pin_model
from blindrun_runners.errors import RunnerError
from blindrun_runners.job import SandboxLimits
from blindrun_runners.transport.protocol import EVALUATOR_CLASS, WorkerCapabilities

MAX_ALLOWED_MODELS = 100
OFFLINE_TIMEOUT = timedelta(seconds=60)


def can_serve(capabilities: WorkerCapabilities, resource_class: ResourceClass) -> bool:
    """Return whether a worker with `capabilities` can serve `resource_class`.

    An explicit list of classes overrides the CPU and memory checks, but not the GPU check.
    """
    if capabilities.architecture != settings.WORKER_ARCHITECTURE or resource_class.gpus > capabilities.gpus:
        return False
    if capabilities.resource_classes:
        return resource_class.name in capabilities.resource_classes
    return (resource_class.cpus or 0) <= capabilities.cpus and (resource_class.memory_mb or 0) <= capabilities.memory_mb


def get_online_workers() -> QuerySet[Worker]:
    """Return the workers that can claim runs: seen within OFFLINE_TIMEOUT, and neither revoked nor draining."""
    recent = Worker.objects.filter(last_seen_at__gt=timezone.now() - OFFLINE_TIMEOUT)
    return recent.filter(revoked=False, draining=False).exclude(capabilities={})


def get_worker_state(worker: Worker) -> str:
    if worker.revoked or worker.last_seen_at is None:
        return "revoked" if worker.revoked else "never started"
    if worker.last_seen_at <= timezone.now() - OFFLINE_TIMEOUT:
        return "offline"
    return "draining" if worker.draining else "ready"


def get_online_capabilities() -> list[WorkerCapabilities]:
    """Return the capabilities of the online workers that run submissions."""
    return [
        WorkerCapabilities(**capabilities)
        for capabilities in get_online_workers().filter(is_evaluator=False).values_list("capabilities", flat=True)
    ]


def get_served_classes(classes: Iterable[ResourceClass]) -> set[str]:
    """Return the names of the `classes` that an online worker can serve."""
    online_capabilities = get_online_capabilities()
    return {
        resource_class.name
        for resource_class in classes
        if any(can_serve(capabilities, resource_class) for capabilities in online_capabilities)
    }


def get_offered_classes(task: Task) -> list[ResourceClass]:
    """Return the resource classes that `task` offers. The first is the default."""
    offered = task.resource_classes.all() or ResourceClass.objects.filter(name=DEFAULT_RESOURCE_CLASS)
    return sorted(
        offered,
        key=lambda resource_class: (
            resource_class.name != DEFAULT_RESOURCE_CLASS,
            resource_class.gpus,
            resource_class.name,
        ),
    )


def describe_classes(task: Task, *, with_workers: bool = True) -> list[dict[str, Any]]:
    """Return the limits of each resource class that `task` offers and, `with_workers`, its availability and GPUs."""
    offered, descriptions = get_offered_classes(task), []
    online_capabilities = get_online_capabilities() if with_workers else []
    for resource_class in offered:
        matching_capabilities = [
            capabilities for capabilities in online_capabilities if can_serve(capabilities, resource_class)
        ]
        gpu_types = (
            sorted({gpu for capabilities in matching_capabilities for gpu in capabilities.gpu_types}, key=str)
            if resource_class.gpus
            else []
        )
        limits = resource_class.override_limits(SandboxLimits(**task.spec_data["limits"]))
        allocation = {
            "cpus": limits.cpus,
            "memory_mb": limits.memory_mb,
            "time_s": limits.time_s,
            "gpus": resource_class.gpus,
        }
        descriptions.append(
            {"name": resource_class.name, "served": bool(matching_capabilities), "gpu_types": gpu_types, **allocation}
        )
    return descriptions


def resolve_resource_class(task: Task, name: str) -> ResourceClass:
    """Return the resource class `name` that `task` offers, or the default class if `name` is empty."""
    offered = get_offered_classes(task)
    for resource_class in offered:
        if name.strip().lower() in ("", resource_class.name):
            return resource_class
    names = ", ".join(resource_class.name for resource_class in offered)
    raise RuleViolationError(f"The resource class must be one of: {names}; got “{name[:200]}”.")


def pin_models(references: Iterable[str], *, known: dict[str, str] | None = None) -> dict[str, str]:
    """Resolve each of `references` to a model name and a commit. A bare name in `known` keeps that commit."""
    references, known = [reference.strip() for reference in references if reference.strip()], known or {}
    if len(references) > MAX_ALLOWED_MODELS:
        raise RuleViolationError(f"A task can allow at most {MAX_ALLOWED_MODELS} models; got {len(references)}.")
    try:
        return dict(
            (reference, known[reference]) if reference in known else pin_model(reference) for reference in references
        )
    except RunnerError as error:
        raise RuleViolationError(str(error)) from error


def offer_resources(user: User, task: Task, *, classes: list[ResourceClass], models: list[str]) -> None:
    """Set the resource `classes` and `models` of `task`. Existing submissions keep their class and model commits."""
    require_permission(user, is_organiser, task)
    pinned = pin_models(models, known=task.allowed_models)
    with transaction.atomic():
        task.resource_classes.set(classes)
        check_resource_classes(task, get_offered_classes(task))
        task.allowed_models = pinned
        task.save(update_fields=["allowed_models"])
        names = ", ".join(resource_class.name for resource_class in get_offered_classes(task))
        commits = ", ".join(f"{name}@{commit[:7]}" for name, commit in pinned.items()) or "none"
        write_audit_entry(user, task, f"Offered the resource classes {names}, and allowed these models: {commits}.")


@transaction.atomic
def create_resource_class(user: User, name: str, **limits: float | None) -> ResourceClass:
    require_permission(user, is_admin)
    _reject_reserved_name(name)
    try:
        return ResourceClass.objects.create(name=name, **limits)
    except IntegrityError:
        raise RuleViolationError(f"There is already a resource class called “{name}”. Choose another name.") from None


@transaction.atomic
def update_resource_class(user: User, current_name: str, *, name: str, **limits: float | None) -> None:
    """Set the `limits` of the class `current_name`, and rename it to `name` in all tasks, submissions and runs."""
    require_permission(user, is_admin)
    if not ResourceClass.objects.select_for_update().filter(name=current_name).exists():
        raise RuleViolationError(f"The resource class “{current_name}” has been renamed or deleted.")
    if name != current_name:
        if current_name == DEFAULT_RESOURCE_CLASS:
            raise RuleViolationError(f"The default resource class “{current_name}” cannot be renamed.")
        renamed_class = create_resource_class(user, name, **limits)
        for relation in ResourceClass._meta.get_fields(include_hidden=True):
            if isinstance(relation, ManyToOneRel):
                rows = relation.field.model._base_manager.filter(**{relation.field.name: current_name})
                rows.update(**{relation.field.name: renamed_class})
        ResourceClass.objects.filter(name=current_name).delete()
    save_resource_class(user, name, **limits)


def _reject_reserved_name(name: str) -> None:
    if name == EVALUATOR_CLASS:
        raise RuleViolationError(f"The name “{name}” is reserved for the evaluators' queue.")


@transaction.atomic
def save_resource_class(user: User, name: str, **limits: float | None) -> None:
    require_permission(user, is_admin)
    _reject_reserved_name(name)
    resource_class = ResourceClass.objects.update_or_create(name=name, defaults=limits)[0]
    for task in Task.objects.filter(Q(resource_classes=resource_class) | Q(resource_classes=None)):
        if resource_class in get_offered_classes(task):
            check_resource_classes(task, [resource_class])


def delete_resource_class(user: User, name: str) -> None:
    require_permission(user, is_admin)
    if name == DEFAULT_RESOURCE_CLASS:
        raise RuleViolationError(
            "The default resource class cannot be deleted: tasks that offer no other class use it."
        )
    try:
        ResourceClass.objects.filter(name=name).delete()
    except ProtectedError:
        raise RuleViolationError("This resource class cannot be deleted, because submissions have used it.") from None
