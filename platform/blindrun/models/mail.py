"""The e-mail outbox."""

from django.db import models
from django.utils import timezone


class Mail(models.Model):
    """A queued e-mail. It is created in the same transaction as the event that it reports, and deleted once sent."""

    recipient = models.EmailField()
    subject = models.TextField()
    body = models.TextField()
    attempt_count = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.subject
