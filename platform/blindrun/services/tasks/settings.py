"""A task's and a phase's settings by their public names, which the API and hosting.yaml share."""

from typing import Any

from django.db import transaction

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import Phase, ResourceClass, Split, Task, User
from blindrun.services.runs.resources import offer_resources
from blindrun.services.tasks.content import precheck_shown_settings, update_task
from blindrun.services.tasks.phase_times import TIME_FIELDS, check_time_zone, format_phase_time, parse_phase_time
from blindrun.services.tasks.site_values import read_phase_settings
from blindrun_tasks.core.formatting import format_examples, quote_value


def update_settings(user: User, task: Task, **values: Any) -> None:
    """Set `values`: those of `TaskSettings`, `title`, `page`, `terms`, `limits` and `models`."""
    require_permission(user, is_organiser, task)
    class_names, models = values.pop("resource_classes", None), values.pop("models", None)
    precheck_shown_settings(task, values)
    with transaction.atomic():
        update_task(user, task, **values)
        if class_names is not None or models is not None:
            classes = list(task.resource_classes.all()) if class_names is None else _find_classes(class_names)
            offer_resources(user, task, classes=classes, models=list(task.allowed_models) if models is None else models)


def describe_phase(phase: Phase) -> dict[str, Any]:
    """Return the `PhaseSettings` of `phase`, with its times as text in its time zone."""
    values = read_phase_settings(phase)
    return values | {name: format_phase_time(name, values[name], phase.time_zone) for name in TIME_FIELDS}


def parse_phase_settings(values: dict[str, Any], phase: Phase | None) -> dict[str, Any]:
    """Return `values`, which are `PhaseSettings`, with their times parsed. `phase` supplies an omitted time zone."""
    time_zone = check_time_zone(values.get("time_zone", (phase or Phase()).time_zone))
    return values | {name: parse_phase_time(name, values[name], time_zone) for name in TIME_FIELDS if name in values}


def build_phase_fields(task: Task, phase: Phase | None, values: dict[str, Any]) -> dict[str, Any]:
    """Return the parsed settings `values` as arguments of `save_phase`. A new phase, None, needs a `split`."""
    if "split" in values or phase is None:
        return values | {"split": find_split(task, values.get("split"))}
    return values


def find_split(task: Task, name: str | None) -> Split:
    splits = {split.name: split for split in task.splits.all()}
    if name is None or name not in splits:
        received = "none" if name is None else quote_value(name)
        raise RuleViolationError(f"Invalid value for `split`: expected {format_examples(splits, 20)}; got {received}.")
    return splits[name]


def _find_classes(names: list[str]) -> list[ResourceClass]:
    classes = ResourceClass.objects.in_bulk()
    if unknown := [name for name in names if name not in classes]:
        raise RuleViolationError(
            f"Invalid value for `resource_classes`: the site has {format_examples(classes, 20)}; "
            f"got {format_examples(unknown)}."
        )
    return [classes[name] for name in names]
