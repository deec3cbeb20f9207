"""Building the images of code submissions, in the background job process.

The database is the queue: a build is due while a queued run awaits its image, so a restart only repeats it.
"""

import logging
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from blindrun import messaging
from blindrun.code.images import add_code_to_config, write_code_layer
from blindrun.core.digests import compute_sha256
from blindrun.core.errors import RuleViolationError, is_storage_outage
from blindrun.isolation.pool import IsolationError
from blindrun.models import CodeBuild, FailureCause, Image, Run, RunState, Runtime
from blindrun.services.code.assembly import AssembledImage, assemble_image
from blindrun.services.code.dependencies import Dependencies, build_dependencies
from blindrun.services.code.runtimes import get_runtime, request_runtime
from blindrun.services.runs import lifecycle
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.storage import Kind, charge_storage, get_storage_limit
from blindrun.storage import blobs
from blindrun_tasks.errors import InputError

logger = logging.getLogger(__name__)

MAX_ATTEMPT_COUNT = 5
MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 1, 600


class _Backoff(NamedTuple):
    delay_s: float
    retry_at: float  # on the monotonic clock


_claim_lock = threading.Lock()
# The builds in progress in this process: the team of each, and whether it resolves requirements.
_claims: dict[int, tuple[int, bool]] = {}
# The builds whose last attempt met a storage outage, by their image's placeholder digest.
_backoffs: dict[str, _Backoff] = {}


def build_next_image(*, needs_resolution: bool) -> bool:
    """Process the oldest due build that does or does not need the package index. Return whether there was one.

    Each kind has its own threads, so a slow download delays no build that needs none. A team gets one thread of each.
    """
    with _claim_lock:
        if (claimed := _find_due_build(needs_resolution)) is None:
            return False
        _claims[claimed.pk] = claimed.image.team_id, needs_resolution
    try:
        _attempt_build(claimed)
    finally:
        with _claim_lock:
            del _claims[claimed.pk]
    return True


def _find_due_build(needs_resolution: bool) -> CodeBuild | None:
    waiting_runs = Run.objects.filter(state=RunState.QUEUED, awaits_image=True)
    earlier_builds = _get_resolved_builds(
        OuterRef("archive__team"), OuterRef("archive__requirements"), OuterRef("runtime"), OuterRef("runtime_version")
    )
    is_resolved = Q(archive__requirements="") | Exists(earlier_builds)
    busy_teams = [team_id for team_id, resolves in _claims.values() if resolves == needs_resolution]
    due_builds = CodeBuild.objects.filter(image__in=waiting_runs.values("submission__image"))
    due_builds = due_builds.filter(~is_resolved if needs_resolution else is_resolved)
    due_builds = due_builds.exclude(pk__in=list(_claims)).exclude(archive__team__in=busy_teams)
    for build in due_builds.select_related("archive", "image__team__task").order_by("pk"):
        backoff = _backoffs.get(build.image.archive)
        if not (backoff and time.monotonic() < backoff.retry_at) and not _awaits_runtime(build):
            return build
    return None


def _awaits_runtime(build: CodeBuild) -> bool:
    try:
        runtime = get_runtime(build.image.team.task, build.runtime)
    except RuleViolationError:
        return False  # the build reports it
    if runtime.pk is None:  # an organiser removed the runtime that replaced the site's
        request_runtime(None, runtime.name)
    return not (runtime.parts or runtime.failure)


def _get_resolved_builds(team: Any, requirements: object, runtime: object, version: object) -> QuerySet[CodeBuild]:
    builds = CodeBuild.objects.filter(archive__team=team, archive__requirements=requirements)
    return builds.filter(runtime=runtime, runtime_version=version).exclude(lock_digest="")


def _attempt_build(build: CodeBuild) -> None:
    backoff = _backoffs.pop(build.image.archive, None)
    if build.attempt_count >= MAX_ATTEMPT_COUNT:
        _fail_build(build, FailureCause.PLATFORM_FAULT, f"The build was interrupted {MAX_ATTEMPT_COUNT} times.")
        return
    CodeBuild.objects.filter(pk=build.pk).update(attempt_count=F("attempt_count") + 1)
    try:
        with blobs.create_scratch_directory() as directory:
            _build_image(build, directory)
    except InputError as error:
        _fail_build(build, FailureCause.BUILD_FAILED, str(error))
    except OperationalError, InterfaceError, IsolationError:
        raise  # an interruption, which counts toward MAX_ATTEMPT_COUNT
    except Exception as error:
        logger.exception("Building the image %s failed.", build.pk)
        if is_storage_outage(error):
            _postpone_build(build, backoff)
        else:
            _fail_build(build, FailureCause.PLATFORM_FAULT, "Building the image failed; see the site's log.")


