"""When a run that uses a model endpoint can start, and what its worker receives."""

from collections import Counter

from django.db.models import F, Q, QuerySet

from blindrun.models import Endpoint, Run, RunState
from blindrun.services.runs import slots
from blindrun.services.runs.resources import can_serve, get_online_capabilities
from blindrun_runners.endpoint import EndpointAccess
from blindrun_runners.transport.protocol import WorkerCapabilities

NO_ENDPOINT = Q(submission__endpoint="")


def lock_endpoints() -> dict[str, Endpoint]:
    """Lock all endpoints until the transaction ends, and return them by name."""
    return {endpoint.name: endpoint for endpoint in Endpoint.objects.select_for_update()}


def exclude_blocked_runs(waiting_runs: QuerySet[Run], capabilities: WorkerCapabilities) -> QuerySet[Run]:
    """Return `waiting_runs` without those whose endpoint a worker with `capabilities` cannot use now.

    A run can time the load that another puts on their server, from any worker. So the runs of all endpoints, which can
    share a server, are scheduled as those of one machine are. Start the attempt in the same transaction.
    """
    if not capabilities.supports_endpoints:
        return waiting_runs.filter(NO_ENDPOINT)
    endpoints, occupants = lock_endpoints(), slots.get_endpoint_occupants()
    run_counts = Counter(occupants.values())
    free_names = [
        name
        for name, endpoint in endpoints.items()
        if not (endpoint.outage or endpoint.is_held) and run_counts[name] < endpoint.max_concurrent_runs
    ]
    offered_runs = Run.objects.filter(
        state=RunState.QUEUED, submission__endpoint__in=free_names, task__endpoints__name=F("submission__endpoint")
    )
    return waiting_runs.filter(NO_ENDPOINT | Q(pk__in=slots.exclude_contending_runs(offered_runs, list(occupants))))


def build_access(run: Run) -> EndpointAccess | None:
    """Return what the worker of `run` needs to relay its calls, with the real key, or None if it has no endpoint."""
    endpoint = Endpoint.objects.filter(name=run.submission.endpoint).first() if run.submission.endpoint else None
    if endpoint is None:
        return None
    return endpoint.get_access(
        token_budget=endpoint.smoke_token_budget if run.kind == "smoke" else endpoint.token_budget
    )


def get_endpoint_notice(run: Run) -> str:
    """Return why the endpoint of the queued `run` keeps it from starting, or "". It changes only at grid times."""
    if not (name := run.submission.endpoint):
        return ""
    hint = "The run keeps its submission time; tell the organisers."
    if (endpoint := Endpoint.objects.filter(name=name, tasks=run.task_id).first()) is None:
        return f"The task no longer offers the endpoint “{name}”. {hint}"
    if not any(
        worker.supports_endpoints and can_serve(worker, run.resource_class) for worker in get_online_capabilities()
    ):
        return f"No worker for this resource class supports model endpoints. {hint}"
    if endpoint.is_held:
        # A hold starts between grid times, so it is shown only once the interrupted attempt's slot is released.
        notice = f"The run starts after the endpoint “{name}” passes a check, and keeps its submission time."
        return "" if name in slots.get_endpoint_occupants().values() else notice
    if endpoint.outage:
        return f"The endpoint “{name}” is down. The run starts when it is back, and keeps its submission time."
    return ""
