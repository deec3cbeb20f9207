"""Image references (HOST/REPOSITORY:TAG@DIGEST), parsed as Docker parses them."""

import re
from dataclasses import dataclass

from blindrun_runners.errors import ImageError

DOCKER_HUB = "docker.io"
DIGEST_PATTERN = "sha256:[0-9a-f]{64}"
MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)
# A client matches this text to detect a registry error, after which an archive upload can still succeed.
MAX_REFERENCE_LENGTH = 500
_COMPONENT_PATTERN = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
REPOSITORY_PATTERN = re.compile(f"{_COMPONENT_PATTERN}(?:/{_COMPONENT_PATTERN})*")
_HOST_PATTERN = re.compile(r"(?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::[0-9]{1,5})?")
_REMAINDER_PATTERN = re.compile(
    rf"({REPOSITORY_PATTERN.pattern})(?::(\w[\w.-]{{0,127}}))?(?:@({DIGEST_PATTERN}))?", re.ASCII
)


@dataclass(frozen=True)
class Reference:
    host: str
    repository: str
    tag: str = ""
    digest: str = ""

    @property
    def name(self) -> str:
        return f"{self.host}/{self.repository}"

    @property
    def version(self) -> str:
        return self.digest or self.tag

    def is_under(self, prefix: str | None) -> bool:
        return prefix is not None and f"{self.name}/".startswith(f"{prefix}/")

    def __str__(self) -> str:
        return self.name + (self.tag and f":{self.tag}") + (self.digest and f"@{self.digest}")


def normalise_host(host: str) -> str:
    host = host.lower().removesuffix(":443")
    return DOCKER_HUB if host in ("index.docker.io", "registry-1.docker.io") else host


def parse_reference(raw_reference: str) -> Reference:
    """Parse `raw_reference` with Docker's defaults for the host, namespace and tag.

    Raise ImageError if it is invalid.
    """
    text = re.sub("^(docker|https?)://", "", raw_reference.strip())
    first_component, slash, remainder = text.partition("/")
    if not (slash and (first_component.lower() == "localhost" or "." in first_component or ":" in first_component)):
        first_component, remainder = DOCKER_HUB, text
    host = normalise_host(first_component)
    match = (
        len(text) <= MAX_REFERENCE_LENGTH and _HOST_PATTERN.fullmatch(host) and _REMAINDER_PATTERN.fullmatch(remainder)
    )
    if not match:
        raise ImageError(
            f"{raw_reference[:200]!r} is not a valid image reference. Expected the form that `docker push` accepts: "
            "REGISTRY/NAME:TAG, with the name in lower case."
        )
    repository, tag, digest = match.groups("")
    if host == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    return Reference(host, repository, tag or ("" if digest else "latest"), digest)
