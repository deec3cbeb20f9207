"""Creating a task from a bundle, and storing the bundle's data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.db import IntegrityError, transaction
from django.utils.text import slugify

from blindrun.access.permissions import can_create_task, require_permission
from blindrun.core.errors import RuleViolationError, SlugTakenError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import Evaluator, Phase, Split, SplitRevision, Task, Track, User
from blindrun.models.tasks import SMOKE
from blindrun.services.audit import write_audit_entry
from blindrun.services.code.evaluators import build_evaluator_image
from blindrun.services.images.registration import check_image
from blindrun.services.runs.output_limits import check_resource_classes, validate_bundle
from blindrun.services.runs.resources import get_offered_classes, pin_models
from blindrun.services.tasks.figures import store_figures
from blindrun.services.tasks.leak_checks import reject_new_leaks
from blindrun.services.tasks.precomputed import save_precomputed, store_precomputed
from blindrun.services.tasks.site_values import record_initial_values
from blindrun.storage import blobs
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.kinds.evaluator import find_evaluator
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.spec.hosting import Hosting


def create_task(
    user: User,
    path: Path,
    *,
    slug: str = "",
    released: bool = False,
    published: bool = False,
    approves_teams: bool = True,
    configure: Callable[[Task, Hosting], None] | None = None,
) -> tuple[Task, list[str]]:
    """Create a task from the bundle at `path`, with a phase for each test split.

    Return it and the validation notices. `configure` receives the new task and the bundle's hosting.yaml, which only
    it applies, inside the transaction that creates the task.
    """
    require_permission(user, can_create_task)
    with open_bundle(path) as bundle:
        notices = validate_bundle(bundle, path)
        spec, page, hosting = bundle.spec, bundle.readme, bundle.hosting
        figures, page_notices = store_figures(bundle)
        evaluator = store_evaluator(bundle) if spec.evaluator else None
        train, models = store_training_data(bundle), pin_models(spec.models)
        revisions = {name: store_split(bundle, name, train) for name in spec.splits}
        precomputed = store_precomputed(bundle)

    with transaction.atomic():
        slug = slug or slugify(spec.title)[:60].strip("-") or "task"
        if evaluator:
            evaluator.save()
        try:
            task = Task.objects.create(
                evaluator=evaluator,
                allowed_models=models,
                slug=slug,
                published=published,
                approves_teams=approves_teams,
                title=sanitise_for_database(spec.title),
                page=sanitise_for_database(page),
                spec_data=spec.model_dump(mode="json"),
            )
        except IntegrityError:
            raise SlugTakenError(f"There is already a task at /tasks/{slug}/. Choose another short name.") from None
        task.organisers.add(user)
        write_audit_entry(user, task, "Created the task.")
        save_tracks(task)
        task.data_versions.create(number=task.data_version, archive=train)
        for name, revision in revisions.items():
            revision.save()
            public_labels = spec.splits[name].public_labels
            split = Split.objects.create(task=task, name=name, revision=revision, public_labels=public_labels)
            if name != SMOKE:
                Phase.objects.create(task=task, name=name.capitalize(), split=split, released=released)
        check_resource_classes(task, get_offered_classes(task))
        with reject_new_leaks(task):
            task.figures = figures
            task.save(update_fields=["figures"])
        record_initial_values(task)
        if configure:
            configure(task, hosting)
        save_precomputed(task, precomputed)
    return task, notices + page_notices


def save_tracks(task: Task) -> None:
    spec = task.spec
    task.tracks.exclude(name__in=[track.name for track in spec.tracks]).delete()
    for track in spec.tracks:
        ranking = {"metrics": track.metrics, "higher_is_better": spec.is_higher_better(track.metrics[0])}
        Track.objects.update_or_create(
            task=task, name=track.name, defaults={"title": sanitise_for_database(track.title), **ranking}
        )


def lock_task(task: Task) -> None:
    """Lock and reload `task`. Take this lock to change its settings, splits or phases, and before any team's lock."""
    task.refresh_from_db(from_queryset=Task.objects.select_for_update(no_key=True))
    task.__dict__.pop("spec", None)


def store_training_data(bundle: Bundle) -> str:
    return blobs.store_zip(bundle.train_dir, bundle.train_dir.rglob("*"))


def store_split(bundle: Bundle, name: str, train: str) -> SplitRevision:
    """Store the inputs and truth of the split `name`.

    Return an unsaved revision, with `train` as its training digest.
    """
    return store_split_directory(bundle.split_dir(name), train)


def store_split_directory(split_directory: Path, train: str) -> SplitRevision:
    input_directory = split_directory / "input"
    return SplitRevision(
        train=train,
        inputs=blobs.store_zip(input_directory, input_directory.rglob("*")),
        truth=blobs.store_zip(
            split_directory, (path for path in split_directory.rglob("*") if not path.is_relative_to(input_directory))
        ),
    )


def store_evaluator(bundle: Bundle, task: Task | None = None) -> Evaluator:
    """Validate and store the evaluator of `bundle`, pin its models in the spec, and return its unsaved record.

    A model without a revision keeps the commit that it has in the existing `task`.
    """
    assert bundle.spec.evaluator is not None
    previous = task.spec.evaluator if task else None
    commits = pin_models(bundle.spec.evaluator.models, known=pin_models(previous.models if previous else ()))
    bundle.spec.evaluator.models = [f"{name}@{commit}" for name, commit in sorted(commits.items())]
    evaluator = find_evaluator(bundle)
    if evaluator.image:
        image_fields = _store_evaluator_image(evaluator.image, has_command=bool(evaluator.command))
    else:
        assert evaluator.program is not None
        image_fields = build_evaluator_image(evaluator.program, bundle.spec.evaluator.runtime, task)
    return Evaluator(
        convention=evaluator.convention,
        **image_fields,
        program=blobs.store_zip(evaluator.program, evaluator.program.rglob("*")) if evaluator.program else "",
        command=sanitise_for_database(evaluator.command),
    )


def _store_evaluator_image(archive: Path, *, has_command: bool) -> dict[str, Any]:
    try:
        info = check_image(archive)
    except RuleViolationError as error:
        raise RuleViolationError(f"evaluator/{archive.name}: {error}") from None
    if not (has_command or info.has_default_command):
        raise RuleViolationError("The evaluator's image has no ENTRYPOINT or CMD, so set its command in task.yaml.")
    return {"image": blobs.store_blob(archive), "architecture": info.architecture}
