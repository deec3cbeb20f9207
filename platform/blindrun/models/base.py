"""Base class and field helpers for the models."""

import hashlib
from typing import Any

from django.db import models


def create_digest_field(*, blank: bool = False) -> models.CharField[str, str]:
    """Return a field for a SHA-256 digest, such as the key of a blob in `blindrun.storage.blobs`."""
    return models.CharField(max_length=64, blank=blank)


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class ImmutableModel(models.Model):
    """A record that cannot be updated with `save`, because results refer to it."""

    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    def save(self, **options: Any) -> None:
        if not self._state.adding:
            raise TypeError(f"A {self._meta.verbose_name} cannot be changed.")
        super().save(**options)
