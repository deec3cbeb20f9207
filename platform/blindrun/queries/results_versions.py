"""The status and the files of results versions, as a viewer may see them."""

from collections.abc import Iterable
from functools import cache

from django.conf import settings
from django.db.models import QuerySet

from blindrun.access.permissions import RequestUser, is_organiser
from blindrun.core.errors import NotFoundError, WithdrawnError
from blindrun.core.schemas.results_versions import RESULTS_JSON, ResultsDocument, ResultsVersionOut, VersionStatus
from blindrun.models import Phase, ResultsVersion, Task
from blindrun.queries.tombstones import create_missing_link_error
from blindrun.services.tasks.downloads import Download
from blindrun.services.tasks.results_versions import compute_results_fingerprint
from blindrun.storage import blobs

_COPIED_FIELDS = ("key", "number", "title", "authors", "licence", "doi", "created_at", "withdrawn_at", "failure")


def get_version(user: RequestUser, key: str) -> ResultsVersion:
    """Return the version `key`. Until its files exist, only the task's organisers can see it."""
    version = ResultsVersion.objects.select_related("phase__task", "phase__split").filter(key=key).first()
    if version is None:
        raise create_missing_link_error(key)
    if version.files is None and not is_organiser(user, version.phase.task):
        raise NotFoundError
    return version


def get_visible_versions(user: RequestUser, task: Task) -> QuerySet[ResultsVersion]:
    """Return the versions of all phases of `task` that `user` can see, newest first."""
    versions = ResultsVersion.objects.filter(phase__task=task).select_related("phase__task", "phase__split")
    return versions if is_organiser(user, task) else versions.exclude(files__isnull=True)


def find_latest_version(phase: Phase) -> ResultsVersion | None:
    """Return the newest version of `phase` whose files can be downloaded."""
    return (
        phase.results_versions.filter(withdrawn_at=None).exclude(files__isnull=True).first()
        if phase.published
        else None
    )


def is_withdrawn(version: ResultsVersion) -> bool:
    """Return whether `version` is withdrawn, or unavailable while its task is a draft again."""
    return version.withdrawn_at is not None or not (version.phase.published and version.phase.task.published)


def describe_versions(versions: Iterable[ResultsVersion]) -> list[ResultsVersionOut]:
    """Return `versions` with their status, in two queries for each phase."""
    find_latest, compute_fingerprint = cache(find_latest_version), cache(compute_results_fingerprint)
    descriptions = []
    for version in versions:
        latest = find_latest(version.phase) if version.phase.task.published else None
        successor = latest if latest and latest.number > version.number else None
        status: VersionStatus
        if is_withdrawn(version):
            status = "withdrawn"
        elif version.files is None:
            status = "failed" if version.failure else "pending"
        elif successor:
            status = "superseded"
        else:
            status = "current" if version.fingerprint == compute_fingerprint(version.phase) else "outdated"
        descriptions.append(
            ResultsVersionOut(
                **{field: getattr(version, field) for field in _COPIED_FIELDS},
                url=settings.SITE_URL + version.get_absolute_url(),
                task=version.phase.task.slug,
                phase=version.phase.name,
                status=status,
                superseded_by=settings.SITE_URL + successor.get_absolute_url() if successor else None,
                files={} if status == "withdrawn" else dict(sorted((version.files or {}).items())),
            )
        )
    return descriptions


def open_version_file(version: ResultsVersion, name: str) -> Download:
    if is_withdrawn(version):
        raise WithdrawnError(f"The organisers have withdrawn version {version.number} of these results.")
    if not version.files or name not in version.files:
        raise NotFoundError
    return Download(blobs.open_blob(version.files[name]), f"{version.phase.task.slug}-v{version.number}-{name}")


def read_version_file(version: ResultsVersion, name: str) -> bytes:
    with open_version_file(version, name).file as file:
        return file.read()


def load_document(version: ResultsVersion) -> ResultsDocument:
    return ResultsDocument.model_validate_json(read_version_file(version, RESULTS_JSON))
