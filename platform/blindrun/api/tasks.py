"""API operations that list, show, create and update tasks."""

from typing import Annotated

from django.conf import settings
from django.http import HttpRequest
from ninja import Query, Router

from blindrun.access.permissions import (
    can_create_task,
    can_download_inputs,
    can_download_truth,
    get_visible_tasks,
    is_organiser,
    require_permission,
)
from blindrun.api.access import ANYONE, SIGNED_IN
from blindrun.api.bodies import FILE_REQUEST_OPENAPI, save_body_to_file
from blindrun.api.pagination import Offset, select_page
from blindrun.core.schemas.base import Text
from blindrun.core.schemas.endpoints import EndpointSummaryOut
from blindrun.core.schemas.tasks import (
    AnnouncementOut,
    PhaseOut,
    QuotaBalanceOut,
    ResourceClassOut,
    SplitOut,
    SubmissionWindowOut,
    TaskOut,
    TaskPushOut,
    TaskSummaryOut,
    TrackOut,
)
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404, select_phase
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import Announcement, Phase, Task, Team
from blindrun.registry.names import get_team_repository
from blindrun.services.runs.resources import describe_classes
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.hosting import create_hosted_task
from blindrun.services.tasks.participation_settings import PARTICIPATION_SETTING_LABELS
from blindrun.services.teams.admission import get_submission_window
from blindrun.services.teams.membership import get_team
from blindrun.services.teams.quota import get_quota_balances

router = Router(auth=ANYONE, tags=["tasks"])


@router.get("tasks", response=list[TaskSummaryOut])
def list_tasks(request: HttpRequest, offset: Offset = 0) -> list[Task]:
    """List the tasks that you can view: at most 1,000, newest first."""
    return select_page(
        get_visible_tasks(request.user).only("slug", "title", "published", "archived").order_by("-id"), offset
    )


@router.post("tasks", auth=SIGNED_IN, openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_DATA_BYTES")
def push_task(
    request: AuthenticatedRequest,
    slug: Annotated[str, Query(pattern=r"^[-a-z0-9_]*$", max_length=60)] = "",
    published: bool = False,
    released: bool = False,
    allow_disclosure: bool = False,
) -> TaskPushOut:
    """Create a task from a bundle's archive: by default a draft, with scores hidden."""
    require_permission(request.user, can_create_task)
    with save_body_to_file(request) as path:
        task, notices = create_hosted_task(
            request.user, path, slug=slug, published=published, released=released, allow_disclosure=allow_disclosure
        )
    return _serialise_push(task, notices, created=True)


@router.put("tasks/{slug:slug}/bundle", auth=SIGNED_IN, openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_DATA_BYTES")
def update_task(
    request: AuthenticatedRequest, slug: str, note: Text = "", allow_disclosure: bool = False, overwrite: bool = False
) -> TaskPushOut:
    """Update a task that you organise from a bundle's archive. Teams get `note` if its training data is new.

    `allow_disclosure` lets it disclose more to teams, and `overwrite` lets it replace what was changed on the site.
    """
    task = get_task_or_404(request, slug, is_organiser)
    with save_body_to_file(request) as path:
        notices = update_from_bundle(
            request.user, task, path, note=note, allow_disclosure=allow_disclosure, overwrite=overwrite
        )
    task.refresh_from_db()
    return _serialise_push(task, notices, created=False)


@router.get("tasks/{slug:slug}")
def show_task(request: HttpRequest, slug: str) -> TaskOut:
    """Return a task with its phases, tracks, splits and limits, and your team's deadlines and quota."""
    user, task = request.user, get_task_or_404(request, slug)
    team, phases = get_team(user, task), list(task.phases.all())
    current_phase = select_phase(phases, None)
    return TaskOut(
        **{field: getattr(task, field) for field in ("slug", "title", "published", "archived", "page", "terms")},
        **{field: getattr(task, field) for field in PARTICIPATION_SETTING_LABELS},
        kind=task.spec.kind,
        data_version=task.data_version,
        organiser=is_organiser(user, task),
        team=team.name if team else None,
        tracks=[TrackOut.model_validate(track) for track in task.tracks.all()],
        splits=[
            SplitOut(
                name=split.name,
                inputs_downloadable=can_download_inputs(user, split),
                truth_downloadable=can_download_truth(user, split),
            )
            for split in task.splits.all()
        ],
        phases=[_serialise_phase(phase, team) for phase in phases],
        current_phase=current_phase.pk if current_phase else None,
        architecture=settings.WORKER_ARCHITECTURE,
        max_image_bytes=settings.MAX_IMAGE_BYTES,
        max_unpacked_image_bytes=settings.MAX_UNPACKED_IMAGE_BYTES,
        max_code_bytes=settings.MAX_CODE_BYTES,
        limits=task.spec.limits,
        resource_classes=[ResourceClassOut(**fields) for fields in describe_classes(task)],
        allowed_models=task.allowed_models,
        endpoints=[EndpointSummaryOut.model_validate(endpoint) for endpoint in task.endpoints.all()],
        repository=get_team_repository(team) if team else None,
    )


@router.get("tasks/{slug:slug}/announcements", response=list[AnnouncementOut])
def list_announcements(request: HttpRequest, slug: str, offset: Offset = 0) -> list[Announcement]:
    """List the task's announcements: at most 50, newest first."""
    return select_page(get_task_or_404(request, slug).announcements.all(), offset, size=50)


def _serialise_phase(phase: Phase, team: Team | None) -> PhaseOut:
    window = None
    if team:
        balances = [] if team.is_trial else get_quota_balances(team, phase)
        window = SubmissionWindowOut(
            **vars(get_submission_window(team, phase)),
            quota_left=max((balance.remaining_count for balance in balances), default=None),
            quotas=[QuotaBalanceOut(**vars(balance)) for balance in balances],
        )
    return PhaseOut(
        **{field: getattr(phase, field) for field in PhaseOut.model_fields.keys() - {"zone", "yours"}},
        zone=phase.time_zone,
        yours=window,
    )


def _serialise_push(task: Task, notices: list[str], *, created: bool) -> TaskPushOut:
    url = settings.SITE_URL + task.get_absolute_url()
    return TaskPushOut(
        slug=task.slug,
        title=task.title,
        published=task.published,
        archived=task.archived,
        url=url,
        created=created,
        notices=notices,
    )
