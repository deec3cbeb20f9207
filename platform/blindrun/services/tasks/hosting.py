"""Applying a bundle's hosting.yaml to a task, and writing it from one."""

from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError

from blindrun.access.permissions import can_create_task, has_downloads_started, is_organiser, require_permission
from blindrun.core.errors import DisclosureNotAllowedError, RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import Split, Task, User
from blindrun.models.tasks import SMOKE
from blindrun.services.audit import write_audit_entry
from blindrun.services.endpoints.administration import offer_endpoints
from blindrun.services.tasks import content, phases
from blindrun.services.tasks.bundle_merge import create_lock, merge_values
from blindrun.services.tasks.creation import create_task, lock_task
from blindrun.services.tasks.leak_checks import reject_new_leaks
from blindrun.services.tasks.participation_settings import clean_participation_settings
from blindrun.services.tasks.settings import (
    build_phase_fields,
    describe_phase,
    find_split,
    parse_phase_settings,
    update_settings,
)
from blindrun.services.tasks.site_values import (
    ENDPOINTS,
    TERMS,
    Values,
    list_endpoint_names,
    read_site_values,
    read_task_settings,
    record_initial_values,
)
from blindrun.services.tasks.splits import share_split
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.writers import write_text
from blindrun_tasks.spec.hosting import HOSTING_FILE, LOCK_FILE, Hosting, write_hosting

_LIVE_SCORES = "shows live scores"
_DOWNLOADABLE_NOW = "can be downloaded now"
_DOWNLOADABLE_LATER = "can be downloaded once its first phase opens"


def write_hosting_files(task: Task, root: Path) -> None:
    """Write hosting.yaml, its pages and hosting.lock of `task` into the bundle `root`. This checks no permission."""
    lock = create_lock(task)  # first, so that a concurrent change is a conflict and not an edit
    sections = {
        "settings": read_task_settings(task),
        "phases": {phase.name: describe_phase(phase) for phase in task.phases.select_related("split")},
        "downloads": {
            split.name: {"inputs": split.inputs_downloadable, "truth": split.truth_downloadable}
            for split in task.splits.exclude(name=SMOKE)
        },
        "endpoints": list_endpoint_names(task),
    }
    pages: dict[str, str] = {}
    for page in task.pages.all():
        pages.setdefault(page.title, page.body)
    write_hosting(root, sections, terms=task.terms, pages=pages)
    write_text(root / LOCK_FILE, [lock.model_dump_json(indent=1), "\n"])


def create_hosted_task(
    user: User,
    path: Path,
    *,
    slug: str = "",
    released: bool = False,
    published: bool = False,
    allow_disclosure: bool = False,
) -> tuple[Task, list[str]]:
    """Create a task from the bundle at `path` with its hosting.yaml. Return it and notices.

    With `released`, a phase shows live scores unless the file says otherwise. The file alone shows them, or offers
    endpoints, only with `allow_disclosure`, which a `published` task also needs for anything else that it discloses.
    """
    require_permission(user, can_create_task)
    notices: list[str] = []

    def apply_hosting(task: Task, hosting: Hosting) -> None:
        if not hosting.spec.model_fields_set:
            return
        disclosures, declared = list_disclosures(task), get_declared_values(task, hosting)
        if "phases" in hosting.spec.model_fields_set:
            task.phases.all().delete()
        for name in hosting.spec.phases:
            key = ("phases", name, "released")
            if declared.setdefault(key, released) and not (released or allow_disclosure):
                declared[key] = False
                notices.append(f"The phase “{name}” hides its scores, although {HOSTING_FILE} sets `released`.")
        if not allow_disclosure and (names := declared.pop(ENDPOINTS, None)):
            notices.append(f"The task does not offer the model endpoints in {HOSTING_FILE} yet: {', '.join(names)}.")
        changes = merge_values(task, declared, None, complete_sections=(), overwrite=True).changes
        apply_changes(user, task, changes, allow_disclosure=allow_disclosure)
        if released:
            disclosures |= {disclosure for disclosure in list_disclosures(task) if disclosure.endswith(_LIVE_SCORES)}
        notices.extend(
            check_disclosures(
                task,
                disclosures,
                is_allowed=allow_disclosure or not published,
                alternative=", or create the task as a draft",
            )
        )
        record_initial_values(task)

    task, bundle_notices = create_task(
        user, path, slug=slug, released=released, published=published, configure=apply_hosting
    )
    return task, bundle_notices + notices


