"""The organiser pages for a task's overview text, custom pages and announcements."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.models import Task
from blindrun.services.tasks import content
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data, precheck_posted_text
from blindrun.web.organiser.forms.content import AnnouncementForm, OverviewForm, PageForm
from blindrun.web.pages import paginate, redirect_back, redirect_with_message, render_organiser_page
from blindrun_tasks.core.formatting import format_count


@organiser_required
@atomic_post
def edit_overview(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    precheck_posted_text(request, task, "page")
    lock_form_records(request, task)
    form = OverviewForm(*get_form_data(request), initial=vars(task))
    if form.is_valid():
        with capture_form_errors(form):
            content.update_task(request.user, task, **form.cleaned_data)
            return redirect_with_message(request, "The overview is saved.", task)
    return render_organiser_page(request, task, "organiser/page.html", tab="pages", form=form, is_overview=True)


@organiser_required
@atomic_post
def edit_page(request: AuthenticatedRequest, task: Task, pk: int | None = None) -> HttpResponse:
    """Edit the custom page `pk`, or add one if `pk` is None."""
    page = None if pk is None else get_object_or_404(task.pages, pk=pk)
    precheck_posted_text(request, task, "body")
    lock_form_records(request, task, page)
    form = PageForm(*get_form_data(request), initial=vars(page) if page else None)
    if form.is_valid():
        with capture_form_errors(form):
            saved_page = content.save_page(request.user, task, page, **form.cleaned_data)
            return redirect_with_message(request, "The page is saved.", "task_page", task.slug, saved_page.pk)
    return render_organiser_page(request, task, "organiser/page.html", tab="pages", form=form, edited_page=page)


@require_POST
@organiser_required
def delete_page(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    page = get_object_or_404(task.pages, pk=pk)
    confirm_action(request, "Delete this page", f"The text of “{page.title}” cannot be restored.")
    content.delete_page(request.user, page)
    return redirect_with_message(request, "The page is deleted.", "organise_pages", task.slug)


@organiser_required
def announcement_list(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    """List the announcements, and post a new one."""
    form = AnnouncementForm(*get_form_data(request))
    if form.is_valid():
        confirm_action(request, "Post this announcement", "Its e-mails cannot be recalled.")
        with capture_form_errors(form):
            recipient_count = content.post_announcement(request.user, task, **form.cleaned_data)
            message = f"Posted, and mailed to {format_count(recipient_count, 'participant')}."
            return redirect_with_message(request, message, "organise_announcements", task.slug)
    page = paginate(request, task.announcements.all())
    return render_organiser_page(
        request, task, "organiser/announcements.html", tab="announcements", form=form, page=page
    )


@require_POST
@organiser_required
def withdraw_announcement(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    announcement = get_object_or_404(task.announcements, pk=pk)
    confirm_action(request, "Withdraw this announcement", f"“{announcement.title}” is removed from the task's page.")
    with flash_errors(request, success="The announcement is withdrawn."):
        content.withdraw_announcement(request.user, announcement)
    return redirect_back(request, "organise_announcements", task.slug)
