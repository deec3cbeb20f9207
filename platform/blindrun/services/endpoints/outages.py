"""Endpoints that are down: their runs wait in the queue, until a worker's check passes.

Only a check that is made while no hidden run uses an endpoint marks it as down. The same checks end the holds of
`services.runs.endpoint_holds`.
"""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from blindrun import messaging
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import Endpoint, ResourceClass, Run, User
from blindrun.services.mail import queue_mail
from blindrun.services.runs import endpoint_holds, slots
from blindrun_runners.transport.protocol import EndpointCheck

CHECK_INTERVAL = timedelta(seconds=30)
MAIL_INTERVAL = timedelta(hours=1)
MAX_ERROR_CHARACTERS = 1000
NEEDS_CHECK = ~Q(outage="") | Q(timed_from__isnull=False)


def record_outage(name: str, error: str) -> None:
    """Mark the endpoint `name` as down because of `error`, and tell the admins. Call it in a transaction."""
    if (endpoint := Endpoint.objects.select_for_update().filter(name=name, outage="").first()) is None:
        return
    now = timezone.now()
    # One worker may keep failing to reach a server that another reaches.
    if endpoint.checked_at is None or endpoint.checked_at < now - MAIL_INTERVAL:
        _notify_admins(name)
    Endpoint.objects.filter(pk=endpoint.pk).update(outage=_clean_error(error), checked_at=now)


def claim_check(waiting_runs: QuerySet[Run]) -> EndpointCheck | None:
    """Return the check of a down or held endpoint that one of `waiting_runs` needs, once in each CHECK_INTERVAL.

    An endpoint that a run still uses is not checked, or that run could signal through the results.
    """
    now = timezone.now()
    due_endpoints = Endpoint.objects.filter(NEEDS_CHECK, Q(checked_at=None) | Q(checked_at__lte=now - CHECK_INTERVAL))
    for endpoint in due_endpoints.order_by("checked_at"):
        if (
            waiting_runs.filter(submission__endpoint=endpoint.name, task__endpoints=endpoint).exists()
            and endpoint.name not in slots.get_endpoint_occupants().values()
            and due_endpoints.filter(pk=endpoint.pk, timed_from=endpoint.timed_from).update(
                checked_at=now, timed_from=endpoint_holds.get_grid_origin(endpoint, now)
            )
        ):
            return EndpointCheck(name=endpoint.name, access=endpoint.get_access(token_budget=0))
    return None


@transaction.atomic
def report_check(name: str, error: str) -> None:
    """Record the `error` of a check of the endpoint `name`. If it is empty, end the outage or the hold."""
    endpoints = Endpoint.objects.filter(NEEDS_CHECK, name=name, checked_at__isnull=False)
    if (endpoint := endpoints.select_for_update().first()) is None:
        return
    if error:
        if not endpoint.outage:
            _notify_admins(name)
        endpoints.update(outage=_clean_error(error))
        return
    endpoints.update(outage="", timed_from=None, held_until=endpoint_holds.get_hold_expiry(endpoint))
    # A wake-up would move the workers' polls to the time of this report. They find an expired hold when they next poll.
    for class_name in () if endpoint.is_held else ResourceClass.objects.values_list("name", flat=True):
        messaging.wake_workers(class_name)


def _notify_admins(name: str) -> None:
    admins = User.objects.filter(is_admin=True, is_active=True).values_list("email", flat=True)
    body = f"Runs that use the model endpoint {name} wait in the queue until it passes a worker's check."
    queue_mail(admins, f"The model endpoint {name} is down", body, link=reverse("admin_endpoints"))


def _clean_error(error: str) -> str:
    return sanitise_for_database(error[:MAX_ERROR_CHARACTERS]) or "The check failed."
