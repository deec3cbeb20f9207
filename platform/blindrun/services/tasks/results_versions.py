"""Requesting and withdrawing results versions. `blindrun.export.results_version` builds their files."""

import re

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import ExportJob, Phase, ResultsVersion, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.ties import compute_fingerprint
from blindrun.services.tasks.creation import lock_task
from blindrun.services.tasks.disclosure import publish_results

MAX_AUTHORS = 100
MAX_AUTHOR_CHARACTERS = 200
MAX_VERSIONS = 100
_DOI_PATTERN = re.compile(r"(?:https?://(?:dx\.)?doi\.org/|doi:)?(10\.\d{4,9}/[-._;()/:a-z0-9]{1,180})", re.I | re.A)


@transaction.atomic
def request_results_version(
    user: User, phase: Phase, *, authors: list[str], licence: str = ResultsVersion.Licence.CC_BY, doi: str = ""
) -> ResultsVersion:
    """Publish the results of `phase` unless they are, and request a version of them with a permanent URL.

    Return the latest version instead if it has the same results and metadata, so that a repeated request is harmless.
    """
    task = phase.task
    require_permission(user, is_organiser, task)
    metadata = {"authors": _clean_authors(authors), "licence": _clean_licence(licence), "doi": _clean_doi(doi)}
    lock_task(task)
    if not task.published:
        raise RuleViolationError("This task is a draft, and a permanent link is public. Publish the task first.")
    if not Phase.objects.filter(pk=phase.pk, published=True).exists():
        publish_results(user, phase)
    phase.refresh_from_db()
    if not phase.leaderboard_entries.filter(late=False).exists():
        raise RuleViolationError(f"The phase “{phase}” has no final runs, so there is nothing to cite.")
    metadata["title"] = f"{task.title}: results of the {phase.name} phase"
    versions = phase.results_versions
    versions.filter(files__isnull=True).exclude(failure="", withdrawn_at=None).delete()  # their URLs were never public
    latest = versions.filter(withdrawn_at=None).first()
    has_same_metadata = latest and all(getattr(latest, name) == value for name, value in metadata.items())
    if latest and has_same_metadata and latest.fingerprint in ("", compute_results_fingerprint(phase)):
        return latest
    if versions.count() >= MAX_VERSIONS:
        raise RuleViolationError(f"A phase can have at most {MAX_VERSIONS} versions of its results.")
    number = versions.aggregate(last=Max("number", default=0))["last"] + 1
    write_audit_entry(user, task, f"Created version {number} of the results of the phase “{phase}”.")
    version = versions.create(number=number, **metadata)
    phase.export_jobs.create(kind=ExportJob.Kind.VERSION, user=user, version=version)
    return version


@transaction.atomic
def withdraw_results_version(user: User, version: ResultsVersion) -> None:
    """Stop serving the files of `version`, permanently. Its URL then says that it is withdrawn."""
    require_permission(user, is_organiser, version.phase.task)
    if ResultsVersion.objects.filter(pk=version.pk, withdrawn_at=None).update(withdrawn_at=timezone.now()):
        action = f"Withdrew version {version.number} of the results of the phase “{version.phase}”."
        write_audit_entry(user, version.phase.task, action)


def compute_results_fingerprint(phase: Phase) -> str:
    """Return a hash that changes with the final scores of `phase`, and when more of them is disclosed."""
    score_ids = phase.leaderboard_entries.filter(late=False).values_list("score", flat=True)
    # A negative number is no score's ID.
    disclosure_code = -1 - (phase.publication.get("slice_count", 0) if phase.split.has_hidden_labels else 2**40)
    return compute_fingerprint([*score_ids, disclosure_code])


def _clean_authors(authors: list[str]) -> list[str]:
    names = [name for author in authors if (name := sanitise_for_database(" ".join(author.split())))]
    if not 0 < len(names) <= MAX_AUTHORS:
        raise RuleViolationError(f"Invalid value for `authors`: expected 1 to {MAX_AUTHORS} names; got {len(names)}.")
    if (length := max(map(len, names))) > MAX_AUTHOR_CHARACTERS:
        raise RuleViolationError(
            f"Invalid value for `authors`: a name can have at most {MAX_AUTHOR_CHARACTERS} characters; got {length:,}."
        )
    return names


def _clean_licence(licence: str) -> str:
    for identifier in ResultsVersion.Licence.values:
        if identifier.casefold() == licence.strip().casefold():
            return identifier
    expected = ", ".join(ResultsVersion.Licence.values)
    raise RuleViolationError(f"Invalid value for `licence`: expected one of {expected}; got “{licence[:60]}”.")


def _clean_doi(doi: str) -> str:
    if match := _DOI_PATTERN.fullmatch(doi.strip()):
        return match[1]
    if doi.strip():
        raise RuleViolationError(f"Invalid value for `doi`: expected a DOI such as 10.5281/zenodo.1; got “{doi[:60]}”.")
    return ""
