"""Deleting submissions. The quota ledger keeps their entries, so a deletion refunds nothing."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.db.models import F, Model, Q, QuerySet

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import NotFoundError
from blindrun.core.schemas.results_versions import RESULTS_JSON
from blindrun.models import (
    CodeArchive,
    CodeBuild,
    ExportJob,
    Image,
    Phase,
    PrecomputedResult,
    ResultsSnapshot,
    ResultsVersion,
    Run,
    StorageCharge,
    Submission,
    SubmissionDetails,
    TeamModel,
    User,
)
from blindrun.models.runs import ACTIVE_STATES
from blindrun.services.deletion.erasure import request_pushed_image_erasure
from blindrun.services.deletion.plans import DeletionPlan, describe_records
from blindrun.services.deletion.records import (
    RecordIds,
    clear_fields,
    collect_records,
    delete_records,
    open_deletion,
    select_batches,
)
from blindrun.services.moderation.decisions import describe_submission, record_decision
from blindrun.services.runs.leaderboard_entries import refresh_leaderboard_entries
from blindrun.services.tasks.creation import lock_task
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.deletion import EMPTY_IMAGE_FIELDS, release_files
from blindrun.storage import blobs
from blindrun_tasks.core.formatting import format_count


def plan_submission_deletion(user: User, submission: Submission) -> DeletionPlan:
    require_permission(user, is_organiser, submission.team.task)
    return _create_plan(submission, _collect_submission(submission))


def delete_submission(user: User, submission: Submission, *, confirmation: str) -> DeletionPlan:
    """Delete `submission` with its runs and files, and e-mail its team. `confirmation` must be its ID."""
    require_permission(user, is_organiser, submission.team.task)
    with open_deletion():
        lock_task(submission.team.task)
        lock_team(submission.team_id)
        if not Submission.objects.filter(pk=submission.pk).exists():
            raise NotFoundError
        collected = _collect_submission(submission)
        plan = _create_plan(submission, collected)
        plan.require_confirmation(confirmation)
        delete_team_records(collected)
        record_decision(user, submission.team, f"Deleted {describe_submission(submission)}. No quota is refunded.")
    return plan


def add_unused_artifacts(collected: RecordIds) -> RecordIds:
    """Add the images, code and models that only the submissions in `collected` use, and return `collected`."""
    submission_ids = collected[Submission]
    team_ids = {team_id for (team_id,) in _select_values(Submission, submission_ids, "pk", "team")}
    # The image IDs, and the models as a team's ID and a revision, by whether a deleted submission uses them.
    used_images, used_models = defaultdict[bool, set[int]](set), defaultdict[bool, set[tuple[int, str]]](set)
    fields = ("id", "team", "image", "mounted_models", "files_deleted")
    for pk, team_id, image_id, models, files_deleted in _select_values(Submission, team_ids, "team", *fields):
        used_images[pk in submission_ids].update(filter(None, [image_id]))
        if not files_deleted:
            used_models[pk in submission_ids].update((team_id, revision) for revision in models.values())
    image_ids, revisions = used_images[True] - used_images[False], used_models[True] - used_models[False]
    builds = _select_values(CodeBuild, team_ids, "image__team", "image", "archive")
    archive_ids = {archive_id for image_id, archive_id in builds if image_id in image_ids}
    archive_ids -= {archive_id for image_id, archive_id in builds if image_id not in image_ids}
    team_models = _select_values(TeamModel, team_ids, "team", "id", "team", "revision")
    model_ids = [pk for pk, team_id, revision in team_models if (team_id, revision) in revisions]
    roots = [
        *select_batches(Image, image_ids),
        *select_batches(CodeArchive, archive_ids),
        *select_batches(TeamModel, model_ids),
    ]
    for model, record_ids in collect_records(*roots).items():
        collected[model] |= record_ids
    return collected


def delete_team_records(collected: RecordIds) -> None:
    """Delete `collected`, and update the storage and leaderboard entries of its teams, whose locks the caller holds."""
    phase_ids_by_team, used_image_ids = defaultdict(set), set[int]()
    for runs in select_batches(Run, collected[Run]):
        for team_id, phase_id in runs.values_list("team", "phase"):
            phase_ids_by_team[team_id].add(phase_id)
    for submissions in select_batches(Submission, collected[Submission]):
        used_image_ids.update(submissions.exclude(image=None).values_list("image", flat=True))
    for images in select_batches(Image, collected[Image]):
        for image in images.select_related("team"):
            request_pushed_image_erasure(image)
    for kind, model in ((StorageCharge.Kind.RUN, Run), (StorageCharge.Kind.DETAILS, Submission)):
        for charges in select_batches(StorageCharge, map(str, collected[model]), "key"):
            charges.filter(kind=kind).delete()
    transfer_details_to_copies(collected)
    digests = delete_records(collected) | _clear_unused_images(used_image_ids)
    charged_digests = defaultdict(set)
    for team_id, kind, key in _select_values(StorageCharge, phase_ids_by_team, "team", "team", "kind", "key"):
        if kind == StorageCharge.Kind.FILE and key in digests:
            charged_digests[team_id].add(key)
    release_files(charged_digests)
    for team_id, phase_ids in phase_ids_by_team.items():
        for phase_id in phase_ids - collected[Phase]:
            refresh_leaderboard_entries(team_id, phase_id)


def transfer_details_to_copies(collected: RecordIds) -> None:
    """Give each later edition's copy of a submission in `collected` the details that it reads from its origin."""
    for copies in select_batches(Submission, collected[Submission], "origin"):
        for copy_id, origin_id in copies.values_list("id", "origin"):
            for details in SubmissionDetails.objects.filter(submission=origin_id):
                details.submission_id = copy_id
                details.save()


