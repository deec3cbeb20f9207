"""The names of teams' repositories in the site's registry."""

import hashlib
from urllib.parse import urlsplit

from django.conf import settings

from blindrun.models import Team
from blindrun_runners.images.references import normalise_host


def get_team_namespace(team: Team) -> str:
    """Return the registry namespace of `team`.

    It includes a hash of the creation time: after an older backup is restored, new teams reuse ids whose images the
    registry may still hold.
    """
    creation_hash = hashlib.sha256(str(int(team.created_at.timestamp())).encode()).hexdigest()
    return f"team-{team.pk}-{creation_hash[:6]}"


def parse_team_id(repository: str) -> int:
    """Return the id of the team in whose namespace `repository` is."""
    return int(repository.split("-")[1])


def get_registry_host() -> str:
    return normalise_host(urlsplit(settings.REGISTRY_URL).netloc)


def get_team_repository(team: Team) -> str | None:
    """Return the name to which, and below which, `team` may push, or None if the site has no registry."""
    return f"{get_registry_host()}/{get_team_namespace(team)}" if settings.REGISTRY_URL else None
