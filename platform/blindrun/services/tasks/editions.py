"""Starting a new edition of a task: a draft from a new bundle, with the pages and settings of the earlier task."""

from pathlib import Path

from django.forms import model_to_dict

from blindrun.access.permissions import can_create_task, is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import Page, Phase, Task, User
from blindrun.models.tasks import SMOKE
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.output_limits import check_resource_classes, read_requirements
from blindrun.services.runs.resources import MAX_ALLOWED_MODELS, get_offered_classes
from blindrun.services.tasks.creation import create_task
from blindrun.services.tasks.hosting import overwrite_with_hosting
from blindrun.services.tasks.leak_checks import reject_new_leaks
from blindrun.services.tasks.participation_settings import PARTICIPATION_SETTING_LABELS
from blindrun.services.tasks.site_values import list_endpoint_names
from blindrun_tasks.errors import InputError
from blindrun_tasks.spec import parse_spec
from blindrun_tasks.spec.hosting import Hosting
from blindrun_tasks.validation.output_requirements import check_output_limits

_TASK_SETTINGS = ("terms", "approves_teams", "restricts_data", "shares_evaluator", *PARTICIPATION_SETTING_LABELS)
_PHASE_SETTINGS = (
    *("time_zone", "grace_minutes", "admits_late", "released"),
    *("final_runs", "quota", "daily_quota", "quota_per_track", "free_failures", "fault_refunds"),
)


def create_edition(
    user: User,
    previous: Task,
    path: Path,
    *,
    slug: str = "",
    title: str = "",
    keep_overview: bool = True,
    allow_disclosure: bool = False,
) -> tuple[Task, list[str]]:
    """Create a draft from the bundle at `path`, as the next edition of `previous`. Return it and notices.

    `title` replaces the bundle's. Without `keep_overview`, the overview page is the bundle's README. Teams, organisers,
    announcements and the phases' times are not copied. The bundle's hosting.yaml replaces copied values, and needs
    `allow_disclosure` to disclose more than they do.
    """
    require_permission(user, is_organiser, previous)
    require_permission(user, can_create_task)
    notices: list[str] = []

    def copy_previous(task: Task, hosting: Hosting) -> None:
        task.previous_edition = previous
        task.title = sanitise_for_database(" ".join(title.split())) or task.title
        for name in (*_TASK_SETTINGS, *["page"] * keep_overview):
            setattr(task, name, getattr(previous, name))
        # A figure's path must resolve to the image that the overview was written for.
        task.figures = task.figures | previous.figures if keep_overview else previous.figures | task.figures
        _copy_resources(previous, task, notices)
        if task.public_data:
            notices.append(
                f"Once this edition is published, anyone can download its training data under {task.data_licence}. "
                "Check that in Settings."
            )
        with reject_new_leaks(task) as leak_notices:
            task.save()
            Page.objects.bulk_create(Page(task=task, title=page.title, body=page.body) for page in previous.pages.all())
        phase_notices = _copy_phases(previous, task)
        notices.extend(leak_notices if "phases" in hosting.complete_sections else leak_notices + phase_notices)
        if hosting.spec.model_fields_set:
            notices.extend(overwrite_with_hosting(user, task, hosting, allow_disclosure=allow_disclosure))
        if names := ", ".join(name for name in list_endpoint_names(previous) if name not in list_endpoint_names(task)):
            notices.append(
                f"Model endpoints would see the new hidden inputs, so offer them again in Settings: {names}."
            )
        write_audit_entry(user, task, f"Copied the pages and settings of the earlier edition {previous.slug}.")
        write_audit_entry(user, previous, f"Started the new edition {task.slug}.")

    task, bundle_notices = create_task(user, path, slug=slug, configure=copy_previous)
    return task, bundle_notices + notices


def _copy_resources(previous: Task, task: Task, notices: list[str]) -> None:
    """Give `task` the limits, resource classes, runtimes and models of `previous`, as far as the new data allows."""
    limits = previous.spec.limits
    try:
        check_output_limits(limits, read_requirements(task, task.splits.all()))
    except InputError:
        limits = task.spec.limits
        notices.append("The earlier edition's limits are too low for the new test set, so the bundle's apply.")
    spec_data = task.spec_data | {"title": task.title, "limits": limits.model_dump(mode="json")}
    task.spec = parse_spec(spec_data, "The new edition")
    task.spec_data = task.spec.model_dump(mode="json")
    task.allowed_models = previous.allowed_models | task.allowed_models
    if len(task.allowed_models) > MAX_ALLOWED_MODELS:
        raise RuleViolationError(
            f"A task can allow at most {MAX_ALLOWED_MODELS} models; "
            f"the bundle and the earlier edition have {len(task.allowed_models)}."
        )
    for runtime in previous.runtimes.all():
        task.runtimes.create(**model_to_dict(runtime, exclude=["id", "task"]))
    task.resource_classes.set(previous.resource_classes.all())
    check_resource_classes(task, get_offered_classes(task))


def _copy_phases(previous: Task, task: Task) -> list[str]:
    """Replace the default phases of `task` with those of `previous` on the splits of the same name. Return notices.

    A test set with a new name keeps its phase, with the settings of the last earlier phase. No copy accepts prediction
    files, because its inputs would become downloadable when the task is published, before it has an opening time.
    """
    templates = list(previous.phases.select_related("split"))
    last_template = next((phase for phase in reversed(templates) if phase.split.name != SMOKE), Phase())
    splits = {split.name: split for split in task.splits.all()}
    plans = [(phase.name, splits[phase.split.name], phase) for phase in templates if phase.split.name in splits]
    for phase in task.phases.exclude(split__in=[split for _, split, _ in plans]).select_related("split"):
        is_name_taken = any(name.casefold() == phase.name.casefold() for name, _, _ in plans)
        plans.append((f"{phase.name} (new)" if is_name_taken else phase.name, phase.split, last_template))
    task.phases.all().delete()
    notices = []
    for name, split, template in plans:
        settings = {setting: getattr(template, setting) for setting in _PHASE_SETTINGS}
        if split.name == SMOKE:
            settings["accepts"] = template.accepts
        elif template.accepts != Phase.Accepts.IMAGES:
            notices.append(
                f"The phase “{name}” accepts only images. For prediction files, set its times and share its inputs."
            )
        task.phases.create(name=name, split=split, **settings)
    return notices
