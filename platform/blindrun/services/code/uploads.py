"""Storing a team's code, and registering the image that is to be built from it. A digest alone grants no access."""

import secrets
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from blindrun.access.permissions import can_submit_for_team, require_permission
from blindrun.code.archives import normalise_code_zip, read_file_digests
from blindrun.core.digests import compute_sha256
from blindrun.core.errors import RuleViolationError
from blindrun.isolation.calls import get_prediction_limits, limit_concurrency, run_isolated
from blindrun.models import CodeArchive, CodeBuild, Image, Team, User
from blindrun.models.submissions import CODE_REFERENCE
from blindrun.services.code.runtimes import request_runtime
from blindrun.services.teams.admission import check_team_eligibility
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.storage import Kind, charge_storage
from blindrun.storage import blobs

BASE_CANDIDATE_COUNT = 3


def check_code_size(size: int) -> None:
    if size > settings.MAX_CODE_BYTES:
        raise RuleViolationError(f"A zip of code must have at most {settings.MAX_CODE_BYTES:,} bytes; got {size:,}.")


def store_code(user: User, team: Team, path: Path, *, base: str = "") -> CodeArchive:
    """Validate the zip at `path` and store its files for `team`. With the digest `base`, the zip is a delta to that."""
    require_permission(user, can_submit_for_team, team)
    check_team_eligibility(team)
    check_code_size(path.stat().st_size)
    with limit_concurrency(f"team-{team.pk}"), blobs.create_scratch_directory() as directory:
        if base:
            blobs.copy_blob(get_code_archive(team, base).digest, directory / "base.zip")
        normalise = partial(
            normalise_code_zip,
            path,
            directory / "code.zip",
            max_bytes=settings.MAX_CODE_BYTES,
            base=directory / "base.zip" if base else None,
        )
        info = run_isolated(normalise, file_name="code.zip", limits=get_prediction_limits())
        digest, size = compute_sha256(directory / "code.zip"), (directory / "code.zip").stat().st_size
        charged_sizes = {digest: size + len(info.requirements)}
        charge_storage(team.pk, Kind.FILE, charged_sizes, user_id=user.pk)
        blobs.store_blob(directory / "code.zip", digest=digest)
    with transaction.atomic():
        # Again, because the team may have deleted an equal archive in the meantime.
        charge_storage(team.pk, Kind.FILE, charged_sizes, user_id=user.pk, enforce=False)
        return team.code_archives.get_or_create(digest=digest, defaults={"size": size, **vars(info)})[0]


def get_code_archive(team: Team, digest: str) -> CodeArchive:
    if archive := team.code_archives.filter(digest=digest).first():
        return archive
    raise RuleViolationError("Your team has no code archive with that digest. Upload the complete code again.")


def list_recent_files(team: Team) -> dict[str, dict[str, str]]:
    """Return the digest of each file in the latest archives of `team`, by the archive's digest."""
    listings = {}
    for digest in team.code_archives.order_by("-id").values_list("digest", flat=True)[:BASE_CANDIDATE_COUNT]:
        with blobs.open_blob(digest) as stream:
            listings[digest] = read_file_digests(stream)
    return listings


@transaction.atomic
def register_build(user: User, team: Team, digest: str, runtime_name: str) -> Image:
    """Return the image of the code archive `digest` in a runtime. It is built when a submission of it is queued."""
    require_permission(user, can_submit_for_team, team)
    lock_team(team.pk)
    archive, runtime = get_code_archive(team, digest), request_runtime(team.task, runtime_name)
    key = {"archive": archive, "runtime": runtime.name, "runtime_version": runtime.version}
    if build := CodeBuild.objects.filter(**key).select_related("image").first():
        return build.image
    image = team.images.create(
        archive=secrets.token_hex(32),  # until the build replaces it with the manifest's digest
        reference=CODE_REFERENCE,
        size=0,
        received_at=timezone.now(),
        has_default_command=bool(archive.main_script),
    )
    CodeBuild.objects.create(image=image, **key)
    return image
