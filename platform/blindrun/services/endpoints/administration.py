"""Registering, offering and choosing model endpoints."""

from django.db import transaction
from django.views.decorators.debug import sensitive_variables

from blindrun.access.permissions import is_admin, is_organiser, require_permission
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.messaging import wake_workers
from blindrun.models import Endpoint, ResourceClass, Task, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.endpoints.scheduling import lock_endpoints
from blindrun_runners.endpoint import describe_invalid_key

MAX_ENDPOINTS = 100


@sensitive_variables()
@transaction.atomic
def save_endpoint(user: User, name: str, *, api_key: str | None = None, **fields: object) -> Endpoint:
    """Register the endpoint `name`, or change its `fields`. With `api_key` None it keeps its key, and with "" has none.

    If its host changes, the tasks that offer it lose it: their organisers chose who would see the hidden inputs.
    """
    require_permission(user, is_admin)
    endpoints = lock_endpoints()
    if name not in endpoints and len(endpoints) >= MAX_ENDPOINTS:
        raise RuleViolationError(f"A site can have at most {MAX_ENDPOINTS} endpoints. Delete one first.")
    endpoint = endpoints.get(name) or Endpoint(name=name)
    previous_url, previous_host, previous_model = endpoint.url, endpoint.host, endpoint.model
    for field, value in fields.items():
        setattr(endpoint, field, value.strip() if isinstance(value, str) else value)
    endpoint.url = endpoint.url.rstrip("/")
    endpoint.full_clean(validate_unique=False)
    if api_key is not None:
        if problem := describe_invalid_key(api_key := api_key.strip()):
            raise RuleViolationError(f"The API key {problem}.")
        endpoint.set_key(api_key)
    elif endpoint.encrypted_key and endpoint.url != previous_url:
        raise RuleViolationError("The stored key is sent only to the URL that it was entered for. Enter it again.")
    endpoint.save()
    if endpoint.host != previous_host:
        _withdraw_endpoint(user, endpoint, f"moved it to {endpoint.host}")
    elif endpoint.model != previous_model:
        for task in endpoint.tasks.all():
            write_audit_entry(user, task, f"Changed the model of the endpoint {name} to {endpoint.model}.")
    return endpoint


@transaction.atomic
def delete_endpoint(user: User, name: str) -> None:
    """Delete the endpoint `name` with its key. Its queued runs wait until their task offers one of that name."""
    require_permission(user, is_admin)
    if (endpoint := lock_endpoints().get(name)) is None:
        raise NotFoundError
    _withdraw_endpoint(user, endpoint, "deleted it")
    endpoint.delete()


@transaction.atomic
def offer_endpoints(user: User, task: Task, names: list[str], *, accepts_disclosure: bool = False) -> None:
    """Make `task` offer exactly the endpoints `names`. Adding one needs `accepts_disclosure`."""
    require_permission(user, is_organiser, task)
    Task.objects.select_for_update(no_key=True).only("id").get(pk=task.pk)  # as `lock_task` does
    endpoints = lock_endpoints()
    if unknown := [name for name in names if name not in endpoints]:
        raise RuleViolationError(
            f"There is no endpoint “{unknown[0][:40]}”. The site has: {', '.join(endpoints) or 'none'}."
        )
    selected = [endpoint for name, endpoint in endpoints.items() if name in names]
    added = set(selected) - set(task.endpoints.all())
    if added and not accepts_disclosure:
        hosts = ", ".join(sorted({endpoint.host for endpoint in added}))
        raise RuleViolationError(f"Whoever operates {hosts} will see the hidden inputs. Confirm that you accept this.")
    task.endpoints.set(selected)
    descriptions = ", ".join(f"{endpoint} ({endpoint.model} at {endpoint.host})" for endpoint in selected) or "none"
    write_audit_entry(user, task, f"Offered these model endpoints, which see the hidden inputs: {descriptions}.")
    for class_name in ResourceClass.objects.values_list("name", flat=True) if added else ():
        wake_workers(class_name)


def resolve_endpoint(task: Task, name: str) -> str:
    """Return the endpoint `name` as the site spells it, or "" if it is blank. `task` must offer it."""
    if not (name := name.strip().lower()):
        return ""
    if name not in (offered := list(task.endpoints.values_list("name", flat=True))):
        raise RuleViolationError(
            f"This task does not offer the endpoint “{name[:40]}”. Its endpoints: {', '.join(offered) or 'none'}."
        )
    return name


def _withdraw_endpoint(user: User, endpoint: Endpoint, reason: str) -> None:
    for task in endpoint.tasks.all():
        write_audit_entry(user, task, f"Withdrew the endpoint {endpoint} from this task, and {reason}.")
    endpoint.tasks.clear()
