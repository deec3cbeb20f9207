"""API operations on a task's settings, publication, organisers and audit log."""

from django.shortcuts import get_object_or_404

from blindrun.api.organiser.access import PREFIX, OrganiserRequest, create_router
from blindrun.api.pagination import Offset, select_page
from blindrun.core.schemas.organiser import AuditEntryOut, EmailIn, FlagIn, SettingsIn, SettingsOut
from blindrun.services.tasks import content, roles, settings
from blindrun.services.tasks.site_values import read_task_settings

router = create_router()


@router.get(f"{PREFIX}/settings")
def show_settings(request: OrganiserRequest, slug: str) -> SettingsOut:
    task = request.task
    values = {"title": task.title, "page": task.page, "terms": task.terms, **read_task_settings(task)}
    values["limits"] = task.spec_data["limits"]
    values["models"] = [f"{name}@{commit}" for name, commit in sorted(task.allowed_models.items())]
    organisers = list(task.organisers.order_by("email").values_list("email", flat=True))
    return SettingsOut(published=task.published, settings=values, organisers=organisers)


@router.patch(f"{PREFIX}/settings")
def update_settings(request: OrganiserRequest, slug: str, body: SettingsIn) -> SettingsOut:
    """Change the task's title, overview, terms, registration, limits, resource classes or models."""
    settings.update_settings(request.user, request.task, **body.get_values())
    return show_settings(request, slug)


@router.put(f"{PREFIX}/published")
def set_published(request: OrganiserRequest, slug: str, body: FlagIn) -> SettingsOut:
    """Publish the task, or make it a draft again."""
    content.publish_task(request.user, request.task, published=body.value)
    return show_settings(request, slug)


@router.post(f"{PREFIX}/organisers")
def add_organiser(request: OrganiserRequest, slug: str, body: EmailIn) -> SettingsOut:
    """Add an account as an organiser. It will see the hidden data."""
    roles.add_organiser(request.user, request.task, email=body.email)
    return show_settings(request, slug)


@router.post(f"{PREFIX}/organisers/remove")
def remove_organiser(request: OrganiserRequest, slug: str, body: EmailIn) -> SettingsOut:
    organiser = get_object_or_404(request.task.organisers, email__iexact=body.email.strip())
    roles.remove_organiser(request.user, request.task, organiser)
    return show_settings(request, slug)


@router.get(f"{PREFIX}/log")
def list_audit_entries(request: OrganiserRequest, slug: str, offset: Offset = 0) -> list[AuditEntryOut]:
    """List the audit log: at most 1,000 entries, newest first."""
    return [
        AuditEntryOut(created_at=entry.created_at, actor=str(entry.actor or ""), action=entry.action)
        for entry in select_page(request.task.audit_entries.select_related("actor"), offset)
    ]
