"""A task's question-and-answer pages."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.access.posts import can_delete_post
from blindrun.core.schemas.questions import MAX_BODY_CHARACTERS, MAX_TITLE_CHARACTERS
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.confirmation import confirm_action
from blindrun.http.lookups import get_task_or_404
from blindrun.models import Post, QuestionSubscription
from blindrun.queries.questions import describe_question, find_questions, get_post, summarise_question
from blindrun.services.questions import posting
from blindrun.services.questions.notifications import get_subscription_level
from blindrun.web.decorators import authentication_required
from blindrun.web.forms import MultilineField, capture_form_errors, flash_errors, get_form_data
from blindrun.web.pages import get_search_query, paginate, redirect_with_message, render_task_page


class ReplyForm(forms.Form):
    body = MultilineField(label="Text", rows=7, max_length=MAX_BODY_CHARACTERS, help_text="Markdown.")


class PostForm(ReplyForm):
    title = forms.CharField(max_length=MAX_TITLE_CHARACTERS)
    field_order = ["title"]


class QuestionForm(PostForm):
    private = forms.BooleanField(label="Keep it private: the organisers cannot publish it", required=False)


@require_safe
def question_list(request: HttpRequest, slug: str) -> HttpResponse:
    task, user_id = get_task_or_404(request, slug), request.user.pk
    organiser = is_organiser(request.user, task)
    query, awaiting = get_search_query(request), request.GET.get("show") == "awaiting"
    page = paginate(request, find_questions(request.user, task, query=query, awaiting=awaiting))
    return render_task_page(
        request,
        task,
        "questions/list.html",
        organiser=organiser,
        page=page,
        questions=[summarise_question(question) for question in page],
        query=query,
        awaiting=awaiting,
        rejection_reason="" if organiser else posting.get_rejection_reason(task, user_id),
        subscription_level=user_id and get_subscription_level(task, user_id, is_organiser=organiser),
        subscription_levels=QuestionSubscription.Level.choices,
        blocked_authors=task.blocked_authors.order_by("email") if organiser else [],
    )


@authentication_required
def ask_question(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    task, form = get_task_or_404(request, slug), QuestionForm(*get_form_data(request))
    if form.is_valid():
        with capture_form_errors(form):
            question = posting.ask_question(request.user, task, **form.cleaned_data)
            return redirect_with_message(request, "Your question is posted.", question)
    return render_task_page(request, task, "questions/form.html", form=form)


@require_safe
def question_detail(request: HttpRequest, slug: str, pk: int) -> HttpResponse:
    question = get_post(request.user, get_task_or_404(request, slug), pk, questions_only=True)
    return _render_question(request, question, ReplyForm())


@authentication_required
def reply_to_question(request: AuthenticatedRequest, slug: str, pk: int) -> HttpResponse:
    question = get_post(request.user, get_task_or_404(request, slug), pk, questions_only=True)
    form = ReplyForm(*get_form_data(request))
    if form.is_valid():
        with capture_form_errors(form):
            return redirect(posting.reply_to_question(request.user, question, **form.cleaned_data))
    return _render_question(request, question, form)


@require_POST
@authentication_required
def delete_post(request: AuthenticatedRequest, slug: str, pk: int) -> HttpResponse:
    post = get_post(request.user, get_task_or_404(request, slug), pk)
    require_permission(request.user, can_delete_post, post)
    confirm_action(request, "Delete this reply" if post.question_id else "Delete this question and its replies")
    posting.delete_post(request.user, post)
    if post.question:
        return redirect_with_message(request, "The reply is deleted.", post.question)
    return redirect_with_message(request, "The question is deleted.", "questions", slug)


@require_POST
@authentication_required
def set_subscription(request: AuthenticatedRequest, slug: str) -> HttpResponse:
    with flash_errors(request, success="Your e-mail setting is saved."):
        posting.set_subscription(request.user, get_task_or_404(request, slug), level=request.POST.get("level", ""))
    return redirect("questions", slug)


def _render_question(request: HttpRequest, question: Post, form: ReplyForm) -> HttpResponse:
    task = question.task
    organiser = is_organiser(request.user, task)
    return render_task_page(
        request,
        task,
        "questions/detail.html",
        organiser=organiser,
        question=describe_question(request.user, question),
        form=form,
        rejection_reason="" if organiser else posting.get_rejection_reason(task, request.user.pk, question),
    )
