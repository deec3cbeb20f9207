"""Pushing to the team's repository in the site's registry, and resolving its tags."""

import math
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import httpx

from blindrun.client.api_client import ApiClient, retry_until_timeout
from blindrun.client.terminal import print_status, show_progress
from blindrun.core.schemas.account import AccountOut
from blindrun.core.urls import normalise_site_url
from blindrun_runners.errors import EngineError
from blindrun_runners.images.references import MANIFEST_TYPES, Reference, parse_reference
from blindrun_runners.transport.http import is_loopback

if TYPE_CHECKING:
    from blindrun_runners.images.push import DockerClient

# Time reserved before the deadline to save, hash and register an archive on a slow laptop.
ARCHIVE_RESERVE_S = 300
SAVED_BYTES_PER_S = 20e6
MIN_RATE_SAMPLE_S = 30
MAX_IDLE_S = 600
ARCHIVE_FALLBACK_NOTICE = "Submitting it as an archive instead."
DEADLINE_NOTICE = "The deadline is too near to wait for a push; an archive is registered before its upload."


@dataclass
class TeamRepository:
    """The repository `name`. `deadline` is the Unix time by which the submission must be registered."""

    api_client: ApiClient
    name: str
    deadline: float = math.inf
    allow_push: bool = True

    def push_image(self, client: DockerClient, image: dict[str, Any]) -> Reference | None:
        """Push `image`, and return its reference. Return None if the push fails or would miss the deadline."""
        from blindrun_runners.images.push import push_image

        if not self.allow_push:
            return None
        start_time, push_deadline = time.time(), self.deadline - ARCHIVE_RESERVE_S - image["Size"] / SAVED_BYTES_PER_S
        if start_time >= push_deadline:
            print_status(DEADLINE_NOTICE)
            return None
        target = parse_reference(f"{self.name}/submitted:{image['Id'].rpartition(':')[2][:12]}")
        login, idle_timeout_s = self._get_login(), min(MAX_IDLE_S, push_deadline - start_time)
        try:
            with show_progress("Pushing the image", has_size=True) as update_progress:

                def check_progress(sent_bytes: int, total_bytes: int) -> None:
                    update_progress(sent_bytes, total_bytes or None)
                    if estimate_end_time(start_time, time.time(), sent_bytes, total_bytes) > push_deadline:
                        raise EngineError(DEADLINE_NOTICE)

                digest = push_image(
                    client, image["Id"], target, login=login, on_progress=check_progress, idle_timeout_s=idle_timeout_s
                )
        except EngineError as error:
            print_status(f"{error} {ARCHIVE_FALLBACK_NOTICE}")
            return None
        return replace(target, tag="", digest=digest)

    def pin_digest(self, reference: Reference) -> Reference:
        """Return `reference` with the current digest of its tag, or unchanged if the lookup fails."""
        if reference.digest:
            return reference
        scope = {"scope": f"repository:{reference.repository}:pull"}
        url = f"{normalise_site_url(reference.host)}/v2/{reference.repository}/manifests/{reference.tag}"
        try:
            with httpx.Client(trust_env=not is_loopback(self.api_client.url)) as http:
                token_url = f"{self.api_client.url}/registry/token"
                token = http.get(token_url, params=scope, auth=self._get_login()).json()["token"]
                response = http.head(url, headers={"Authorization": f"Bearer {token}", "Accept": MANIFEST_TYPES})
            return replace(reference, digest=response.raise_for_status().headers["Docker-Content-Digest"])
        except httpx.HTTPError, ValueError, KeyError:
            return reference

    def _get_login(self) -> tuple[str, str]:
        return retry_until_timeout(lambda: self.api_client.get("me", AccountOut)).email, self.api_client.token


def estimate_end_time(start_time: float, now: float, sent_bytes: int, total_bytes: int) -> float:
    """Return when a push will end at its rate so far, or `now` while the rate is not yet reliable."""
    elapsed_s = now - start_time
    return start_time + elapsed_s * total_bytes / sent_bytes if sent_bytes and elapsed_s > MIN_RATE_SAMPLE_S else now
