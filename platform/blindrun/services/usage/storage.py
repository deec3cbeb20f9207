"""The storage ledger. Bytes are charged under the team's lock before they are written, so requests cannot overshoot."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet, Sum

from blindrun.core.digests import compute_sha256
from blindrun.core.errors import ErrorCode, RuleViolationError
from blindrun.models import StorageCharge, Team, User
from blindrun.services.teams.membership import lock_team
from blindrun.storage import blobs

Kind = StorageCharge.Kind

_transfer_key: ContextVar[str] = ContextVar("transfer_key", default="")


class StorageLimitError(RuleViolationError):
    """A charge would take a team or an account past its storage limit."""

    code = ErrorCode.STORAGE_LIMIT_REACHED


def format_megabytes(size: int) -> str:
    return f"{round(size / settings.MEGABYTE, 1):,.12g} MB"


def get_storage_limit(team: Team) -> int:
    """Return the limit of `team` in bytes."""
    return int(settings.MAX_TEAM_BYTES + team.extra_storage_mb * settings.MEGABYTE)


def sum_charges(charges: QuerySet[StorageCharge]) -> int:
    return int(charges.aggregate(total=Sum("size", default=0))["total"])


def check_storage(team: Team, size: int, *, user_id: int | None = None) -> None:
    """Raise StorageLimitError unless `size` more bytes fit the limits of `team` and of the account `user_id`.

    Baseline teams have no limit. A team with a raised limit is exempt from the account limit, and does not count in it.
    """
    if team.is_baseline:
        return
    used, limit = sum_charges(team.storage_charges.all()), get_storage_limit(team)
    owner = "Your team"
    if used + size <= limit and user_id and not team.extra_storage_mb:
        charges = StorageCharge.objects.filter(user=user_id, team__extra_storage_mb=0, team__is_baseline=False)
        used, limit, owner = sum_charges(charges), settings.MAX_ACCOUNT_BYTES, "Across all its teams, your account"
    if used + size > limit:
        raise StorageLimitError(
            f"{owner} uses {format_megabytes(used)} of its {format_megabytes(limit)} of storage, and this needs "
            f"{size:,} bytes more. Delete files on your team's Usage page, or ask the organisers to raise the limit."
        )


@transaction.atomic
def charge_storage(
    team_id: int, kind: str, sizes: Mapping[str, int], *, user_id: int | None, enforce: bool = True
) -> None:
    """Raise the charge for each key of `sizes` to that many bytes, so a repeated call is free.

    With `enforce`, raise StorageLimitError and charge nothing if the increase does not fit. Inside `reserve_transfer`,
    the increase is taken from the reservation first.
    """
    team = lock_team(team_id)
    charges = team.storage_charges.filter(kind=kind, key__in=list(sizes))
    current = dict(charges.values_list("key", "size"))
    increase = sum(max(0, size - current.get(key, 0)) for key, size in sizes.items())
    if increase and (key := _transfer_key.get()):
        reduce_charge(team_id, Kind.TRANSFER, key, increase)
    if increase and enforce:
        # The account's lock serialises its charges to different teams.
        User.objects.select_for_update(no_key=True).filter(pk=user_id or 0).first()
        check_storage(team, increase, user_id=user_id)
    StorageCharge.objects.bulk_create(
        [
            StorageCharge(team=team, user_id=user_id, kind=kind, key=key, size=max(size, current.get(key, 0)))
            for key, size in sizes.items()
        ],
        update_conflicts=True,
        unique_fields=["team", "kind", "key"],
        update_fields=["size", "released_at"],
    )


@transaction.atomic
def increase_charge(team_id: int, kind: str, key: str, size: int, *, user_id: int | None) -> None:
    """Add `size` bytes to the charge for `key`, or raise StorageLimitError."""
    current = sum_charges(lock_team(team_id).storage_charges.filter(kind=kind, key=key))
    charge_storage(team_id, kind, {key: current + size}, user_id=user_id)


@transaction.atomic
def reduce_charge(team_id: int, kind: str, key: str, size: int) -> None:
    charges = lock_team(team_id).storage_charges.filter(kind=kind, key=key)
    charges.filter(size__lte=size).delete()
    charges.update(size=F("size") - size)


@contextmanager
def reserve_transfer(team: Team, size: int, *, user_id: int | None) -> Iterator[Path]:
    """Reserve `size` bytes for temporary files, such as a request body, and yield a scratch directory.

    If the process is killed, `purge_storage` ends the reservation once the cleaner has removed that directory.
    """
    with blobs.create_scratch_directory() as directory:
        charge_storage(team.pk, Kind.TRANSFER, {directory.name: size}, user_id=user_id)
        try:
            with _transfer_key.set(directory.name):
                yield directory
        finally:
            team.storage_charges.filter(kind=Kind.TRANSFER, key=directory.name).delete()


def store_file(team_id: int, path: Path, *, user_id: int | None, digest: str = "", enforce: bool = True) -> str:
    """Charge the file at `path` to a team, store it and return its digest. A team pays once for equal content."""
    digest = digest or compute_sha256(path)
    charge_storage(team_id, Kind.FILE, {digest: path.stat().st_size}, user_id=user_id, enforce=enforce)
    return blobs.store_blob(path, digest=digest)
