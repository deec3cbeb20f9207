"""The export of everything that the site stores about an account. The models' relations determine its content."""

import io
import json
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import BinaryField, QuerySet

from blindrun.access.visibility import Audience
from blindrun.models import Run, Task, User
from blindrun.queries.run_detail import get_run_detail, truncate_logs
from blindrun.services.deletion import declarations
from blindrun.services.deletion.accounts import list_own_addresses, select_by_address
from blindrun.services.deletion.records import get_field_label, list_relations
from blindrun.services.tasks.downloads import Download

FILE_NAME = "blindrun-account.json"


def open_account_export(account: User) -> Download:
    """Return a JSON document with `account`, its records by relation, and its runs as their team sees them."""
    records = {
        get_field_label(relation): relation.model._base_manager.filter(**{relation.name: account})
        for relation in list_relations(User)
    }
    records |= {label: select_by_address(label, list_own_addresses(account)) for label in declarations.EMAIL_FIELDS}
    for model_name, lookup in declarations.EXPORTED_LOOKUPS.items():
        records[model_name] = apps.get_model("blindrun", model_name)._base_manager.filter(**{lookup: account})
    slugs = dict(Task.objects.values_list("id", "slug"))
    document = {
        "site": settings.SITE_URL,
        "account": _serialise_records(User.objects.filter(pk=account.pk), slugs)[0],
        "records": {label: _serialise_records(queryset, slugs, label) for label, queryset in sorted(records.items())},
        "runs": _serialise_runs(account),
    }
    content = json.dumps(document, cls=DjangoJSONEncoder, indent=1, ensure_ascii=False)
    return Download(io.BytesIO(content.encode(errors="replace")), FILE_NAME)


def _serialise_records(records: QuerySet[Any], slugs: dict[int, str], label: str = "") -> list[dict[str, Any]]:
    """Return the exportable fields of `records`, with each task as its short name in `slugs`."""
    fields = [
        field
        for field in records.model._meta.fields
        if not isinstance(field, BinaryField) and get_field_label(field) not in declarations.UNEXPORTED_FIELDS
    ]
    if records.model is Task:  # its other fields are not the account's, and some are secret
        fields = [field for field in fields if field.name == "slug" or get_field_label(field) == label]
    rows = [dict(row) for row in records.order_by("pk").values(*(field.name for field in fields))]
    for field in fields:
        if field.related_model is Task:
            for row in rows:
                row[field.name] = slugs.get(row[field.name])
    return rows


def _serialise_runs(account: User) -> list[dict[str, Any]]:
    runs = Run.objects.filter(submission__submitted_by=account, team__memberships__user=account)
    return [
        {"submission": run.submission_id, "url": settings.SITE_URL + run.get_absolute_url()}
        | truncate_logs(get_run_detail(run, Audience.TEAM, detail_track="")).model_dump(mode="json")
        for run in runs.select_related("task", "team", "submission", "phase__task", "phase__split").iterator(100)
    ]
