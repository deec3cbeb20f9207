"""The audit log of a task."""

from blindrun.core.formatting import sanitise_for_database
from blindrun.models import AuditEntry, Task, User


def write_audit_entry(user: User, task: Task, action: str) -> None:
    """Record `action` by `user`. Call it in the transaction of the action. It checks no permission."""
    AuditEntry.objects.create(task=task, actor=user, action=sanitise_for_database(action))