def overwrite_with_hosting(user: User, task: Task, hosting: Hosting, *, allow_disclosure: bool) -> list[str]:
    """Apply all of `hosting` to the new edition `task`, in the caller's transaction. Return the changes."""
    require_permission(user, is_organiser, task)
    previous_values, disclosures = read_site_values(task), list_disclosures(task)
    declared = get_declared_values(task, hosting)
    merge = merge_values(task, declared, None, complete_sections=hosting.complete_sections, overwrite=True)
    changes = apply_changes(user, task, merge.changes, allow_disclosure=allow_disclosure)
    changes += check_disclosures(task, disclosures, is_allowed=allow_disclosure, alternative=", or tick the form's box")
    merge.save_record(task, previous_values)
    return changes


def get_declared_values(task: Task, hosting: Hosting) -> Values:
    """Return the values that `hosting` declares for `task`, with the keys of `read_site_values`."""
    spec, existing_phases = hosting.spec, {phase.name: phase for phase in task.phases.all()}
    settings = clean_participation_settings(spec.settings.get_values())
    if "resource_classes" in settings:
        settings["resource_classes"] = sorted(set(settings["resource_classes"]))
    values: Values = {("settings", name): value for name, value in settings.items()}
    for name, phase_settings in spec.phases.items():
        try:
            fields = parse_phase_settings(phase_settings.get_values(), existing_phases.get(name))
        except InputError as error:
            raise _create_phase_error(name, error) from None
        values["phases", name] = True
        values |= {("phases", name, field): value for field, value in fields.items()}
    for name, downloads in spec.downloads.items():
        values |= {("downloads", name, part): value for part, value in downloads.get_values().items() if name != SMOKE}
    if "endpoints" in spec.model_fields_set:
        values[ENDPOINTS] = sorted({name.lower() for name in spec.endpoints}) or None
    if hosting.terms is not None:
        values[TERMS] = sanitise_for_database(hosting.terms)
    return values | {("pages", title): sanitise_for_database(body) for title, body in (hosting.pages or {}).items()}


def apply_changes(user: User, task: Task, changes: Values, *, allow_disclosure: bool = False) -> list[str]:
    """Apply the `changes` to the values of hosting.yaml in the caller's transaction, and return a line for each."""
    require_permission(user, is_organiser, task)
    settings = _select_section(changes, "settings") | ({"terms": changes[TERMS]} if TERMS in changes else {})
    if settings:
        update_settings(user, task, **settings)
    lines = [f"Updated the settings: {', '.join(settings)}."] * bool(settings)
    if ENDPOINTS in changes:  # `check_disclosures` rejects an added one
        offer_endpoints(user, task, changes[ENDPOINTS] or [], accepts_disclosure=True)
        lines.append("Updated the model endpoints.")
    lines += _apply_pages(user, task, _select_section(changes, "pages"))
    for name, exists in _select_section(changes, "phases").items():
        if not exists:
            try:
                phases.delete_phase(user, task.phases.get(name=name))
            except InputError as error:
                raise RuleViolationError(
                    f"{HOSTING_FILE} lacks the phase “{name}”. {error} "
                    "To rename it, use `blindrun organise phase edit`."
                ) from None
            lines.append(f"Deleted the phase “{name}”.")
    # A phase that accepts prediction files needs its inputs shared, so sharing precedes phases and unsharing follows.
    downloads = {key[1]: _select_section(changes, *key[:2]) for key in changes if key[0] == "downloads"}
    with reject_new_leaks(task):  # once for all splits, because two that overlap can only be shared together
        for name, parts in downloads.items():
            if shared := [part for part, is_shared in parts.items() if is_shared]:
                fields = {f"{part}_downloadable": True for part in shared}
                Split.objects.filter(pk=find_split(task, name).pk).update(**fields)
                write_audit_entry(user, task, f"Teams can download the {' and '.join(shared)} of the split “{name}”.")
    for name in dict.fromkeys(key[1] for key in changes if key[0] == "phases" and changes.get(key[:2], True)):
        lines.append(_apply_phase(user, task, name, _select_section(changes, "phases", name), allow_disclosure))
    for name, parts in downloads.items():
        if not all(parts.values()):
            split = find_split(task, name)
            inputs, truth = parts.get("inputs", split.inputs_downloadable), parts.get("truth", split.truth_downloadable)
            share_split(user, split, inputs=inputs, truth=truth)
    lock_task(task)
    return lines + [f"Updated the downloads of the split “{name}”." for name in downloads]