def find_frozen_results(runs: QuerySet[Run]) -> tuple[list[ResultsSnapshot], list[ResultsVersion]]:
    """Return the results snapshots and the results versions that list any of `runs`."""
    run_ids, phase_ids = set(runs.values_list("id", flat=True)), runs.filter(hidden=True).values("phase")
    snapshots, versions = [], []
    for snapshot in ResultsSnapshot.objects.filter(phase__in=phase_ids):
        with suppress(FileNotFoundError), blobs.open_blob(snapshot.archive) as file, zipfile.ZipFile(file) as archive:
            if any(row["run"] in run_ids for row in list_result_rows(json.loads(archive.read(RESULTS_JSON)))):
                snapshots.append(snapshot)
    for version in ResultsVersion.objects.filter(phase__in=phase_ids, files__has_key=RESULTS_JSON):
        with suppress(FileNotFoundError), blobs.open_blob((version.files or {})[RESULTS_JSON]) as file:
            if any(row["run"] in run_ids for row in list_result_rows(json.load(file))):
                versions.append(version)
    return snapshots, versions


def list_result_rows(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the rows of all tracks in the results.json of a snapshot or of a version."""
    tracks = document["tracks"]
    row_lists = tracks.values() if isinstance(tracks, dict) else (track["rows"] for track in tracks)
    return [row for rows in row_lists for row in rows]


def _select_values(model: type[Model], values: Iterable[Any], field_name: str, *fields: str) -> list[tuple[Any, ...]]:
    """Return the `fields` of each record of `model` whose `field_name` is in `values`."""
    return [row for batch in select_batches(model, values, field_name) for row in batch.values_list(*fields)]


def _collect_submission(submission: Submission) -> RecordIds:
    """Return the records to delete with `submission`. Those of a precomputed one include its predictions."""
    is_deleted = Q(pk=submission.pk) | Q(precomputed=submission.precomputed_id or 0)
    submissions = Submission.objects.filter(is_deleted)
    snapshots, versions = find_frozen_results(Run.objects.filter(submission__in=submissions))
    collected = collect_records(
        submissions,
        PrecomputedResult.objects.filter(pk=submission.precomputed_id or 0),
        ResultsSnapshot.objects.filter(pk__in=[snapshot.pk for snapshot in snapshots]),
        ResultsVersion.objects.filter(pk__in=[version.pk for version in versions]),
        ExportJob.objects.filter(phase__in=Run.objects.filter(submission__in=submissions).values("phase")).exclude(
            archive=""
        ),
    )
    return add_unused_artifacts(collected)


def _create_plan(submission: Submission, collected: RecordIds) -> DeletionPlan:
    consequences = [*describe_records(collected), "The team gets no quota or hidden run back, and is told by e-mail."]
    if submission.runs.filter(state__in=ACTIVE_STATES).exists():
        consequences.append("Its active run is stopped.")
    for phase in Phase.objects.filter(leaderboard_entries__submission=submission).distinct():
        state = "published leaderboard" if phase.published else "leaderboard"
        consequences.append(f"It leaves the {state} of “{phase}”, where another run of the team may replace it.")
    if copy_count := submission.copies.count():
        consequences.append(f"It stays in {format_count(copy_count, 'later edition')}, as a copy with its files.")
    blockers = []
    if child_ids := list(submission.children.order_by("id").values_list("id", flat=True)[:10]):
        blockers.append(f"These submissions read its output, so delete them first: {', '.join(map(str, child_ids))}.")
    return DeletionPlan(describe_submission(submission), str(submission.pk), consequences, blockers)


def _clear_unused_images(image_ids: set[int]) -> set[str]:
    """Detach the files of those `image_ids` that only submissions without files refer to. Return their digests."""
    digests: set[str] = set()
    for images in select_batches(Image, image_ids):
        for image in images.exclude(submissions__files_deleted=False).select_related("team"):
            request_pushed_image_erasure(image)
            builds = CodeBuild.objects.filter(image=image)
            archives = CodeArchive.objects.filter(pk__in=list(builds.values_list("archive", flat=True)))
            digests |= delete_records(collect_records(builds))
            digests |= delete_records(collect_records(archives.filter(builds=None)))
            digests |= clear_images(Image.objects.filter(pk=image.pk))
    return digests


def clear_images(images: QuerySet[Image]) -> set[str]:
    """Detach the files of `images` inside `open_deletion`, and return their digests, with that of `archive`."""
    return clear_fields(images, archive=F("archive"), **EMPTY_IMAGE_FIELDS)
