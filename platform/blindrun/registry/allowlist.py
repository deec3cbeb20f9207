"""The allowlist of registries from which an image may be imported, and of the origins that they may redirect to."""

from dataclasses import dataclass

import httpx
from django.conf import settings

from blindrun.core.errors import RuleViolationError
from blindrun.core.urls import normalise_site_url
from blindrun.models import Team
from blindrun.registry.names import get_registry_host, get_team_repository
from blindrun_runners.images.references import DOCKER_HUB, Reference, normalise_host

DOCKER_HUB_API = "https://registry-1.docker.io"
# The hosts on which the well-known registries issue tokens and store layers.
AUXILIARY_HOSTS = {
    DOCKER_HUB: [
        "auth.docker.io",
        "production.cloudflare.docker.com",
        "production.cloudfront.docker.com",
        "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com",
        "docker-images-prod.s3.dualstack.us-east-1.amazonaws.com",
    ],
    "ghcr.io": ["pkg-containers.githubusercontent.com"],
}


@dataclass(frozen=True)
class ImageSource:
    """An image reference with the origins that may be contacted for it. `is_internal` means the site's own registry."""

    reference: Reference
    origin: str
    is_internal: bool
    extra_origins: tuple[str, ...] = ()


def get_origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def get_image_source(team: Team, reference: Reference) -> ImageSource:
    """Return the source of `reference`. Raise RuleViolationError if `team` may not import from it."""
    team_repository = get_team_repository(team)
    if reference.is_under(team_repository):
        return ImageSource(reference, get_origin(httpx.URL(settings.REGISTRY_INTERNAL_URL)), is_internal=True)
    if reference.host == get_registry_host():
        raise RuleViolationError(f"That image is not your team's. Yours are under {team_repository}/.")
    origins = [normalise_site_url(url) for url in settings.OTHER_REGISTRIES if url.strip()]
    origins_by_host = {normalise_host(origin.partition("://")[2]): origin for origin in origins}
    if reference.host not in origins_by_host:
        hint = f"Push the image to {team_repository}/NAME:TAG" if team_repository else "Submit the image as an archive"
        alternatives = f", or name one on {', '.join(origins_by_host)}" if origins_by_host else ""
        raise RuleViolationError(f"This site accepts no images from {reference.host}. {hint}{alternatives}.")
    origin = DOCKER_HUB_API if reference.host == DOCKER_HUB else origins_by_host[reference.host]
    auxiliary_origins = [f"https://{host}" for host in AUXILIARY_HOSTS.get(reference.host, [])]
    return ImageSource(reference, origin, is_internal=False, extra_origins=(*origins, *auxiliary_origins))
