"""The versions of a task's training data."""

from django.db import models

from blindrun.models.base import create_digest_field

MAX_NOTE_CHARACTERS = 5000


class TrainingDataVersion(models.Model):
    """One release of a task's training data. `Task.data_version` is the `number` of the current one."""

    task = models.ForeignKey("Task", models.CASCADE, related_name="data_versions")
    number = models.PositiveIntegerField()
    archive = create_digest_field()
    # The smoke split at the time that the next version was released. Empty for the current version.
    smoke_inputs = create_digest_field(blank=True)
    smoke_truth = create_digest_field(blank=True)
    from_bundle = models.BooleanField(default=True)  # false if it was uploaded alone, so that no bundle has it yet
    note = models.TextField(blank=True, max_length=MAX_NOTE_CHARACTERS)
    changes = models.JSONField(default=list, blank=True)  # sentences that compare it with the previous version
    created_at = models.DateTimeField(auto_now_add=True)
    withdrawn_at = models.DateTimeField(null=True, blank=True)
    withdrawal_reason = models.TextField(blank=True, max_length=MAX_NOTE_CHARACTERS)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["task", "number"], name="one_data_version_per_number")]

    def __str__(self) -> str:
        return f"Version {self.number}"
