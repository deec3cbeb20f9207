"""The editions of a task that a viewer can see."""

from django.db.models import Q, QuerySet

from blindrun.access.permissions import RequestUser, get_visible_tasks
from blindrun.models import Task


def list_other_editions(user: RequestUser, task: Task) -> QuerySet[Task]:
    """Return the edition that `task` was started from, and those that were started from it, oldest first."""
    is_adjacent = Q(pk=task.previous_edition_id) | Q(previous_edition=task)
    return get_visible_tasks(user).filter(is_adjacent).only("slug", "title", "published").order_by("id")
