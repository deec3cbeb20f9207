"""The keys of permanent URLs. Migrations refer to this module."""

import secrets


def generate_key() -> str:
    """Return a key for a permanent URL. A primary key would be issued again after an older backup is restored."""
    return secrets.token_hex(8)
