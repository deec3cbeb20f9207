"""Asking a question, replying to one, deleting a post, and subscribing."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from blindrun.access.permissions import can_view_task, is_organiser, require_permission
from blindrun.access.posts import can_delete_post, can_view_post
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.core.schemas.questions import MAX_BODY_CHARACTERS, MAX_TITLE_CHARACTERS
from blindrun.models import Post, QuestionSubscription, Task, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.questions.notifications import notify_new_post
from blindrun.services.tasks.leak_checks import check_new_text, precheck_leaks

MAX_POSTS_PER_DAY = 20  # of one account, in the tasks that it does not organise
MAX_REPLIES = 100  # by participants, to one question
DUPLICATE_WINDOW = timedelta(minutes=10)


def ask_question(user: User, task: Task, *, title: str, body: str, private: bool = False) -> Post:
    """Post a question. An organiser's is published at once, unless it is `private`."""
    require_permission(user, can_view_task, task)
    return _save_post(user, Post(task=task, title=clean_title(title), body=clean_body(body), is_private=private))


def reply_to_question(user: User, question: Post, *, body: str) -> Post:
    """Post a reply. An organiser's is visible at once to everyone who sees `question`."""
    require_permission(user, can_view_post, question)
    return _save_post(user, Post(task=question.task, question=question, body=clean_body(body)))


@transaction.atomic
def delete_post(user: User, post: Post) -> None:
    """Erase the text of `post`, and of its replies if it is a question."""
    require_permission(user, can_delete_post, post)
    lock_post(post)
    if is_organiser(user, post.task):
        write_audit_entry(user, post.task, f"Deleted {post}.")
    Post.objects.filter(Q(pk=post.pk) | Q(question=post)).update(status=Post.Status.DELETED, title="", body="")


def set_subscription(user: User, task: Task, *, level: str) -> None:
    require_permission(user, can_view_task, task)
    if level not in (levels := QuestionSubscription.Level.values):
        raise RuleViolationError(f"Invalid value for `level`: expected one of {', '.join(levels)}; got “{level[:60]}”.")
    QuestionSubscription.objects.update_or_create(task=task, user=user, defaults={"level": level})


def get_rejection_reason(task: Task, author_id: int | None, question: Post | None = None) -> str:
    """Return why the participant `author_id` cannot ask in `task`, or reply to `question`. Return "" if they can."""
    if not task.accepts_questions:
        return "The organisers accept no questions or replies here."
    if question and question.is_closed:
        return "The organisers have closed this question."
    if author_id and task.blocked_authors.filter(pk=author_id).exists():
        return "The organisers have blocked your account from posting in this task."
    return ""


def lock_post(post: Post) -> None:
    """Lock and reload `post`. Raise NotFoundError if it is deleted."""
    post.refresh_from_db(from_queryset=Post.objects.select_for_update(no_key=True))
    if post.status == Post.Status.DELETED:
        raise NotFoundError


def clean_title(title: str) -> str:
    return _clean_text("title", " ".join(title.split()), MAX_TITLE_CHARACTERS)


def clean_body(body: str) -> str:
    return _clean_text("body", body.replace("\r\n", "\n").rstrip().lstrip("\n"), MAX_BODY_CHARACTERS)


def _clean_text(field: str, text: str, max_length: int) -> str:
    if not 0 < len(text) <= max_length:
        raise RuleViolationError(
            f"Invalid value for `{field}`: expected 1 to {max_length:,} characters; got {len(text):,}."
        )
    return sanitise_for_database(text)


def _save_post(user: User, post: Post) -> Post:
    """Save `post` as written by `user`. Return the earlier post instead if this is a repeated request."""
    post.author, post.by_organiser = user, is_organiser(user, post.task)
    if post.by_organiser and not post.is_private:
        precheck_leaks(post.task, texts=[f"{post.title}\n{post.body}"])
    return _insert_post(user, post)


@transaction.atomic
def _insert_post(user: User, post: Post) -> Post:
    if post.question:
        lock_post(post.question)
    User.objects.select_for_update(no_key=True).only("id").get(pk=user.pk)
    recent_posts = user.posts.filter(created_at__gt=timezone.now() - DUPLICATE_WINDOW)
    content = {field: getattr(post, field) for field in ("task", "question", "title", "body", "is_private")}
    if duplicate := recent_posts.filter(**content).first():
        return duplicate
    if not post.by_organiser:
        # No leak check: its result would tell the author whether a text is in a hidden split.
        _check_limits(user, post)
    elif not post.is_private:
        check_new_text(post.task, "this post", f"{post.title}\n{post.body}")
        post.status = Post.Status.PUBLISHED
    post.save()
    notify_new_post(post)
    return post


def _check_limits(user: User, post: Post) -> None:
    if reason := get_rejection_reason(post.task, user.pk, post.question):
        raise RuleViolationError(reason)
    recent_posts = user.posts.filter(by_organiser=False, created_at__gt=timezone.now() - timedelta(days=1))
    if recent_posts.count() >= MAX_POSTS_PER_DAY:
        raise RuleViolationError(f"You can post at most {MAX_POSTS_PER_DAY} questions and replies in 24 hours.")
    replies = Post.objects.filter(question=post.question_id, by_organiser=False).exclude(status=Post.Status.DELETED)
    if post.question_id and replies.count() >= MAX_REPLIES:
        raise RuleViolationError(f"A question can have at most {MAX_REPLIES} replies. Ask a new question.")
