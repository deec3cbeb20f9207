"""The permanent links of deleted results versions and published systems."""

from blindrun.core.errors import NotFoundError, WithdrawnError
from blindrun.models import Tombstone


def create_missing_link_error(key: str) -> Exception:
    """Return the error for the permanent link `key`, which no record has."""
    if tombstone := Tombstone.objects.filter(key=key).first():
        return WithdrawnError(f"The content of this permanent link was deleted on {tombstone.created_at:%Y-%m-%d}.")
    return NotFoundError()
