"""E-mails about questions and replies. Only users who can see a post get one, and its subject has none of its text."""

from datetime import timedelta
from textwrap import indent

from django.conf import settings
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from blindrun.models import Post, QuestionSubscription, Task, User
from blindrun.services.mail import queue_mail

Level = QuestionSubscription.Level
MAX_NOTIFIED_POSTS_PER_DAY = 100  # by participants in one task, so that many accounts cannot flood the organisers


def get_subscription_level(task: Task, user_id: int, *, is_organiser: bool) -> str:
    level = task.question_subscriptions.filter(user=user_id).values_list("level", flat=True).first()
    return level or _get_default_level(is_organiser=is_organiser)


def notify_new_post(post: Post) -> None:
    recent_posts = post.task.posts.filter(by_organiser=False, created_at__gt=timezone.now() - timedelta(days=1))
    if post.by_organiser or recent_posts.count() <= MAX_NOTIFIED_POSTS_PER_DAY:
        _notify_subscribers(post, with_organisers=True)


def notify_published_post(post: Post) -> None:
    _notify_subscribers(post, with_organisers=False)


def _get_default_level(*, is_organiser: bool) -> str:
    return Level.ALL if is_organiser else Level.OWN


def _notify_subscribers(post: Post, *, with_organisers: bool) -> None:
    task, question = post.task, post.question or post
    organiser_ids = set(task.organisers.values_list("id", flat=True))
    levels = dict(task.question_subscriptions.values_list("user", "level"))
    thread = Post.objects.filter(Q(pk=question.pk) | Q(question=question)).exclude(status=Post.Status.DELETED)
    author_ids = set(thread.exclude(author=None).values_list("author", flat=True))

    def is_recipient(user_id: int) -> bool:
        level = levels.get(user_id, _get_default_level(is_organiser=user_id in organiser_ids))
        if user_id == post.author_id or not (level == Level.ALL or (level == Level.OWN and user_id in author_ids)):
            return False
        if user_id in organiser_ids:
            return with_organisers
        can_view_question = question.status == Post.Status.PUBLISHED or user_id == question.author_id
        return task.published and post.status == Post.Status.PUBLISHED and can_view_question

    recipient_ids = filter(is_recipient, organiser_ids | author_ids | levels.keys())
    recipients = User.objects.filter(pk__in=list(recipient_ids), is_active=True).values_list("email", flat=True)
    author, verb = (
        "The organisers" if post.by_organiser else "A participant",
        "replied to" if post.question else "asked",
    )
    body = (
        f"{author} {verb} “{question.title}” in {task}:\n\n{indent(post.body, '> ', lambda _: True)}\n\n"
        f"Choose which of these e-mails you get at {settings.SITE_URL}{reverse('questions', args=[task.slug])}\n"
        "To reply, open this link:"
    )
    subject = f"A reply to question {question.pk}" if post.question else f"New question {question.pk}"
    queue_mail(recipients, f"{subject} in {task.slug}", body, link=post.get_absolute_url())
