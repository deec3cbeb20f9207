"""A task's questions and replies, as one user may see them."""

from typing import Any

from django.conf import settings
from django.db.models import Count, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from blindrun.access.permissions import RequestUser, is_organiser
from blindrun.access.posts import get_visible_posts, is_deletable_by_author
from blindrun.core.errors import NotFoundError
from blindrun.core.schemas.questions import PostOut, QuestionOut, QuestionSummaryOut
from blindrun.models import Membership, Post, Task


def get_post(user: RequestUser, task: Task, post_id: int, *, questions_only: bool = False) -> Post:
    """Return the post `post_id` of `task`. Raise NotFoundError unless `user` sees it."""
    post = get_visible_posts(user, task, as_organiser=is_organiser(user, task)).filter(pk=post_id).first()
    if post is None or (questions_only and post.question_id):
        raise NotFoundError
    return post


def find_questions(user: RequestUser, task: Task, *, query: str = "", awaiting: bool = False) -> QuerySet[Any]:
    """Return the questions that `user` sees, newest first, for `summarise_question`.

    `query` matches the text of a question or of a visible reply. `awaiting` selects those that await a reply.
    """
    posts = get_visible_posts(user, task, as_organiser=is_organiser(user, task))
    replies = posts.filter(question=OuterRef("pk"))
    questions = posts.filter(question=None).annotate(
        reply_count=Coalesce(Subquery(replies.order_by().values("question").annotate(n=Count("pk")).values("n")), 0),
        ends_with_organiser=Coalesce(Subquery(replies.order_by("-id").values("by_organiser")[:1]), "by_organiser"),
    )
    if query:
        matches = posts.filter(Q(title__icontains=query) | Q(body__icontains=query))
        questions = questions.filter(Q(pk__in=matches.values("pk")) | Q(pk__in=matches.values("question")))
    if awaiting:
        questions = questions.filter(ends_with_organiser=False, is_closed=False)
    return questions.defer("body").order_by("-id")


def summarise_question(question: Any) -> QuestionSummaryOut:
    """Return the summary of `question`, which is an element of `find_questions`."""
    return _summarise(question, question.reply_count, ends_with_organiser=question.ends_with_organiser)


def describe_question(user: RequestUser, question: Post) -> QuestionOut:
    """Return `question`, which `user` sees, with its visible replies. Only organisers learn who wrote a post."""
    as_organiser = is_organiser(user, question.task)
    replies = get_visible_posts(user, question.task, as_organiser=as_organiser).filter(question=question)
    posts = [question, *replies.select_related("author")]
    memberships = Membership.objects.filter(task=question.task_id, user__in=[post.author_id for post in posts])
    team_names = dict(memberships.values_list("user", "team__name")) if as_organiser else {}

    def describe_author(post: Post) -> str:
        if as_organiser and post.author:
            team_name = team_names.get(post.author.pk)
            return f"{post.author.email} ({team_name})" if team_name else post.author.email
        if post.by_organiser:
            return "The organisers"
        if post.author_id is None:
            return "A deleted account"
        if post.author_id == user.pk:
            return "You"
        return "The question's author" if post.question_id and post.author_id == question.author_id else "A participant"

    return QuestionOut(
        **dict(_summarise(question, len(posts) - 1, ends_with_organiser=posts[-1].by_organiser)),
        url=settings.SITE_URL + question.get_absolute_url(),
        posts=[
            PostOut(
                **{field: getattr(post, field) for field in ("id", "by_organiser", "body", "created_at", "edited_at")},
                author=describe_author(post),
                published=post.status == Post.Status.PUBLISHED,
                deletable=as_organiser or is_deletable_by_author(user, post),
            )
            for post in posts
        ],
    )


def _summarise(question: Post, reply_count: int, *, ends_with_organiser: bool) -> QuestionSummaryOut:
    return QuestionSummaryOut(
        id=question.pk,
        title=question.title,
        published=question.status == Post.Status.PUBLISHED,
        private=question.is_private,
        closed=question.is_closed,
        reply_count=reply_count,
        awaits_reply=not (ends_with_organiser or question.is_closed),
        created_at=question.created_at,
    )
