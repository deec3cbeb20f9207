"""What pushed bundles have written to a task."""

from django.db import models


class PushRecord(models.Model):
    """The values of a task that bundles have set. A value that differs from its record was changed on the site."""

    task = models.OneToOneField("Task", models.CASCADE, primary_key=True, related_name="+")
    revision = models.PositiveIntegerField(default=0)  # the number of pushes
    values = models.JSONField(default=dict)  # by key: the value's fingerprint, and the revision that wrote it

    def __str__(self) -> str:
        return f"Push {self.revision} of task {self.pk}"
