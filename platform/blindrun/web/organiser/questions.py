"""The moderation of questions and replies."""

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.models import Task
from blindrun.queries.questions import get_post
from blindrun.services.questions import moderation
from blindrun.web.conflicts import atomic_post, lock_form_records
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import capture_form_errors, flash_errors, get_form_data, precheck_posted_text
from blindrun.web.pages import render_task_page
from blindrun.web.participant.questions import PostForm, ReplyForm


@organiser_required
@atomic_post
def edit_post(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    post = get_post(request.user, task, pk)
    form_class = ReplyForm if post.question_id else PostForm
    precheck_posted_text(request, task, "title", "body", strips=True)
    lock_form_records(request, post)
    form = form_class(*get_form_data(request), initial={"title": post.title, "body": post.body})
    if form.is_valid():
        with capture_form_errors(form):
            moderation.moderate_post(request.user, post, **form.cleaned_data)
            return redirect(post)
    return render_task_page(request, task, "questions/form.html", organiser=True, form=form, post=post)


@require_POST
@organiser_required
def set_post_status(
    request: AuthenticatedRequest, task: Task, pk: int, published: bool | None = None, closed: bool | None = None
) -> HttpResponse:
    post = get_post(request.user, task, pk)
    with flash_errors(request, success="Saved."):
        moderation.moderate_post(request.user, post, published=published, closed=closed)
    return redirect(post.question or post)


@require_POST
@organiser_required
def block_author(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    post = get_post(request.user, task, pk)
    if post.author is None:
        raise Http404
    confirm_action(request, "Block this author", f"{post.author.email} can then no longer post in this task.")
    with flash_errors(request, success=f"{post.author.email} can no longer post in this task."):
        moderation.block_author(request.user, task, email=post.author.email)
    return redirect(post.question or post)


@require_POST
@organiser_required
def unblock_author(request: AuthenticatedRequest, task: Task, pk: int) -> HttpResponse:
    author = get_object_or_404(task.blocked_authors, pk=pk)
    with flash_errors(request, success=f"{author.email} can post again."):
        moderation.block_author(request.user, task, email=author.email, blocked=False)
    return redirect("questions", task.slug)
