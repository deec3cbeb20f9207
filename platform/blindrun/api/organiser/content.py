"""API operations on a task's additional pages and announcements."""

from django.shortcuts import get_object_or_404

from blindrun.api.organiser.access import PREFIX, OrganiserRequest, create_router
from blindrun.core.schemas.organiser import AnnouncementIn, PageIn, PageOut, PostedAnnouncementOut
from blindrun.services.tasks import content

router = create_router()


@router.get(f"{PREFIX}/pages")
def list_pages(request: OrganiserRequest, slug: str) -> list[PageOut]:
    return [PageOut.model_validate(page) for page in request.task.pages.all()]


@router.post(f"{PREFIX}/pages")
def add_page(request: OrganiserRequest, slug: str, body: PageIn) -> PageOut:
    return PageOut.model_validate(content.save_page(request.user, request.task, None, **body.model_dump()))


@router.put(f"{PREFIX}/pages/{{int:id}}")
def update_page(request: OrganiserRequest, slug: str, id: int, body: PageIn) -> PageOut:
    page = get_object_or_404(request.task.pages, pk=id)
    return PageOut.model_validate(content.save_page(request.user, request.task, page, **body.model_dump()))


@router.delete(f"{PREFIX}/pages/{{int:id}}", response={204: None})
def delete_page(request: OrganiserRequest, slug: str, id: int) -> None:
    content.delete_page(request.user, get_object_or_404(request.task.pages, pk=id))


@router.post(f"{PREFIX}/announcements")
def post_announcement(request: OrganiserRequest, slug: str, body: AnnouncementIn) -> PostedAnnouncementOut:
    """Post an announcement, and e-mail it to the participants."""
    recipient_count = content.post_announcement(request.user, request.task, **body.model_dump())
    return PostedAnnouncementOut(recipient_count=recipient_count)


@router.delete(f"{PREFIX}/announcements/{{int:id}}", response={204: None})
def withdraw_announcement(request: OrganiserRequest, slug: str, id: int) -> None:
    content.withdraw_announcement(request.user, get_object_or_404(request.task.announcements, pk=id))
