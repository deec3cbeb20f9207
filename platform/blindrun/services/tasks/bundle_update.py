"""Updating an existing task from a pushed bundle."""

from pathlib import Path

from django.db.models import QuerySet

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.markdown import find_image_sources
from blindrun.models import Evaluator, Run, Split, SplitRevision, Task, User
from blindrun.models.tasks import SMOKE
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.output_limits import check_resource_classes, read_requirements, validate_bundle
from blindrun.services.runs.rescoring import get_rescorable_runs, lock_teams, rescore_split
from blindrun.services.runs.resources import get_offered_classes, pin_models
from blindrun.services.runs.scoring import get_scoring_config
from blindrun.services.tasks.bundle_merge import Merge, merge_values
from blindrun.services.tasks.creation import lock_task, save_tracks, store_evaluator, store_split, store_training_data
from blindrun.services.tasks.data_versions import (
    DataChange,
    clean_note,
    compare_training_data,
    format_announcement,
    record_version,
    withdraw_earlier_versions,
)
from blindrun.services.tasks.figures import store_figures
from blindrun.services.tasks.hosting import apply_changes, check_disclosures, get_declared_values, list_disclosures
from blindrun.services.tasks.leak_checks import precheck_leaks, reject_new_leaks
from blindrun.services.tasks.precomputed import save_precomputed, store_precomputed
from blindrun.services.tasks.site_values import OVERVIEW, TITLE, Values, read_site_values
from blindrun.services.tasks.splits import add_split, set_revision
from blindrun.storage import blobs
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.spec.hosting import Hosting
from blindrun_tasks.truth_revision import count_changed_labels
from blindrun_tasks.validation.output_requirements import fit_output_limits

PULL_HINT = "Get the site's files with `blindrun task pull TASK --bundle --overwrite`, and make your changes in those."


