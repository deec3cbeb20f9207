"""Pending submissions of baselines, and their precomputed predictions."""

from django.db import models

from blindrun.models.base import create_digest_field


class BaselineRequest(models.Model):
    """A request to submit a baseline to a phase. It is deleted on success, and retained with `failure` otherwise."""

    phase = models.ForeignKey("Phase", models.CASCADE, related_name="baseline_requests")
    name = models.CharField(max_length=50)
    user = models.ForeignKey("User", models.CASCADE, related_name="+")
    step = models.TextField(default="", blank=True)
    failure = models.TextField(default="", blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["phase", "name"], name="one_request_per_baseline")]

    def __str__(self) -> str:
        return self.name


class PrecomputedResult(models.Model):
    """The predictions that a bundle carries for the baseline `name` on `split`, as a zip, with their manifest."""

    split = models.ForeignKey("Split", models.CASCADE, related_name="precomputed_results")
    name = models.CharField(max_length=50)
    predictions = create_digest_field()
    manifest = models.JSONField()
    mismatch = models.TextField(blank=True)  # why they are not scored; empty if they match the inputs and options

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["split", "name"], name="one_result_per_baseline")]

    def __str__(self) -> str:
        return self.name
