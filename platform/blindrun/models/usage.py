"""Storage accounting for teams."""

from django.db import models


class StorageCharge(models.Model):
    """Bytes that a team occupies or has reserved. `blindrun.services.usage.storage` writes these rows."""

    class Kind(models.TextChoices):
        FILE = "file", "Images, models, predictions and outputs"  # `key` is a blob's digest
        RUN = "run", "Logs and smoke scores"  # `key` is a run's id
        PENDING_IMAGE = "pending_image", "Images that await their upload"  # `key` is an image's id
        PENDING_MODEL = "pending_model", "Models that await their upload"  # `key` is a TeamModel's id
        TRANSFER = "transfer", "Transfers in progress"  # `key` is the name of a scratch directory
        DETAILS = "details", "Descriptions of submissions"  # `key` is a submission's id
        REGISTRY = "registry", "Pushes to the registry"  # `key` identifies an upload

    team = models.ForeignKey("Team", models.CASCADE, related_name="storage_charges", db_index=False)
    user = models.ForeignKey("User", models.SET_NULL, null=True, related_name="storage_charges")
    kind = models.CharField(max_length=16, choices=Kind)
    key = models.TextField()  # without a max_length, so that `get_referenced_digests` does not treat it as a reference
    size = models.BigIntegerField()
    created_at = models.DateTimeField(auto_now_add=True)
    released_at = models.DateTimeField(null=True)  # a released file counts until it has been purged

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "kind", "key"], name="one_charge_per_key")]
        indexes = [models.Index(fields=["kind", "released_at"], name="charges_by_kind")]

    def __str__(self) -> str:
        return f"{self.size:,} bytes of team {self.team_id}"