def update_from_bundle(
    user: User, task: Task, path: Path, *, note: str = "", allow_disclosure: bool = False, overwrite: bool = False
) -> list[str]:
    """Update `task` atomically from the bundle at `path`. Return the changes, followed by the validation notices.

    Disclosing more to teams needs `allow_disclosure`. Replacing a value that was changed on the site needs `overwrite`,
    unless the bundle was pulled after that change. Other training data is released as a new version, with `note`.
    """
    require_permission(user, is_organiser, task)
    note = clean_note(note)
    with open_bundle(path) as bundle:
        notices = validate_bundle(bundle, path)
        spec, page, hosting = bundle.spec, sanitise_for_database(bundle.readme), bundle.hosting
        figures, page_notices = store_figures(bundle)
        notices += page_notices
        earlier_archives = list(task.data_versions.values_list("archive", flat=True))
        train = blobs.find_equivalent_zip(store_training_data(bundle), earlier_archives)
        evaluator = store_evaluator(bundle, task) if spec.evaluator else None
        models = pin_models(spec.models, known=task.allowed_models)
        revisions = {name: store_split(bundle, name, train) for name in spec.splits}
        precomputed = store_precomputed(bundle)
    for split in task.splits.filter(name__in=revisions).select_related("revision"):
        old_revision, new_revision = split.revision, revisions[split.name]
        new_revision.inputs = blobs.find_equivalent_zip(new_revision.inputs, [old_revision.inputs])
        new_revision.truth = blobs.find_equivalent_zip(
            new_revision.truth, [old_revision.truth, *split.superseded_truths]
        )
    data_change = _prepare_data_change(task, spec, revisions, notices)
    is_reverted = data_change is not None and train in earlier_archives and not note
    if is_reverted and task.data_versions.values_list("from_bundle", flat=True).first() is False:
        raise RuleViolationError(
            f"The bundle still has training data that was revised on the site. {PULL_HINT} "
            "To release the earlier data again, give a note with --note."
        )

    data_texts = [note, format_announcement(data_change, note)] if data_change else []
    precheck_leaks(
        task,
        texts=[page, hosting.terms or "", *(hosting.pages or {}).values(), *data_texts],
        split_fields={
            name: {"revision": revision, "public_labels": spec.splits[name].public_labels}
            for name, revision in revisions.items()
        },
    )
    with reject_new_leaks(task) as overlaps:
        lock_task(task)
        lock_teams(task)
        splits = {split.name: split for split in task.splits.select_related("revision")}
        _reject_invalidating_changes(task, splits, spec, revisions)
        previous_values, disclosures = read_site_values(task), list_disclosures(task)
        merge = _merge_bundle(task, spec, page, models, hosting, overwrite=overwrite)
        merged = previous_values | merge.changes
        spec.title, page = merged[TITLE], merged[OVERVIEW]
        spec.limits = spec.limits.model_copy(update={name: merged["limits", name] for name, _ in spec.limits})
        models = {name: commit for name, commit in models.items() if ("models", name) in merge.changes}
        if merge.kept_keys or hosting.pages is None:  # pages that the bundle lacks can show earlier figures
            figures = _select_used_figures(task, page) | figures
        if spec.limits != task.spec.limits:
            omitted_splits = [split for name, split in splits.items() if name not in revisions]
            spec.limits = fit_output_limits(spec.limits, read_requirements(task, omitted_splits))
        scoring_changed = _get_scoring_key(task.spec, task.evaluator) != _get_scoring_key(spec, evaluator)
        # Before any team has a run, the data can be divided again, and then earlier versions have hidden items.
        is_replaced = not _get_team_runs(task).exists() and (
            _get_label_schema(task.spec) != _get_label_schema(spec)
            or any(
                splits[name].revision.inputs != revisions[name].inputs
                for name in splits.keys() & revisions.keys() - {SMOKE}
            )
        )
        is_comparable = evaluator is None and _get_label_schema(task.spec) == _get_label_schema(spec)
        differences = {
            "title": task.title != sanitise_for_database(spec.title),
            "page": task.page != page or task.figures != figures,
            "allowed models": task.allowed_models | models != task.allowed_models,
            "limits": task.spec.limits != spec.limits,
            "baselines": task.spec.baselines != spec.baselines,
            "evaluator" if evaluator else "labels, metrics and slices": scoring_changed,
        }
        changes = [f"Updated the {part}." for part, differs in differences.items() if differs]
        if scoring_changed:
            task.evaluator = evaluator
            if evaluator:
                evaluator.save()
        task.allowed_models |= models
        task.title, task.page, task.figures = sanitise_for_database(spec.title), page, figures
        spec_data = spec.model_dump(mode="json")
        task.spec_data = spec_data | {"splits": task.spec_data["splits"] | spec_data["splits"]}
        task.save()
        lock_task(task)
        save_tracks(task)
        if data_change:
            changes += record_version(user, task, data_change, note=note, from_bundle=True)
        elif splits[SMOKE].revision.train != train:
            raise RuleViolationError("The training data changed during this upload. Check it, and push again.")
        if is_replaced:
            changes += withdraw_earlier_versions(task, reason="The task's labels or test set were replaced.")
        if data_change:
            splits = {split.name: split for split in task.splits.select_related("revision")}
        for name, revision in revisions.items():
            if name in splits:
                changes += _update_split(splits[name], revision, spec, is_comparable=is_comparable)
            else:
                add_split(user, task, name, revision, spec)
                has_phase = any(phase.get_values().get("split") == name for phase in hosting.spec.phases.values())
                hint = "" if has_phase else " Add a phase for it on the task's Organise page."
                notices.append(f"Added the split “{name}”.{hint}")
        changes += save_precomputed(task, precomputed)
        for name, split in splits.items():
            has_stale_runs = get_rescorable_runs(split).exclude(truth=split.revision.truth).exists()
            if (scoring_changed or has_stale_runs) and (run_count := rescore_split(split)):
                changes.append(f"Rescoring {format_count(run_count, 'run')} on “{name}”.")
        changes += apply_changes(user, task, merge.changes, allow_disclosure=allow_disclosure)
        changes += check_disclosures(task, disclosures, is_allowed=allow_disclosure)
        merge.save_record(task, previous_values)
        notices = merge.list_notices() + notices
        check_resource_classes(task, get_offered_classes(task))
        write_audit_entry(user, task, " ".join(["Pushed a bundle.", *changes]))
    return changes + list(dict.fromkeys(notices + overlaps))


def _prepare_data_change(
    task: Task, spec: TaskSpec, revisions: dict[str, SplitRevision], notices: list[str]
) -> DataChange | None:
    """Return the change of the training data in `revisions`, if there is one, and set their smoke revision.

    A smoke split that the site already has, or has corrected, is replaced by the site's and follows the training data.
    """
    split, pushed = task.splits.select_related("revision").get(name=SMOKE), revisions[SMOKE]
    base = split.revision
    is_superseded = pushed.truth != base.truth and pushed.truth in split.superseded_truths
    is_known = is_superseded or (pushed.inputs, pushed.truth) == (base.inputs, base.truth)
    is_known &= _get_label_schema(task.spec) == _get_label_schema(spec)
    if is_known and is_superseded:
        notices.append("The bundle has an earlier smoke split, so the site's is kept. Download the bundle to get it.")
    change = None
    if pushed.train != base.train:
        change = compare_training_data(task, spec, base, pushed.train, smoke=None if is_known else pushed)
    if is_known:
        smoke = change.smoke if change else base
        revisions[SMOKE] = SplitRevision(train=pushed.train, inputs=smoke.inputs, truth=smoke.truth)
    return change


