"""An organiser's decisions about posts and their authors."""

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import Post, Task, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.questions.notifications import notify_published_post
from blindrun.services.questions.posting import clean_body, clean_title, lock_post
from blindrun.services.tasks.leak_checks import check_new_text, precheck_leaks


def moderate_post(
    user: User,
    post: Post,
    *,
    title: str | None = None,
    body: str | None = None,
    published: bool | None = None,
    closed: bool | None = None,
) -> None:
    """Edit, publish, unpublish, close or reopen `post`. A parameter that is None keeps its value."""
    require_permission(user, is_organiser, post.task)
    title, body = title if title is None else clean_title(title), body if body is None else clean_body(body)
    if published or title or body:
        precheck_leaks(post.task, texts=[f"{title or post.title}\n{body or post.body}"])
    _apply_changes(user, post, title=title, body=body, published=published, closed=closed)


@transaction.atomic
def _apply_changes(
    user: User, post: Post, *, title: str | None, body: str | None, published: bool | None, closed: bool | None
) -> None:
    lock_post(post)
    if post.question_id and (title is not None or closed is not None):
        raise RuleViolationError(f"`title` and `closed` apply only to a question, and post {post.pk} is a reply.")
    if published and post.is_private:
        raise RuleViolationError("This question is private, so it cannot be published. Post one in your own words.")
    text = title or post.title, body or post.body
    was_published = post.status == Post.Status.PUBLISHED
    is_published = was_published if published is None else published
    is_edited, is_newly_published = text != (post.title, post.body), is_published and not was_published
    actions = {
        "Edited": is_edited,
        "Published" if is_published else "Unpublished": is_published != was_published,
        "Closed" if closed else "Reopened": closed not in (None, post.is_closed),
    }
    if is_edited or is_newly_published:
        check_new_text(post.task, str(post), "\n".join(text))
    post.title, post.body = text
    post.status = Post.Status.PUBLISHED if is_published else Post.Status.UNPUBLISHED
    post.is_closed = post.is_closed if closed is None else closed
    post.edited_at = timezone.now() if is_edited else post.edited_at
    post.save()
    for action in filter(actions.get, actions):
        write_audit_entry(user, post.task, f"{action} {post}.")
    if is_newly_published:
        notify_published_post(post)


@transaction.atomic
def block_author(user: User, task: Task, *, email: str, blocked: bool = True) -> None:
    """Stop the account `email` from posting in `task`, or allow it again. Its posts stay."""
    require_permission(user, is_organiser, task)
    author_ids = task.posts.filter(by_organiser=False).values("author")
    authors = User.objects.filter(Q(pk__in=author_ids) | Q(pk__in=task.blocked_authors.values("pk")))
    if (author := authors.filter(email__iexact=email.strip()).first()) is None:
        raise RuleViolationError(f"No participant with the address “{email[:60]}” has posted in this task.")
    if blocked != task.blocked_authors.contains(author):
        (task.blocked_authors.add if blocked else task.blocked_authors.remove)(author)
        write_audit_entry(user, task, f"{'Blocked' if blocked else 'Unblocked'} the posts of {author.email}.")
