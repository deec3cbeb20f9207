"""The values of a task that both a bundle and its organisers can set, as one flat mapping.

A key is a path such as ("phases", "Test", "quota"). The key of a phase, page or model is absent if that does not exist.
"""

import hashlib
import json
from datetime import datetime
from typing import Any

from blindrun.models import Phase, PushRecord, Task
from blindrun.models.tasks import SMOKE
from blindrun.services.runs.resources import get_offered_classes
from blindrun_tasks.spec.hosting import PhaseSettings, TaskSettings

type Key = tuple[str, ...]
type Values = dict[Key, Any]

TITLE, OVERVIEW, TERMS, ENDPOINTS = ("title",), ("overview",), ("terms",), ("endpoints",)


def read_task_settings(task: Task) -> dict[str, Any]:
    """Return the `TaskSettings` of `task`."""
    derived = {"resource_classes": sorted(resource_class.name for resource_class in get_offered_classes(task))}
    return {name: derived[name] if name in derived else getattr(task, name) for name in TaskSettings.model_fields}


def read_phase_settings(phase: Phase) -> dict[str, Any]:
    """Return the `PhaseSettings` of `phase`, with its times as datetimes."""
    return {name: getattr(phase, name) for name in PhaseSettings.model_fields} | {"split": phase.split.name}


def list_endpoint_names(task: Task) -> list[str]:
    return sorted(task.endpoints.values_list("name", flat=True))


def read_site_values(task: Task) -> Values:
    """Return the current values of `task`."""
    values: Values = {TITLE: task.title, OVERVIEW: task.page, TERMS: task.terms}
    values |= {("limits", name): value for name, value in task.spec.limits}
    values |= {("models", name): commit for name, commit in task.allowed_models.items()}
    values |= {("settings", name): value for name, value in read_task_settings(task).items()}
    if endpoint_names := list_endpoint_names(task):
        values[ENDPOINTS] = endpoint_names
    for phase in task.phases.select_related("split"):
        values["phases", phase.name] = True
        values |= {("phases", phase.name, name): value for name, value in read_phase_settings(phase).items()}
    for split in task.splits.exclude(name=SMOKE):
        values["downloads", split.name, "inputs"] = split.inputs_downloadable
        values["downloads", split.name, "truth"] = split.truth_downloadable
    # Of several pages with one title, a bundle manages the first.
    return values | {("pages", page.title): page.body for page in task.pages.reverse()}


def format_key(key: Key) -> str:
    return " > ".join(key)


def compute_fingerprint(value: Any) -> str:
    """Return a short hash of `value`, which ignores line ends, surrounding white space and fractions of a second."""
    if isinstance(value, datetime):
        value = int(value.timestamp())
    elif isinstance(value, str):
        value = value.replace("\r\n", "\n").strip()
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def compute_fingerprints(values: Values) -> dict[str, str]:
    return {format_key(key): compute_fingerprint(value) for key, value in values.items()}


def record_initial_values(task: Task) -> None:
    """Record that the bundle from which `task` was just created has set all its values."""
    values = {key: [fingerprint, 0] for key, fingerprint in compute_fingerprints(read_site_values(task)).items()}
    PushRecord.objects.update_or_create(task=task, defaults={"values": values})
