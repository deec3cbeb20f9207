"""The admin page for workers and queues."""

from collections import defaultdict
from typing import Any

from django.db.models import Count, Min, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from blindrun.core.errors import RuleViolationError
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.models import Attempt, ResourceClass, Run, RunState, Worker
from blindrun.services.runs import resources
from blindrun.services.runs.queue import get_claimable_runs
from blindrun.services.workers import administration
from blindrun.web.admin.forms import WorkerForm
from blindrun.web.decorators import admin_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data


@never_cache
@admin_required
def worker_list(request: AuthenticatedRequest) -> HttpResponse:
    """List the queues and workers, and add a worker. Only the response to that POST contains the new token."""
    form, token = WorkerForm(*get_form_data(request)), ""
    if form.is_valid():
        with capture_form_errors(form):
            name = form.cleaned_data["name"]
            if Worker.objects.filter(name=name, revoked=False).exists():
                raise RuleViolationError(f"A worker named “{name}” exists. To give it a new token, revoke it first.")
            token = administration.issue_worker_token(**form.cleaned_data)
    context = {"form": form, "token": token, "workers": _describe_workers(), "queues": _describe_queues()}
    return render(request, "admin/workers.html", context)


@require_POST
@admin_required
def drain_worker(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    with flash_errors(request, success="The worker finishes its current runs and accepts no new ones."):
        administration.drain_worker(get_object_or_404(Worker, pk=pk).name, draining=True)
    return redirect("admin_workers")


@require_POST
@admin_required
def resume_worker(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    with flash_errors(request, success="The worker accepts runs again."):
        administration.drain_worker(get_object_or_404(Worker, pk=pk).name, draining=False)
    return redirect("admin_workers")


@require_POST
@admin_required
def revoke_worker(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    worker = get_object_or_404(Worker, pk=pk)
    confirm_action(
        request, "Revoke this worker", f"The token of “{worker}” stops working, and its runs are queued again."
    )
    with flash_errors(request, success="The worker's token is revoked, and its runs are queued again."):
        administration.revoke_worker(worker.name)
    return redirect("admin_workers")


def _describe_workers() -> list[dict[str, Any]]:
    active_attempts = defaultdict(list)
    for attempt in Attempt.objects.filter(lease_expires_at__isnull=False).select_related("run__task").defer("log"):
        active_attempts[attempt.worker_id].append(attempt)
    return [
        {"worker": worker, "state": resources.get_worker_state(worker), "attempts": active_attempts[worker.pk]}
        for worker in Worker.objects.order_by("revoked", "name")
    ]


def _describe_queues() -> list[dict[str, Any]]:
    waiting, running = (
        _count_by_class(get_claimable_runs()),
        _count_by_class(Run.objects.filter(state=RunState.RUNNING)),
    )
    classes = list(ResourceClass.objects.order_by("gpus", "name"))
    served_names = resources.get_served_classes(classes)
    return [
        {"name": name, "waiting": waiting.get(name), "running": running.get(name), "served": name in served_names}
        for name in (resource_class.name for resource_class in classes)
    ]


def _count_by_class(runs: QuerySet[Run]) -> dict[str, Any]:
    """Map each resource class to the `count` of its `runs` and the earliest time, `since`, at which one was queued."""
    rows = runs.order_by().values("resource_class").annotate(count=Count("id"), since=Min("queued_at"))
    return {row["resource_class"]: row for row in rows}
