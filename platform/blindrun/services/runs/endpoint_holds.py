"""Holding a model endpoint after a confidential attempt that may have stopped or overloaded its server.

The run can choose when it does that, and so when the server recovers, which the next run could time. A worker reports a
confidential attempt's exit only after the server has passed a check. After any other end, no run gets the endpoint
until the first grid time after it passes one. That grid starts with the first check.

The leak budget counts two grid times for each attempt, and the end of this hold replaces one of them. A cancellation
has no status time that the run chose. After a fault, `slots` derives the slot's release from the time of the report.
"""

from datetime import datetime, timedelta

from django.utils import timezone

from blindrun.access.timing_grid import MAX_OVERHEAD_S, get_next_grid_time
from blindrun.models import Endpoint


def hold_endpoint(name: str) -> None:
    Endpoint.objects.filter(name=name).update(timed_from=timezone.now(), checked_at=None)


def get_grid_origin(endpoint: Endpoint, now: datetime) -> datetime | None:
    """Return `timed_from` for a check of `endpoint` that starts at `now`.

    Checks pause while no run waits. After MAX_OVERHEAD_S without one the grid restarts, so that its delay stays short.
    """
    is_first_check = endpoint.checked_at is None or endpoint.checked_at < now - timedelta(seconds=MAX_OVERHEAD_S)
    return now if endpoint.timed_from and is_first_check else endpoint.timed_from


def get_hold_expiry(endpoint: Endpoint) -> datetime | None:
    """Return `held_until` for `endpoint`, which has passed a check now."""
    return get_next_grid_time(endpoint.timed_from, timezone.now()) if endpoint.timed_from else None
