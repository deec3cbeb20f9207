"""The blobs that the database references, and whether the storage belongs to this database."""

import json
import re
from collections.abc import Container, Iterator

from django.apps import apps
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, models
from django.db.migrations.recorder import MigrationRecorder

from blindrun.models import (
    CodeArchive,
    Evaluator,
    Image,
    PrecomputedResult,
    ResultsSnapshot,
    ResultsVersion,
    Run,
    Runtime,
    Score,
    ScoreDetail,
    SplitRevision,
    Submission,
    Task,
    TeamModel,
    TrainingDataVersion,
)
from blindrun.storage import blobs

OWNER_FILE = "owner"
# Fields that reference no blob, and in which a team can put any digest. As a reference, it would retain a file that the
# team has deleted and is no longer charged for.
TEAM_CONTROLLED_FIELDS = {"CodeArchive.git_commit", "Layer.diff_id", "Team.registration_answers"}
# It does not match the end of an object's key: in `Submission.mounted_models`, that is a name that the team chose.
_JSON_DIGEST_PATTERN = re.compile(rf'{blobs.DIGEST_PATTERN.pattern}(?!": )')


def list_digest_fields(model: type[models.Model]) -> list[str]:
    """Return the fields of `model` that may hold a digest. It over-approximates, so new fields are covered."""
    # Scores' JSON columns are large, and reference no blob.
    json_types = () if model in (Score, ScoreDetail) else models.JSONField
    return [
        field.name
        for field in model._meta.fields
        if isinstance(field, json_types) or 64 <= (field.max_length or 0) <= 71
        if f"{model.__name__}.{field.name}" not in TEAM_CONTROLLED_FIELDS
    ]


def get_referenced_digests(*, ignored_models: Container[type[models.Model]] = ()) -> set[str]:
    """Return every string that looks like a digest, in any record but those of `ignored_models`."""
    digests: set[str] = set()
    for model in apps.get_app_config("blindrun").get_models():
        if model not in ignored_models and (fields := list_digest_fields(model)):
            # An image that is pending or deleted has a digest but no stored file.
            records = Image.objects.exclude(architecture="") if model is Image else model._default_manager.all()
            if model is Submission:  # it still names the revisions of its models when its files are deleted
                records = Submission.objects.filter(files_deleted=False)
            digests.update(extract_digests(records, *fields))
    return digests


def get_required_digests() -> set[str]:
    """Return the digests of the blobs without which a task, a submission or a result is incomplete."""
    return {
        *extract_digests(Task.objects.all(), "figures"),
        *extract_digests(SplitRevision.objects.all(), "inputs", "train", "truth"),
        *extract_digests(TrainingDataVersion.objects.all(), "archive", "smoke_inputs", "smoke_truth"),
        *extract_digests(Evaluator.objects.all(), "image", "parts", "program"),
        *extract_digests(Runtime.objects.all(), "parts"),
        *extract_digests(CodeArchive.objects.all(), "digest"),
        *extract_digests(Image.objects.exclude(architecture=""), "archive", "parts"),
        *extract_digests(PrecomputedResult.objects.all(), "predictions"),
        *extract_digests(Submission.objects.all(), "predictions"),
        *extract_digests(Submission.objects.filter(files_deleted=False), "mounted_models"),
        *extract_digests(TeamModel.objects.all(), "revision"),
        *extract_digests(Run.objects.all(), "predictions", "evaluator_input", "evaluator_output"),
        *extract_digests(ResultsSnapshot.objects.all(), "archive"),
        *extract_digests(ResultsVersion.objects.all(), "files"),
    }


def extract_digests(records: models.QuerySet, *fields: str) -> Iterator[str]:
    for row in records.order_by().values_list(*fields).iterator():
        yield from _JSON_DIGEST_PATTERN.findall(json.dumps(row))


def _get_database_id() -> bytes:
    """Return the database's identifier: the timestamp of its first migration, in microsecond precision."""
    return MigrationRecorder(connection).migration_qs.earliest("id").applied.isoformat().encode()


def is_storage_foreign() -> bool:
    """Return whether the storage belongs to another database.

    That happens when a site starts with a wrong or empty database, in which every blob would look unreferenced.
    """
    if default_storage.exists(OWNER_FILE):
        with default_storage.open(OWNER_FILE) as owner:
            return bool(owner.read() != _get_database_id())
    stored_digests = blobs.list_digests()
    return bool(stored_digests) and stored_digests.isdisjoint(get_referenced_digests())


def claim_storage() -> bool:
    """Record this database as the storage's owner. Return False if another database owns it."""
    if is_storage_foreign():
        return False
    if not default_storage.exists(OWNER_FILE):
        default_storage.save(OWNER_FILE, ContentFile(_get_database_id()))
    return True
