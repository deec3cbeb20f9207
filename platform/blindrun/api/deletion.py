"""API operations that archive, delete and export.

A GET of `…/deletion` describes the deletion, and a POST with its `confirmation` performs it.
"""

from typing import Literal

from django.http import FileResponse, HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Router

from blindrun.access.permissions import is_admin, is_organiser, require_permission
from blindrun.api.access import ANYONE, SIGNED_IN
from blindrun.api.bodies import FILE_RESPONSE_OPENAPI
from blindrun.core.schemas.deletion import ArchivalIn, ArchivalOut, DeletionIn, DeletionOut, LegalPageIn, LegalPageOut
from blindrun.export.account import open_account_export
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_split_or_404, get_submission_or_404, get_task_or_404
from blindrun.models import Split, User
from blindrun.services import legal
from blindrun.services.deletion import accounts, archiving, submissions, tasks
from blindrun.services.deletion.plans import DeletionPlan

router = Router(auth=SIGNED_IN, tags=["data protection"])
SPLIT_PATH = "tasks/{slug:slug}/splits/{slug:split}"


@router.get("me/export", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def export_account(request: AuthenticatedRequest) -> FileResponse:
    """Download the site's records of your account, as JSON."""
    return send_attachment(open_account_export(request.user))


@router.get("me/deletion")
def plan_account_deletion(request: AuthenticatedRequest, email: str = "") -> DeletionOut:
    """Describe the deletion of your account or, for admins, of the account `email`."""
    return _serialise_plan(accounts.plan_account_deletion(request.user, _get_account(request, email)))


@router.post("me/deletion")
def delete_account(request: AuthenticatedRequest, body: DeletionIn, email: str = "") -> DeletionOut:
    """Delete your account or, for admins, the account `email`. `confirmation` is its e-mail address."""
    plan = accounts.delete_account(request.user, _get_account(request, email), confirmation=body.confirmation)
    return _serialise_plan(plan, deleted=True)


@router.get("tasks/{slug:slug}/deletion")
def plan_task_deletion(request: AuthenticatedRequest, slug: str) -> DeletionOut:
    """For organisers: describe the deletion of the task."""
    return _serialise_plan(tasks.plan_task_deletion(request.user, get_task_or_404(request, slug, is_organiser)))


@router.post("tasks/{slug:slug}/deletion")
def delete_task(request: AuthenticatedRequest, slug: str, body: DeletionIn) -> DeletionOut:
    """For organisers: delete the task with its files. `confirmation` is its short name."""
    task = get_task_or_404(request, slug, is_organiser)
    return _serialise_plan(tasks.delete_task(request.user, task, confirmation=body.confirmation), deleted=True)


@router.put("tasks/{slug:slug}/archival")
def archive_task(request: AuthenticatedRequest, slug: str, body: ArchivalIn) -> ArchivalOut:
    """For organisers: archive or restore the task."""
    archiving.archive_task(request.user, get_task_or_404(request, slug, is_organiser), archived=body.archived)
    return ArchivalOut(archived=body.archived)


@router.get(f"{SPLIT_PATH}/deletion")
def plan_split_deletion(request: AuthenticatedRequest, slug: str, split: str) -> DeletionOut:
    """For organisers: describe the deletion of a test set."""
    return _serialise_plan(tasks.plan_split_deletion(request.user, _get_split(request, slug, split)))


@router.post(f"{SPLIT_PATH}/deletion")
def delete_split(request: AuthenticatedRequest, slug: str, split: str, body: DeletionIn) -> DeletionOut:
    """For organisers: delete a test set with its phases and files. `confirmation` is its name."""
    plan = tasks.delete_split(request.user, _get_split(request, slug, split), confirmation=body.confirmation)
    return _serialise_plan(plan, deleted=True)


@router.put(f"{SPLIT_PATH}/archival")
def archive_split(request: AuthenticatedRequest, slug: str, split: str, body: ArchivalIn) -> ArchivalOut:
    """For organisers: archive or restore a test set."""
    archiving.archive_split(request.user, _get_split(request, slug, split), archived=body.archived)
    return ArchivalOut(archived=body.archived)


@router.get("submissions/{int:id}/deletion")
def plan_submission_deletion(request: AuthenticatedRequest, id: int) -> DeletionOut:
    """For organisers: describe the deletion of a submission."""
    return _serialise_plan(submissions.plan_submission_deletion(request.user, get_submission_or_404(request, id)))


@router.post("submissions/{int:id}/deletion")
def delete_submission(request: AuthenticatedRequest, id: int, body: DeletionIn) -> DeletionOut:
    """For organisers: delete a submission with its runs and files. `confirmation` is its ID."""
    submission = get_submission_or_404(request, id)
    plan = submissions.delete_submission(request.user, submission, confirmation=body.confirmation)
    return _serialise_plan(plan, deleted=True)


@router.put("submissions/{int:id}/archival")
def archive_submission(request: AuthenticatedRequest, id: int, body: ArchivalIn) -> ArchivalOut:
    """For organisers: archive or restore a submission."""
    archiving.archive_submission(request.user, get_submission_or_404(request, id), archived=body.archived)
    return ArchivalOut(archived=body.archived)


@router.get("legal/{legal_page}", auth=ANYONE)
def show_legal_page(request: HttpRequest, legal_page: Literal["privacy", "imprint"]) -> LegalPageOut:
    """Return the site's privacy notice or imprint."""
    return LegalPageOut.model_validate(legal.get_legal_page(legal_page))


@router.put("admin/legal/{legal_page}")
def set_legal_page(
    request: AuthenticatedRequest, legal_page: Literal["privacy", "imprint"], body: LegalPageIn
) -> LegalPageOut:
    """For admins: replace the privacy notice or the imprint."""
    return LegalPageOut.model_validate(legal.set_legal_page(request.user, legal_page, body=body.body))


def _get_account(request: AuthenticatedRequest, email: str) -> User:
    if email.strip().lower() in ("", request.user.email.lower()):
        return request.user
    require_permission(request.user, is_admin)
    return get_object_or_404(User, email__iexact=email.strip().replace("\0", ""))


def _get_split(request: AuthenticatedRequest, slug: str, name: str) -> Split:
    return get_split_or_404(get_task_or_404(request, slug, is_organiser), name)


def _serialise_plan(plan: DeletionPlan, *, deleted: bool = False) -> DeletionOut:
    return DeletionOut(**vars(plan), deleted=deleted)
