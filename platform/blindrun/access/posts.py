"""Who sees which questions and replies. A participant's post is public only once an organiser publishes it."""

from django.db.models import Q, QuerySet

from blindrun.access.permissions import RequestUser, can_view_task, is_organiser
from blindrun.models import Post, Task


def get_visible_posts(user: RequestUser, task: Task, *, as_organiser: bool) -> QuerySet[Post]:
    """Return the posts of `task` that `user` sees: all `as_organiser`, or else their own and the published ones.

    A reply is visible only with its question.
    """
    posts = task.posts.exclude(status=Post.Status.DELETED)
    if as_organiser:
        return posts
    is_visible, is_question_visible = Q(status=Post.Status.PUBLISHED), Q(question__status=Post.Status.PUBLISHED)
    if user.is_authenticated:
        is_visible |= Q(author=user.pk)
        is_question_visible |= Q(question__author=user.pk)
    return posts.filter(is_visible, Q(question=None) | is_question_visible)


def can_view_post(user: RequestUser, post: Post) -> bool:
    posts = get_visible_posts(user, post.task, as_organiser=is_organiser(user, post.task))
    return can_view_task(user, post.task) and posts.filter(pk=post.pk).exists()


def is_deletable_by_author(user: RequestUser, post: Post) -> bool:
    """Return whether `user` wrote `post` and may delete it. A published question has other users' replies."""
    is_published_question = post.question_id is None and post.status == Post.Status.PUBLISHED
    return user.is_authenticated and post.author_id == user.pk and not is_published_question


def can_delete_post(user: RequestUser, post: Post) -> bool:
    return is_deletable_by_author(user, post) or is_organiser(user, post.task)