def _postpone_build(build: CodeBuild, previous: _Backoff | None) -> None:
    """Repeat `build` after twice the `previous` delay, and do not count its attempt.

    An outage can outlast any number of attempts. The delay grows because each attempt may download every wheel again.
    """
    delay_s = min(2 * previous.delay_s, MAX_RETRY_DELAY_S) if previous else MIN_RETRY_DELAY_S
    _backoffs[build.image.archive] = _Backoff(delay_s, time.monotonic() + delay_s)
    CodeBuild.objects.filter(pk=build.pk).update(attempt_count=build.attempt_count)


def _build_image(build: CodeBuild, directory: Path) -> None:
    archive, team = build.archive, build.image.team
    runtime = get_runtime(team.task, build.runtime)
    if not runtime.parts:
        raise RuleViolationError(runtime.failure)
    # Unchanged requirements keep their versions, and need no request to the index.
    earlier = _get_resolved_builds(team, archive.requirements, runtime.name, runtime.version).first()
    if earlier and (not earlier.dependency_layer or blobs.retain_blob(earlier.dependency_layer)):
        dependencies = Dependencies(earlier.lock, earlier.lock_digest, earlier.dependency_layer)
    else:
        max_bytes = min(settings.MAX_DEPENDENCY_BYTES, get_storage_limit(team))
        dependencies = build_dependencies(archive.requirements, runtime, directory, max_bytes=max_bytes)
    with blobs.open_unzipped(archive.digest) as root:
        files = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
        write_code_layer(files, layer_path := directory / "code.tar")
    code_layer = layer_path.rename(directory / compute_sha256(layer_path)).name
    image = assemble_image(
        runtime,
        list(filter(None, [dependencies.dependency_layer, code_layer])),
        directory,
        extend_config=partial(add_code_to_config, main_script=archive.main_script),
        # The placeholder is random, so no other image of the team has this manifest.
        annotations={"blindrun.build": build.image.archive, "blindrun.code": archive.digest},
    )
    user_id = _get_waiting_runs(build).values_list("submission__submitted_by", flat=True).first()
    # The runtime's layers are stored once for all teams, and cost none of them anything.
    charged_sizes = {digest: size for digest, size in image.sizes.items() if digest not in runtime.parts}
    charged_sizes[image.manifest] += len(dependencies.lock)
    charge_storage(team.pk, Kind.FILE, charged_sizes, user_id=user_id)
    image.store_blobs()
    with transaction.atomic():
        lock_team(team.pk)
        if _complete_build(build, runtime, dependencies, image):
            charge_storage(team.pk, Kind.FILE, charged_sizes, user_id=user_id, enforce=False)


def _complete_build(build: CodeBuild, runtime: Runtime, dependencies: Dependencies, image: AssembledImage) -> bool:
    """Record `image` and dispatch its runs. Return False if the team deleted the code, or another process built it."""
    builds = CodeBuild.objects.filter(pk=build.pk, image__architecture="")
    if not builds.update(attempt_count=0, **vars(dependencies)):
        return False
    if not build.archive.builds.filter(runtime=runtime.name, runtime_version=runtime.version).exists():
        builds.update(runtime_version=runtime.version)  # it was prepared or replaced after the submission
    Image.objects.filter(pk=build.pk).update(
        archive=image.manifest,
        parts=image.parts,
        size=sum(image.sizes.values()),
        image_id=f"sha256:{image.parts[0]}",
        architecture=runtime.environment["architecture"],
    )
    for resource_class in _get_waiting_runs(build).values_list("resource_class", flat=True):
        messaging.wake_workers(resource_class)
    _get_waiting_runs(build).update(awaits_image=False, queued_at=timezone.now())
    return True


@transaction.atomic
def _fail_build(build: CodeBuild, cause: FailureCause, detail: str) -> None:
    lock_team(build.image.team_id)
    CodeBuild.objects.filter(pk=build.pk).update(attempt_count=0)
    while run := _get_waiting_runs(build).first():  # failing a run can end its children too
        lifecycle.fail_run(run, cause, detail)


def _get_waiting_runs(build: CodeBuild) -> QuerySet[Run]:
    return Run.objects.filter(state=RunState.QUEUED, awaits_image=True, submission__image=build.pk)
