"""Freeing storage: a team deletes files that no hidden run has used, and a periodic job purges them."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import batched
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from blindrun.access.permissions import can_manage_team, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import (
    Attempt,
    CodeArchive,
    CodeBuild,
    Image,
    Layer,
    Run,
    RunState,
    Score,
    StorageCharge,
    Submission,
    Team,
    TeamModel,
    User,
)
from blindrun.models.runs import ACTIVE_STATES, FAULT_CAUSES
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.storage import Kind
from blindrun.storage import blobs
from blindrun.storage.blob_references import claim_storage, get_referenced_digests
from blindrun.storage.cleanup import delete_marked_blob

# A file is charged before its record is committed, so only an older charge without a record is an orphan.
ORPHAN_AGE = timedelta(hours=6)
TEAMS_PER_QUERY = 25  # their digests must fit a query's parameters
# The values of an `Image` whose files are deleted.
EMPTY_IMAGE_FIELDS: dict[str, Any] = {
    "architecture": "",
    "received_at": None,
    "reference": "",
    "parts": [],
    "image_id": "",
}


def get_deletable_submissions(team: Team) -> QuerySet[Submission]:
    """Return the ended submissions of `team` whose files can be deleted, newest first.

    An image that reached a hidden container is retained whatever the outcome, so this discloses nothing about hidden
    runs.
    """
    is_unstarted = Q(state=RunState.CANCELLED, attempt_number=0)
    # An organiser can score a file again after a fault, or after a rescoring that failed or was stopped.
    is_rejected_file = Q(
        submission__kind=Submission.Kind.PREDICTIONS,
        state__in=(RunState.FAILED, RunState.CANCELLED),
        by_organiser=False,
    ) & ~Q(cause__in=FAULT_CAUSES)
    needed_runs = team.runs.filter(Q(state__in=ACTIVE_STATES) | (Q(hidden=True) & ~is_unstarted & ~is_rejected_file))
    stored = team.submissions.filter(files_deleted=False)
    deletable = stored.exclude(pk__in=needed_runs.values("submission"))
    return deletable.exclude(pk__in=stored.exclude(parent=None).values("parent")).order_by("-id")


@transaction.atomic
def delete_submission_files(user: User, submission: Submission) -> None:
    """Delete the outputs, logs and prediction file of `submission`, and its image unless another submission uses it."""
    require_permission(user, can_manage_team, submission.team)
    team = lock_team(submission.team_id)
    if not get_deletable_submissions(team).filter(pk=submission.pk).exists():
        raise RuleViolationError(
            f"The files of submission {submission.pk} cannot be deleted: it has not ended, was evaluated on a test "
            "set, is the parent of a stored submission, or its files are already deleted."
        )
    _delete_files(team, [submission.pk], team.images.filter(pk=submission.image_id or 0))


@transaction.atomic
def delete_unused_files(user: User, team: Team) -> None:
    """Delete the files of failed and cancelled submissions, and unused images and code. Keep training stages."""
    require_permission(user, can_manage_team, team)
    team = lock_team(team.pk)
    training_runs = team.runs.filter(submission__kind=Submission.Kind.TRAINING, state=RunState.FINISHED)
    submissions = get_deletable_submissions(team).exclude(pk__in=training_runs.values("submission"))
    orphans = team.storage_charges.filter(kind=Kind.FILE, created_at__lt=timezone.now() - ORPHAN_AGE)
    unused_digests = [*orphans.values_list("key", flat=True), *team.code_archives.values_list("digest", flat=True)]
    _delete_files(team, list(submissions.values_list("id", flat=True)), team.images.all(), unused_digests)


def purge_storage() -> None:
    """Delete released files and their charges, and delete the reservations of killed processes."""
    for charge in StorageCharge.objects.filter(kind=Kind.TRANSFER):
        if not (settings.FILE_UPLOAD_TEMP_DIR / charge.key).exists():
            charge.delete()
    cutoff = timezone.now() - timedelta(seconds=settings.LEASE_S)
    released = StorageCharge.objects.filter(kind=Kind.FILE, released_at__lt=cutoff)
    if not released.exists() or not claim_storage():
        return
    candidates = list(released.values_list("id", "team", "key"))
    digests = {digest for _, _, digest in candidates}
    charged = StorageCharge.objects.filter(kind=Kind.FILE, released_at=None, key__in=digests)
    for digest in digests - get_referenced_digests() - set(charged.values_list("key", flat=True)):
        if not delete_marked_blob(digest, marked_before=cutoff.timestamp()):
            return  # a backup is running
    for team_id in {team_id for _, team_id, _ in candidates}:
        with transaction.atomic():
            referenced = _get_referenced_digests([lock_team(team_id).pk])[team_id]
            charges = released.filter(team=team_id, pk__in=[charge_id for charge_id, _, _ in candidates])
            charges.filter(key__in=referenced & digests).update(released_at=None)
            charges.delete()


def _delete_files(team: Team, submission_ids: list[int], images: QuerySet[Image], orphans: Sequence[str] = ()) -> None:
    """Detach the files of `submission_ids` and the unused `images`, and release the blobs that become unreferenced."""
    digests = _get_referenced_digests([team.pk])[team.pk] | set(orphans)
    runs = Run.objects.filter(submission__in=submission_ids)
    team.submissions.filter(pk__in=submission_ids).update(files_deleted=True, predictions="")
    runs.update(predictions="", evaluator_input="", evaluator_output="")
    Attempt.objects.filter(run__in=runs, run__hidden=False).update(log="")
    Score.objects.filter(run__in=runs, run__hidden=False).delete()
    run_keys = [str(run_id) for run_id in runs.values_list("id", flat=True)]
    team.storage_charges.filter(kind=Kind.RUN, key__in=run_keys).delete()
    in_use = team.submissions.filter(files_deleted=False).exclude(image=None).values("image")
    unused_builds = CodeBuild.objects.filter(image__in=images.exclude(pk__in=in_use))
    archive_ids = list(unused_builds.values_list("archive", flat=True))
    unused_builds.delete()
    team.code_archives.filter(Q(pk__in=archive_ids) | Q(digest__in=orphans), builds=None).delete()
    images.exclude(pk__in=in_use).update(**EMPTY_IMAGE_FIELDS)
    release_files({team.pk: digests})


def release_files(candidates: Mapping[int, set[str]]) -> None:
    """Release each team's `candidates`, by its ID, that none of its records references. The caller holds the locks."""
    for team_ids in batched(candidates, TEAMS_PER_QUERY, strict=False):
        referenced = _get_referenced_digests(team_ids)
        charges = StorageCharge.objects.filter(kind=Kind.FILE, released_at=None)
        released = {
            charge_id: digest
            for charge_id, team_id, digest in charges.filter(team__in=team_ids).values_list("id", "team", "key")
            if digest in candidates[team_id] and digest not in referenced[team_id]
        }
        for digest in released.values():
            (blobs.get_marker_directory() / digest).touch()
        charges.filter(pk__in=released).update(released_at=timezone.now())
        digests = set[str]().union(*(candidates[team_id] - referenced[team_id] for team_id in team_ids))
        Layer.objects.filter(blob__in=digests).exclude(blob__in=charges.filter(key__in=digests).values("key")).delete()


def _get_referenced_digests(team_ids: Sequence[int]) -> dict[int, set[str]]:
    """Return the digests that the records of each of `team_ids` reference, except the outputs of hidden runs."""
    images = Image.objects.filter(team__in=team_ids).exclude(architecture="").values_list("team", "archive", "parts")
    runs = Run.objects.filter(team__in=team_ids, hidden=False)
    referenced: dict[int, set[str]] = {team_id: set() for team_id in team_ids}
    rows: list[tuple[Any, ...]] = [
        *((team_id, archive, *parts) for team_id, archive, parts in images),
        *runs.values_list("team", "predictions", "evaluator_input", "evaluator_output"),
        *Submission.objects.filter(team__in=team_ids).values_list("team", "predictions"),
        *CodeArchive.objects.filter(team__in=team_ids).values_list("team", "digest"),
        *TeamModel.objects.filter(team__in=team_ids).values_list("team", "revision"),
    ]
    for team_id, *digests in rows:
        referenced[team_id].update(filter(None, digests))
    return referenced