def list_disclosures(task: Task) -> set[str]:
    """Return a statement for each setting of `task` that gives teams more than the defaults do."""
    conditions = {
        "teams get hidden runs without approval": not task.approves_teams,
        "unapproved teams can download data": not task.restricts_data,
        "teams can download the evaluator": task.shares_evaluator,
        "anyone can download the public data": task.public_data,
        "leaderboards show teams' names before publication": not task.anonymises_teams,
    }
    for endpoint in task.endpoints.all():
        conditions[f"whoever operates the endpoint “{endpoint}” at {endpoint.host} sees the hidden inputs"] = True
    for phase in task.phases.select_related("split"):
        conditions[f"the phase “{phase}” on “{phase.split}” {_LIVE_SCORES}"] = phase.released
    for split in task.splits.exclude(name=SMOKE).prefetch_related("phases"):
        has_phase = bool(split.phases.all())  # a new split with public labels discloses nothing by itself
        conditions[f"the labels of “{split}” are public"] = split.public_labels and has_phase
        for part, is_shared in (("inputs", split.inputs_downloadable), ("truth", split.truth_downloadable)):
            conditions[f"the {part} of “{split}” {_DOWNLOADABLE_LATER}"] = is_shared
            conditions[f"the {part} of “{split}” {_DOWNLOADABLE_NOW}"] = is_shared and has_downloads_started(split)
    return {statement for statement, is_true in conditions.items() if is_true}


def check_disclosures(
    task: Task, previous_disclosures: set[str], *, is_allowed: bool, alternative: str = ""
) -> list[str]:
    """Return a notice of what `task` discloses beyond `previous_disclosures`.

    Unless `is_allowed`, raise an error, whose hint ends with the clause `alternative`.
    """
    added = list_disclosures(task) - previous_disclosures
    # `list_disclosures` has both statements for a started download, so that postponing it needs no confirmation.
    implied = {
        statement.removesuffix(_DOWNLOADABLE_NOW) + _DOWNLOADABLE_LATER
        for statement in added
        if statement.endswith(_DOWNLOADABLE_NOW)
    }
    if not (statements := "; ".join(sorted(added - implied))):
        return []
    if not is_allowed:
        raise DisclosureNotAllowedError(
            f"With this bundle, {statements}. Nothing was changed. To confirm, add --allow-disclosure{alternative}."
        )
    return [f"With this bundle, {statements}."]


def _select_section(changes: Values, *prefix: str) -> dict[str, Any]:
    """Return the `changes` directly below `prefix`, by the last part of their keys."""
    return {key[-1]: value for key, value in changes.items() if key[:-1] == prefix}


def _apply_pages(user: User, task: Task, bodies: dict[str, str | None]) -> list[str]:
    lines = []
    for title, body in sorted(bodies.items(), key=lambda pair: pair[1] is not None):  # deletions make room
        page = task.pages.filter(title=title).first()
        if body is not None:
            content.save_page(user, task, page, title=title, body=body)
        elif page:
            content.delete_page(user, page)
        lines.append(f"{'Deleted' if body is None else 'Updated' if page else 'Added'} the page “{title}”.")
    return lines


def _apply_phase(user: User, task: Task, name: str, values: dict[str, Any], allow_disclosure: bool) -> str:
    phase = task.phases.filter(name=name).first()
    try:
        fields = build_phase_fields(task, phase, values)
        phases.save_phase(user, task, phase, name=name, accept_exposure=allow_disclosure, **fields)
    except (InputError, ValidationError) as error:
        raise _create_phase_error(name, error) from None
    return f"Updated the phase “{name}”: {', '.join(values)}." if phase else f"Added the phase “{name}”."


def _create_phase_error(name: str, error: Exception) -> RuleViolationError:
    return RuleViolationError(f"{HOSTING_FILE}, phase “{name}”: {error}")
