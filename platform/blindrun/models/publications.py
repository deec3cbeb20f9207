"""What has a permanent public URL: versions of a phase's results, and teams' published systems."""

from django.db import models
from django.urls import reverse

from blindrun.core.keys import generate_key
from blindrun.models.base import create_digest_field


class ResultsVersion(models.Model):
    """The public results of a phase at one time. A background job sets `files` once. Only a redaction changes them."""

    class Licence(models.TextChoices):
        CC_BY = "CC-BY-4.0", "CC BY 4.0"
        CC_BY_SA = "CC-BY-SA-4.0", "CC BY-SA 4.0"
        CC_BY_NC = "CC-BY-NC-4.0", "CC BY-NC 4.0"
        CC0 = "CC0-1.0", "CC0 1.0"

    key = models.CharField(max_length=16, unique=True, default=generate_key)
    phase = models.ForeignKey("Phase", models.PROTECT, related_name="results_versions")
    number = models.PositiveIntegerField()
    title = models.TextField()
    authors = models.JSONField()
    licence = models.CharField(max_length=20, choices=Licence)
    doi = models.CharField(max_length=200, blank=True)
    files = models.JSONField(null=True, blank=True)  # the digest of each file, by name
    fingerprint = create_digest_field(blank=True)  # of the final scores that the files contain
    failure = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    withdrawn_at = models.DateTimeField(null=True, blank=True)
    redacted_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["phase", "number"], name="one_version_per_number")]

    def __str__(self) -> str:
        return f"{self.title}, version {self.number}"

    def get_absolute_url(self) -> str:
        return reverse("results_version", args=[self.key])


class PublishedSystem(models.Model):
    """A submission and its earlier stages, which its team lets anyone download under `licence`."""

    key = models.CharField(max_length=16, unique=True, default=generate_key)
    submission = models.ForeignKey("Submission", models.PROTECT, related_name="published_systems")
    licence = models.CharField(max_length=200)
    created_at = models.DateTimeField(auto_now_add=True)
    withdrawn_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["submission"], condition=models.Q(withdrawn_at=None), name="published_once")
        ]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("system", args=[self.key])
