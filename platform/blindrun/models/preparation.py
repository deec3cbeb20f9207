"""Data uploads that are being prepared in the browser."""

from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse


class Preparation(models.Model):
    """Uploaded files and the options for preparing them as a new task, or as an additional test set of `task`."""

    user = models.ForeignKey("User", models.CASCADE, related_name="preparations")
    task = models.ForeignKey("Task", models.CASCADE, null=True, related_name="+")
    previous_edition = models.ForeignKey("Task", models.CASCADE, null=True, related_name="+")  # of the new task
    source = models.CharField(max_length=40)
    name = models.TextField()
    options = models.JSONField(default=dict)
    report = models.JSONField(null=True)  # the report on the bundle that `options` produced
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("preparation", args=[self.pk])

    @property
    def directory(self) -> Path:
        return Path(settings.FILE_UPLOAD_TEMP_DIR, "preparations", str(self.pk))
