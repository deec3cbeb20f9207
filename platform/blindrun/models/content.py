"""Task pages, announcements, the audit log and results snapshots."""

from django.db import models

from blindrun.models.base import ImmutableModel, create_digest_field


class Page(models.Model):
    """An additional page of a task, besides its overview."""

    task = models.ForeignKey("Task", models.CASCADE, related_name="pages")
    title = models.CharField(max_length=40)
    body = models.TextField(max_length=200_000)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.title


class Announcement(ImmutableModel):
    task = models.ForeignKey("Task", models.CASCADE, related_name="announcements")
    title = models.CharField(max_length=120)
    body = models.TextField(max_length=20_000)

    class Meta:
        ordering = ["-id"]


class AuditEntry(ImmutableModel):
    task = models.ForeignKey("Task", models.CASCADE, related_name="audit_entries")
    actor = models.ForeignKey("User", models.SET_NULL, null=True, related_name="+")
    action = models.TextField()

    class Meta:
        ordering = ["-id"]


class ResultsSnapshot(ImmutableModel):
    """A zip archive of a phase's final results, with everything needed to reproduce them."""

    phase = models.ForeignKey("Phase", models.CASCADE, related_name="results_snapshots")
    archive = create_digest_field()
    fingerprint = create_digest_field(blank=True)  # of its scores' IDs; empty in a snapshot of release 0.1.0

    class Meta:
        ordering = ["-id"]
