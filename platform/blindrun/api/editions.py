"""API operations that start a new edition of a task, and run archived submissions."""

from typing import Annotated

from django.conf import settings
from ninja import Query, Router

from blindrun.access.permissions import can_create_task, is_organiser, require_permission
from blindrun.api.access import SIGNED_IN, resolve_phase
from blindrun.api.bodies import FILE_REQUEST_OPENAPI, save_body_to_file
from blindrun.core.schemas.base import Text
from blindrun.core.schemas.editions import ArchivedRunsIn, ArchivedRunsOut
from blindrun.core.schemas.tasks import TaskPushOut
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.http.upload_policy import accepts_upload
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.tasks.editions import create_edition

router = Router(auth=SIGNED_IN, tags=["tasks"])


@router.post("tasks/{slug:slug}/editions", openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_DATA_BYTES")
def push_edition(
    request: AuthenticatedRequest,
    slug: str,
    new_slug: Annotated[str, Query(pattern=r"^[-a-z0-9_]*$", max_length=60)] = "",
    title: Text = "",
    keep_overview: bool = True,
    allow_disclosure: bool = False,
) -> TaskPushOut:
    """For organisers: create a draft from a bundle's archive, with this task's pages and settings."""
    previous = get_task_or_404(request, slug, is_organiser)
    require_permission(request.user, can_create_task)
    with save_body_to_file(request) as path:
        task, notices = create_edition(
            request.user,
            previous,
            path,
            slug=new_slug,
            title=title,
            keep_overview=keep_overview,
            allow_disclosure=allow_disclosure,
        )
    url = settings.SITE_URL + task.get_absolute_url()
    return TaskPushOut(slug=task.slug, title=task.title, published=False, url=url, created=True, notices=notices)


@router.post("tasks/{slug:slug}/archived-runs")
def run_archived(request: AuthenticatedRequest, slug: str, body: ArchivedRunsIn) -> ArchivedRunsOut:
    """For organisers: run the systems of another phase, or of an earlier edition, on a phase's test set."""
    task = get_task_or_404(request, slug, is_organiser)
    source_task = get_task_or_404(request, body.source_task or (task.previous_edition or task).slug)
    result = run_archived_submissions(
        request.user,
        resolve_phase(task, str(body.phase)),
        source=resolve_phase(source_task, str(body.source_phase)),
        only_finals=body.only_finals,
        label=body.label,
    )
    return ArchivedRunsOut.model_validate(result)