def _get_team_runs(task: Task) -> QuerySet[Run]:
    return task.runs.filter(team__is_trial=False, submission__precomputed=None)


def _merge_bundle(
    task: Task, spec: TaskSpec, page: str, models: dict[str, str], hosting: Hosting, *, overwrite: bool
) -> Merge:
    declared: Values = {TITLE: sanitise_for_database(spec.title), OVERVIEW: page}
    declared |= {("limits", name): value for name, value in spec.limits}
    declared |= {("models", name): commit for name, commit in models.items()}
    declared |= get_declared_values(task, hosting)
    return merge_values(task, declared, hosting.lock, complete_sections=hosting.complete_sections, overwrite=overwrite)


def _select_used_figures(task: Task, overview: str) -> dict[str, str]:
    """Return the stored figures of `task` that `overview` or one of its pages shows."""
    texts = [overview, *task.pages.values_list("body", flat=True)]
    sources = {source for text in texts for source in find_image_sources(text)}
    return {source: digest for source, digest in task.figures.items() if source in sources}


def _reject_invalidating_changes(
    task: Task, splits: dict[str, Split], spec: TaskSpec, revisions: dict[str, SplitRevision]
) -> None:
    """Raise RuleViolationError if `spec` or `revisions` would invalidate existing runs.

    Trial runs and precomputed results are ignored.
    """
    team_runs, omitted_names = _get_team_runs(task), splits.keys() - revisions.keys()
    is_schema_changed = _get_label_schema(task.spec) != _get_label_schema(spec)
    if is_schema_changed and team_runs.exists():
        raise RuleViolationError(
            "The bundle changes the kind, tracks or labels, which the existing runs depend on. "
            "Create a new task from it."
        )
    if is_schema_changed or splits[SMOKE].revision.train != revisions[SMOKE].train:
        part = "kind, tracks or labels" if is_schema_changed else "training data"
        # New training data is checked for leaks only against the bundle's splits. A retired one has no secrets.
        if omitted_names := {name for name in omitted_names if is_schema_changed or not splits[name].retired}:
            raise RuleViolationError(
                f"The bundle changes the {part}, "
                f"so it must also contain the split {format_examples(sorted(omitted_names))}."
            )
    for name in sorted(splits.keys() & revisions.keys() - {SMOKE}):
        split, hint = splits[name], "Rename the split in the bundle to add it as a new test set."
        if split.revision.inputs != revisions[name].inputs and team_runs.filter(phase__split=split).exists():
            raise RuleViolationError(f"The bundle changes the inputs of “{name}”, which runs have already used. {hint}")
        if revisions[name].truth in split.superseded_truths:
            raise RuleViolationError(
                f"The bundle still has the truth of “{name}” that was corrected on the site. {PULL_HINT}"
            )
        if split.public_labels != spec.splits[name].public_labels and team_runs.filter(phase__split=split).exists():
            raise RuleViolationError(f"The bundle changes public_labels of “{name}”, which already has runs. {hint}")


def _get_label_schema(spec: TaskSpec) -> object:
    """Return the kind and the labels of each track of `spec`, for equality comparison."""
    return spec.kind, {track.name: (track.kind, set(track.labels)) for track in spec.tracks}


def _get_scoring_key(spec: TaskSpec, evaluator: Evaluator | None) -> object:
    program = evaluator and (evaluator.image, evaluator.program, evaluator.command)
    return get_scoring_config(spec), program


def _update_split(split: Split, revision: SplitRevision, spec: TaskSpec, *, is_comparable: bool) -> list[str]:
    old, changes = split.revision, []
    if old.inputs != revision.inputs:
        changes.append(f"Replaced the split “{split}”.")
    elif old.truth != revision.truth and not is_comparable:
        changes.append(f"Replaced the truth of “{split}”.")
    elif old.truth != revision.truth:
        with blobs.open_unzipped(old.truth) as before, blobs.open_unzipped(revision.truth) as after:
            label_count = format_count(count_changed_labels(spec, before, after), "label")
        changes.append(f"Replaced the truth of “{split}”: {label_count} changed.")
    if changes:
        set_revision(split, revision)
    Split.objects.filter(pk=split.pk).update(public_labels=spec.splits[split.name].public_labels)
    return changes
