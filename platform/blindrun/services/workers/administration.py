"""Worker administration: issuing and revoking tokens, authentication and draining."""

import secrets
from contextlib import suppress
from datetime import timedelta

from django.utils import timezone
from django.utils.text import slugify

from blindrun.core.errors import RuleViolationError, StaleAttemptError
from blindrun.models import FailureCause, Worker
from blindrun.models.base import hash_token
from blindrun.services.workers.leases import report_fault


def issue_worker_token(name: str, *, token: str = "", is_evaluator: bool = False) -> str:
    """Register the worker `name`, or replace its token. Return the token, of which only the hash is stored."""
    if not name or name != slugify(name)[:60]:
        raise RuleViolationError(
            f"A worker's name must have 1 to 60 lower-case letters, digits and hyphens; got “{name}”."
        )
    token = token or f"brw_{secrets.token_urlsafe(32)}"
    if Worker.objects.filter(name=name).exclude(is_evaluator=is_evaluator).exists():
        raise RuleViolationError(
            "A worker runs either submissions or evaluators, and its role cannot change. Choose a new name."
        )
    fields = {"token_hash": hash_token(token), "revoked": False, "is_evaluator": is_evaluator}
    # The name of a revoked worker now stands for a new one, which keeps only its history of attempts.
    Worker.objects.filter(name=name, revoked=True).update(draining=False, capabilities={}, last_seen_at=None)
    Worker.objects.update_or_create(name=name, defaults=fields)
    return token


def revoke_worker(name: str) -> None:
    if not Worker.objects.filter(name=name).update(revoked=True):
        raise RuleViolationError(f"There is no worker called “{name}”.")
    release_leases(Worker.objects.get(name=name), FailureCause.WORKER_STOPPED, "The worker was revoked.")


def drain_worker(name: str, *, draining: bool) -> None:
    Worker.objects.filter(name=name).update(draining=draining)


def find_worker(token: str) -> Worker | None:
    return Worker.objects.filter(token_hash=hash_token(token), revoked=False).first()


def authenticate_worker(token: str) -> Worker | None:
    worker, now = find_worker(token), timezone.now()
    if worker and (worker.last_seen_at is None or worker.last_seen_at < now - timedelta(seconds=5)):
        Worker.objects.filter(pk=worker.pk).update(last_seen_at=now)
    return worker


def release_leases(worker: Worker, cause: FailureCause, detail: str) -> None:
    """End every active attempt of `worker` with `cause`, so that its run is retried."""
    for run_id, attempt_number in worker.attempts.filter(lease_expires_at__isnull=False).values_list("run", "number"):
        with suppress(StaleAttemptError):
            report_fault(worker, run_id, attempt_number, detail=detail, cause=cause)
