"""Requests for the archives that the background job process builds."""

from django.db import models

from blindrun.models.base import create_digest_field


class ExportJob(models.Model):
    """A request to build an archive of a phase. It is pending until `ended_at` is set, also across a restart."""

    class Kind(models.TextChoices):
        PREDICTIONS = "predictions", "predictions.zip"
        SNAPSHOT = "snapshot", "results snapshot"
        VERSION = "version", "results version"

    phase = models.ForeignKey("Phase", models.CASCADE, related_name="export_jobs")
    user = models.ForeignKey("User", models.SET_NULL, null=True, related_name="+")
    kind = models.CharField(max_length=12, choices=Kind)
    version = models.OneToOneField("ResultsVersion", models.CASCADE, null=True, blank=True, related_name="job")
    # The archive's files. Both are 0 until compression starts.
    done_count = models.PositiveIntegerField(default=0)
    total_count = models.PositiveIntegerField(default=0)
    archive = create_digest_field(blank=True)
    fingerprint = models.CharField(max_length=32, blank=True)  # of the runs that predictions.zip has
    failure = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Export job {self.pk}"

    @property
    def status(self) -> str:
        return "pending" if self.ended_at is None else "failed" if self.failure else "finished"
