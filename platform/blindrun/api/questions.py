"""API operations on a task's questions and replies."""

from typing import Annotated

from django.http import HttpRequest
from ninja import Query, Router

from blindrun.access.permissions import is_organiser
from blindrun.api.access import ANYONE, SIGNED_IN
from blindrun.api.pagination import Offset, select_page
from blindrun.core.formatting import sanitise_for_database
from blindrun.core.schemas.questions import (
    AuthorBlockIn,
    BlockedAuthorsOut,
    PostChangesIn,
    QuestionIn,
    QuestionOut,
    QuestionSummaryOut,
    ReplyIn,
    SubscriptionIn,
    SubscriptionOut,
)
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.queries.questions import describe_question, find_questions, get_post, summarise_question
from blindrun.services.questions import moderation, posting
from blindrun.services.questions.notifications import get_subscription_level

router = Router(auth=SIGNED_IN, tags=["questions"])
TASK_PATH = "tasks/{slug:slug}"


@router.get(f"{TASK_PATH}/questions", auth=ANYONE)
def list_questions(
    request: HttpRequest,
    slug: str,
    search: Annotated[str, Query(max_length=254)] = "",
    awaiting: bool = False,
    offset: Offset = 0,
) -> list[QuestionSummaryOut]:
    """List the questions that you see: at most 200, newest first. `awaiting` selects those that await a reply."""
    task = get_task_or_404(request, slug)
    questions = find_questions(request.user, task, query=sanitise_for_database(search), awaiting=awaiting)
    return [summarise_question(question) for question in select_page(questions, offset, size=200)]


@router.post(f"{TASK_PATH}/questions")
def ask_question(request: AuthenticatedRequest, slug: str, body: QuestionIn) -> QuestionOut:
    """Ask the organisers a question. Others see it, without your name, only if the organisers publish it."""
    question = posting.ask_question(request.user, get_task_or_404(request, slug), **body.model_dump())
    return describe_question(request.user, question)


@router.get(f"{TASK_PATH}/questions/{{int:id}}", auth=ANYONE)
def show_question(request: HttpRequest, slug: str, id: int) -> QuestionOut:
    question = get_post(request.user, get_task_or_404(request, slug), id, questions_only=True)
    return describe_question(request.user, question)


@router.post(f"{TASK_PATH}/questions/{{int:id}}/replies")
def reply_to_question(request: AuthenticatedRequest, slug: str, id: int, body: ReplyIn) -> QuestionOut:
    question = get_post(request.user, get_task_or_404(request, slug), id, questions_only=True)
    posting.reply_to_question(request.user, question, body=body.body)
    return describe_question(request.user, question)


@router.patch(f"{TASK_PATH}/posts/{{int:id}}")
def moderate_post(request: AuthenticatedRequest, slug: str, id: int, body: PostChangesIn) -> QuestionOut:
    """For organisers: edit, publish or unpublish a question or a reply, or close or reopen a question."""
    post = get_post(request.user, get_task_or_404(request, slug, is_organiser), id)
    moderation.moderate_post(request.user, post, **body.model_dump())
    return describe_question(request.user, post.question or post)


@router.delete(f"{TASK_PATH}/posts/{{int:id}}", response={204: None})
def delete_post(request: AuthenticatedRequest, slug: str, id: int) -> None:
    """Delete a reply, or a question with its replies. Only organisers can delete a published question."""
    posting.delete_post(request.user, get_post(request.user, get_task_or_404(request, slug), id))


@router.get(f"{TASK_PATH}/question-subscription")
def show_subscription(request: AuthenticatedRequest, slug: str) -> SubscriptionOut:
    user, task = request.user, get_task_or_404(request, slug)
    return SubscriptionOut(level=get_subscription_level(task, user.pk, is_organiser=is_organiser(user, task)))


@router.put(f"{TASK_PATH}/question-subscription")
def set_subscription(request: AuthenticatedRequest, slug: str, body: SubscriptionIn) -> SubscriptionOut:
    """Choose which posts you get by e-mail: all, those in questions that you posted in, or none."""
    posting.set_subscription(request.user, get_task_or_404(request, slug), level=body.level)
    return SubscriptionOut(level=body.level)


@router.get(f"{TASK_PATH}/blocked-authors")
def list_blocked_authors(request: AuthenticatedRequest, slug: str) -> BlockedAuthorsOut:
    """For organisers: list the accounts that cannot post."""
    authors = get_task_or_404(request, slug, is_organiser).blocked_authors.order_by("email")
    return BlockedAuthorsOut(emails=list(authors.values_list("email", flat=True)))


@router.post(f"{TASK_PATH}/blocked-authors")
def block_author(request: AuthenticatedRequest, slug: str, body: AuthorBlockIn) -> BlockedAuthorsOut:
    """For organisers: stop a post's author from posting, or allow it again."""
    moderation.block_author(request.user, get_task_or_404(request, slug, is_organiser), **body.model_dump())
    return list_blocked_authors(request, slug)
