"""Deleting manifests from the site's own registry. Its garbage collector then deletes their layers."""

from collections.abc import Iterator
from contextlib import closing

import httpx
from django.conf import settings

from blindrun.registry.signing import sign_token
from blindrun_runners.images.references import MANIFEST_TYPES

CATALOG_ACCESS = [{"type": "registry", "name": "catalog", "actions": ["*"]}]


def delete_namespaces(namespaces: set[str]) -> None:
    """Delete the tagged images of every repository in `namespaces`. Raise httpx.HTTPError if the registry fails."""
    with closing(_create_client(sign_token("site", {}, access=CATALOG_ACCESS))) as client:
        repositories = list(_list_entries(client, "/v2/_catalog", "repositories"))
    for repository in repositories:
        if repository.partition("/")[0] in namespaces:
            delete_images(repository)


def delete_images(repository: str, *, digest: str = "") -> None:
    """Delete the manifest `digest` of `repository` and each tagged index that lists it, or by default every image."""
    with closing(_create_client(sign_token("site", {repository: ["pull", "delete"]}))) as client:
        deleted_digests, retained_digests = {digest} - {""}, set[str]()
        for tag in _list_entries(client, f"/v2/{repository}/tags/list", "tags"):
            response = client.get(f"/v2/{repository}/manifests/{tag}")
            if _check_resource_exists(response):
                children = response.json().get("manifests") or []
                digests = {response.headers["Docker-Content-Digest"], *(child["digest"] for child in children)}
                (deleted_digests if not digest or digest in digests else retained_digests).update(digests)
        for manifest_digest in deleted_digests - retained_digests:
            _check_resource_exists(client.delete(f"/v2/{repository}/manifests/{manifest_digest}"))


def _create_client(token: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {token}", "Accept": MANIFEST_TYPES}
    # A proxy from the environment would see the token.
    return httpx.Client(base_url=settings.REGISTRY_INTERNAL_URL, headers=headers, timeout=10, trust_env=False)


def _list_entries(client: httpx.Client, path: str, key: str) -> Iterator[str]:
    """Yield the elements of the list `key` from every page of `path`."""
    query = b""
    while _check_resource_exists(response := client.get(httpx.URL(path, query=query or None))):
        yield from response.json().get(key) or []
        if "next" not in response.links:
            return
        query = httpx.URL(response.links["next"]["url"]).query


def _check_resource_exists(response: httpx.Response) -> bool:
    """Return False for the status 404, and raise httpx.HTTPStatusError for any other failure."""
    return response.status_code != httpx.codes.NOT_FOUND and response.raise_for_status().is_success
