"""Deleting records together with everything that depends on them, by following the models' relations."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import batched
from typing import Any

from django.apps import apps
from django.db import IntegrityError, models, transaction
from django.db.models import OuterRef, Subquery

from blindrun.core.errors import RuleViolationError
from blindrun.models import Erasure, Preparation, QuotaEntry, StorageCharge, Submission, Tombstone
from blindrun.services.deletion import declarations
from blindrun.services.deletion.erasure import erase_pending_data, request_erasure
from blindrun.storage.blob_references import claim_storage, extract_digests, list_digest_fields

BATCH_SIZE = 5000
type Field = models.Field[Any, Any]
type Relation = models.ForeignKey[Any, Any]
type RecordIds = dict[type[models.Model], set[Any]]


def get_field_label(field: Field) -> str:
    return f"{field.model.__name__}.{field.name}"


def get_field(label: str) -> Field:
    """Return the field `Model.field` of one of the site's models."""
    model_name, _, name = label.partition(".")
    return next(field for field in apps.get_model("blindrun", model_name)._meta.fields if field.name == name)


@cache
def list_relations(target: type[models.Model]) -> list[Relation]:
    """Return every foreign key to `target`, including those of other apps and of many-to-many tables."""
    return [
        field
        for model in apps.get_models(include_auto_created=True)
        for field in model._meta.fields
        if isinstance(field, models.ForeignKey) and field.related_model is target
    ]


def is_dependent(relation: Relation) -> bool:
    """Return whether a record is deleted with the target of its `relation`."""
    return (
        relation.remote_field.on_delete is models.CASCADE
        or get_field_label(relation) in declarations.DEPENDENT_RELATIONS
    )


def collect_records(*roots: models.QuerySet[Any]) -> RecordIds:
    """Return the primary keys of `roots` and of all records that depend on them, by model. This writes nothing."""
    collected: RecordIds = defaultdict(set)
    queue = list(roots)
    while queue:
        records = queue.pop()
        if new_ids := set(records.order_by().values_list("pk", flat=True)) - collected[records.model]:
            model: type[models.Model] = records.model
            collected[model] |= new_ids
            for relation in list_relations(model):
                if is_dependent(relation):
                    queue.extend(select_batches(relation.model, new_ids, relation.name))
    return collected


def select_batches(
    model: type[models.Model], values: Iterable[Any], field_name: str = "pk"
) -> Iterator[models.QuerySet[Any]]:
    """Yield the records of `model` whose `field_name` is in `values`, in batches that fit a query's parameters."""
    for batch in batched(values, BATCH_SIZE, strict=False):
        yield model._base_manager.filter(**{f"{field_name}__in": batch})


@contextmanager
def open_deletion() -> Iterator[None]:
    """Run the block in a transaction, and erase the files of the records that it deleted when that commits."""
    # Unclaimed storage would look like another database's once the last record that refers to it is deleted.
    with suppress(OSError):
        claim_storage()
    try:
        with transaction.atomic():
            yield
            for model_name in declarations.REFERENCE_COUNTED_MODELS:
                delete_records(collect_records(_select_unreferenced(apps.get_model("blindrun", model_name))))
            transaction.on_commit(erase_pending_data, robust=True)
    except IntegrityError as error:
        raise RuleViolationError(
            "A concurrent request added a record that depends on this data, so nothing was deleted. Try again."
        ) from error


def delete_records(collected: RecordIds) -> set[str]:
    """Delete the result of `collect_records` inside `open_deletion`, and return the digests that it referred to."""
    digests: set[str] = set()
    entered_at = Subquery(Submission.objects.filter(pk=OuterRef("submission")).values("entered_at"))
    for entries in select_batches(QuotaEntry, collected.get(Submission, ()), "submission"):
        entries.update(deleted_submission_time=entered_at)
    for model, record_ids in collected.items():
        for relation in list_relations(model):
            if relation.remote_field.on_delete is models.SET_NULL:
                for referrers in select_batches(relation.model, record_ids, relation.name):
                    referrers.update(**{relation.name: None})
        for records in select_batches(model, record_ids):
            digests |= list_digests(records)
            if model.__name__ in declarations.PERMANENT_LINK_MODELS:
                tombstones = [Tombstone(key=key) for key in records.values_list("key", flat=True)]
                Tombstone.objects.bulk_create(tombstones, ignore_conflicts=True)
            # `delete` would load every record and stop at PROTECT. Foreign keys are checked at the commit.
            records._raw_delete(records.db)
    for preparation_id in collected.get(Preparation, ()):
        transaction.on_commit(partial(shutil.rmtree, Preparation(pk=preparation_id).directory, ignore_errors=True))
    request_erasure(Erasure.Kind.BLOB, digests)
    return digests


def clear_fields(records: models.QuerySet[Any], **values: object) -> set[str]:
    """Update `records` with `values` inside `open_deletion`, and return the digests that those fields referred to."""
    fields = [name for name in list_digest_fields(records.model) if name in values]
    digests = set(extract_digests(records, *fields)) if fields else set()
    records.update(**values)
    request_erasure(Erasure.Kind.BLOB, digests)
    return digests


def list_digests(records: models.QuerySet[Any]) -> set[str]:
    """Return every digest that `records` may refer to."""
    if records.model is StorageCharge:  # the file of a rejected submission has only its charge
        return set(extract_digests(records.filter(kind=StorageCharge.Kind.FILE), "key"))
    fields = [name for name in list_digest_fields(records.model) if name != "token_hash"]
    return set(extract_digests(records, *fields)) if fields else set()


def _select_unreferenced(model: type[models.Model]) -> models.QuerySet[Any]:
    records = model._base_manager.all()
    for relation in list_relations(model):
        referrers = relation.model._base_manager.exclude(**{relation.name: None}).order_by()
        records = records.exclude(pk__in=referrers.values(relation.name))
    return records
