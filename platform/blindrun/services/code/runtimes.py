"""The runtimes that a task offers: the site's two, which are the baseline images, and its organisers' own."""

import hashlib
import logging
import re
from collections.abc import Collection
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.code.runtimes import unpack_runtime
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.core.schemas.code import DEFAULT_RUNTIME
from blindrun.isolation.calls import UnreadableFileError, get_dataset_limits, run_isolated
from blindrun.models import Runtime, Task, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.images.baseline_images import ImageSize
from blindrun.services.images.registration import check_image_size
from blindrun.services.images.site_images import describe_source, get_site_archive
from blindrun.storage import blobs
from blindrun_runners.errors import ImageError, RunnerError
from blindrun_tasks.core.formatting import quote_value

logger = logging.getLogger(__name__)

MAX_TASK_RUNTIMES = 10
RETRY_DELAY_MINUTES = 15
NAME_PATTERN = r"[a-z0-9][a-z0-9_-]{0,39}"


class SiteRuntime(NamedTuple):
    image_size: ImageSize
    description: str


SITE_RUNTIMES = {
    DEFAULT_RUNTIME: SiteRuntime(ImageSize.SMALL, "Python with NumPy, SciPy and scikit-learn"),
    "torch": SiteRuntime(ImageSize.FULL, "Python with torch, transformers, sentence-transformers and scikit-learn"),
}


def list_runtimes(task: Task | None) -> dict[str, Runtime]:
    """Return the runtimes that `task` offers by name. Its own replace the site's of the same name.

    A runtime of the site that nobody has requested yet is an unsaved record.
    """
    runtimes = {name: Runtime(name=name, description=runtime.description) for name, runtime in SITE_RUNTIMES.items()}
    stored = Runtime.objects.filter(Q(task=None) | Q(task=task))
    return runtimes | {runtime.name: runtime for runtime in sorted(stored, key=lambda runtime: bool(runtime.task_id))}


def get_runtime(task: Task | None, name: str) -> Runtime:
    """Return the runtime `name` of `task`, or the default one if `name` is blank."""
    runtimes = list_runtimes(task)
    if runtime := runtimes.get(name.strip() or DEFAULT_RUNTIME):
        return runtime
    raise RuleViolationError(f"There is no runtime {quote_value(name)}. Choose one of: {', '.join(runtimes)}.")


def request_runtime(task: Task | None, name: str) -> Runtime:
    """Return `get_runtime(task, name)`, and ask the background job to prepare it if necessary.

    For RETRY_DELAY_MINUTES after a failed preparation, the runtime keeps its `failure` and no other one starts.
    """
    runtime = get_runtime(task, name)
    if runtime.parts:
        return runtime
    cutoff = timezone.now() - timedelta(minutes=RETRY_DELAY_MINUTES)
    Runtime.objects.filter(task=None, name=runtime.name).exclude(failed_at__gt=cutoff).update(failure="")
    return Runtime.objects.get_or_create(task=None, name=runtime.name, defaults={"description": runtime.description})[0]


def prepare_requested_runtimes() -> None:
    """Prepare the site's runtimes that are requested, or whose source has changed. The background job calls this."""
    for runtime in Runtime.objects.filter(task=None, name__in=SITE_RUNTIMES).defer("environment"):
        if runtime.version != _get_source_version(runtime.name) or not (runtime.parts or runtime.failure):
            prepare_site_runtime(runtime)


def prepare_site_runtime(runtime: Runtime) -> None:
    """Store the current baseline image as `runtime`, or else record the failure. An earlier image stays usable."""
    version = _get_source_version(runtime.name)
    try:
        archive = get_site_archive(SITE_RUNTIMES[runtime.name].image_size, on_status=logger.info)
        # The small image limits its own systems to one thread. A run gets one for each of its CPUs.
        fields = _store_runtime(archive, unset_variables=["OMP_NUM_THREADS"]) | {"failure": ""}
    except (RunnerError, RuleViolationError) as error:
        retry_hint = f"The site makes at most one attempt in {RETRY_DELAY_MINUTES} minutes to prepare it."
        failure = f"The runtime {runtime.name} is not available. {retry_hint} {error}"
        fields = {"failure": sanitise_for_database(failure), "failed_at": timezone.now()}
        logger.warning("%s", fields["failure"])
    Runtime.objects.filter(pk=runtime.pk).update(version=version, **fields)
    runtime.refresh_from_db()


def add_runtime(user: User, task: Task, name: str, archive: Path, *, description: str = "") -> Runtime:
    """Offer the image `archive` as the runtime `name` of `task`. It replaces a runtime of that name."""
    require_permission(user, is_organiser, task)
    if not re.fullmatch(NAME_PATTERN, name):
        raise RuleViolationError(
            f"A runtime's name must be 1 to 40 lower-case letters, digits, - and _; got {quote_value(name)}."
        )
    if task.runtimes.exclude(name=name).count() >= MAX_TASK_RUNTIMES:
        raise RuleViolationError(f"A task can have {MAX_TASK_RUNTIMES} runtimes of its own. Remove one first.")
    check_image_size(archive.stat().st_size)
    fields = _store_runtime(archive)
    fields |= {
        "version": fields["parts"][0][:16],
        "description": sanitise_for_database(" ".join(description.split()))[:200],
    }
    with transaction.atomic():
        write_audit_entry(user, task, f"Added the runtime “{name}”.")
        return Runtime.objects.update_or_create(task=task, name=name, defaults=fields)[0]


@transaction.atomic
def remove_runtime(user: User, task: Task, name: str) -> None:
    """Stop offering the runtime `name`. The images that were built on it keep its layers."""
    require_permission(user, is_organiser, task)
    if not task.runtimes.filter(name=name).delete()[0]:
        raise NotFoundError
    write_audit_entry(user, task, f"Removed the runtime “{name}”.")


def _get_source_version(name: str) -> str:
    return hashlib.sha256(describe_source(SITE_RUNTIMES[name].image_size).encode()).hexdigest()[:16]


def _store_runtime(archive: Path, *, unset_variables: Collection[str] = ()) -> dict[str, Any]:
    """Validate the image `archive`, store its parts, and return the fields of its `Runtime`."""
    with blobs.create_scratch_directory() as directory:
        unpack = partial(
            unpack_runtime,
            archive,
            directory,
            architecture=settings.WORKER_ARCHITECTURE,
            max_unpacked_bytes=settings.MAX_UNPACKED_IMAGE_BYTES,
            unset_variables=unset_variables,
        )
        try:
            runtime = run_isolated(unpack, file_name="image", limits=get_dataset_limits())
        except (ImageError, UnreadableFileError) as error:
            raise RuleViolationError(str(error)) from error
        for digest in runtime.parts:
            blobs.store_blob(directory / digest, digest=digest)
        size = sum((directory / digest).stat().st_size for digest in runtime.parts)
    return {"parts": runtime.parts, "size": size, "environment": runtime.environment.model_dump()}
