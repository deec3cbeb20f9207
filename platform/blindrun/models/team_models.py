"""The model weights that teams upload."""

from django.db import models

from blindrun.models.base import create_digest_field
from blindrun_runners.cache.team_models import TEAM_MODEL_PREFIX


class TeamModel(models.Model):
    """A named directory of model files. A submission mounts it by its `revision`, which never changes."""

    class Status(models.TextChoices):
        UPLOADING = "uploading"
        READY = "ready"
        REJECTED = "rejected"

    team = models.ForeignKey("Team", models.CASCADE, related_name="uploaded_models", db_index=False)
    short_name = models.TextField()  # without TEAM_MODEL_PREFIX
    status = models.CharField(max_length=12, choices=Status, default=Status.UPLOADING)
    rejection = models.TextField(blank=True)
    # What the team declared. Without a max_length, so that `get_referenced_digests` does not treat it as a reference.
    upload_digest = models.TextField()
    revision = create_digest_field(blank=True)  # the blob in canonical form, once the model is ready
    size = models.BigIntegerField()  # of that blob, or until then of the upload
    file_count = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "short_name"], name="one_model_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return TEAM_MODEL_PREFIX + self.short_name
