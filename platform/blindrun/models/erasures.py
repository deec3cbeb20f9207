"""What remains of deleted data: the erasure of its files, and the tombstones of its permanent links."""

from django.db import models


class Erasure(models.Model):
    """Work outside the database that a deletion requires. It is created in that deletion's transaction.

    A completed erasure of a blob is retained, so that a worker that was offline learns of it. The others are deleted.
    """

    class Kind(models.TextChoices):
        BLOB = "blob"  # `key` is a digest
        REGISTRY = "registry"  # `key` is a team's namespace, or `repository@sha256:digest`
        TEAM_NAME = "team_name"  # `key` is the ID of an anonymised team, whose frozen results need redaction

    kind = models.CharField(max_length=12, choices=Kind)
    key = models.TextField()  # without a max_length, so that `get_referenced_digests` does not treat it as a reference
    is_pending = models.BooleanField(default=True)

    class Meta:
        indexes = [
            models.Index(fields=["key"], name="erasures_by_key"),
            models.Index(fields=["kind"], condition=models.Q(is_pending=True), name="pending_erasures"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Tombstone(models.Model):
    """The key of a deleted results version or published system. Its URL has the status 410."""

    key = models.CharField(max_length=16, primary_key=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.key
