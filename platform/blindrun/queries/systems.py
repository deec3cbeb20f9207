"""A system's description and files, for its team and the organisers, or for anyone once it is published."""

from dataclasses import asdict, dataclass, field
from functools import lru_cache

from django.conf import settings
from django.db.models import QuerySet

from blindrun.access.permissions import RequestUser, can_view_submission, require_registration
from blindrun.access.visibility import get_attributable_submissions, is_attributable
from blindrun.core.errors import NotFoundError, RuleViolationError, WithdrawnError
from blindrun.core.schemas.systems import Stage, SystemFile, SystemOut, SystemSummaryOut
from blindrun.models import Image, PublishedSystem, RunState, Submission, Task
from blindrun.models.tasks import SMOKE
from blindrun.queries.tombstones import create_missing_link_error
from blindrun.services.images.image_download import measure_image, open_image
from blindrun.services.runs.data_versions import is_data_available
from blindrun.services.runs.stages import get_lineage
from blindrun.services.submissions.details import get_details
from blindrun.services.submissions.publication import find_publication
from blindrun.services.tasks.downloads import Download
from blindrun.services.tasks.preparation import read_input_fields
from blindrun.storage import blobs
from blindrun_runners.job import SandboxLimits, is_team_revision
from blindrun_tasks.declarations.kinds import InputLayout
from blindrun_tasks.spec import TaskLimits

_read_input_fields = lru_cache(maxsize=256)(read_input_fields)


@dataclass
class System:
    """`submission` with its earlier stages. `files` maps each file's name to an image or to a blob's digest."""

    submission: Submission
    publication: PublishedSystem | None
    stages: list[Stage] = field(default_factory=list)
    files: dict[str, Image | str] = field(default_factory=dict)

    def describe(self) -> SystemOut:
        task = self.submission.team.task
        has_items = task.spec.kind_declaration.input_layout is InputLayout.ITEMS
        return SystemOut(
            **summarise_system(self.submission, self.publication).model_dump(),
            input_fields=_read_input_fields(task.splits.get(name=SMOKE).revision.inputs) if has_items else None,
            stages=self.stages,
            files={name: _describe_file(source) for name, source in self.files.items()},
        )

    def open_file(self, name: str) -> Download:
        if (source := self.files.get(name)) is None:
            raise NotFoundError
        file = open_image(source) if isinstance(source, Image) else blobs.open_blob(source)
        return Download(file, f"submission-{self.submission.pk}-{name}")

    def add_file(self, name: str, source: Image | str) -> str:
        """Add `source` as `name` unless it has been added, and return its name."""
        name = next((known_name for known_name, known in self.files.items() if known == source), name)
        self.files[name] = source
        return name


def load_own_system(user: RequestUser, submission: Submission) -> System:
    """Return the system of `submission`, which `user` can view. A copy needs access to its original too."""
    if not can_view_submission(user, original := submission.origin or submission):
        raise RuleViolationError("This system is from an earlier edition, and only its organisers can download it.")
    if original.team.edition:
        raise RuleViolationError("This system is a copy of a deleted submission, so it can be run but not downloaded.")
    if original.image is None:
        raise RuleViolationError(f"Submission {submission.pk} is a predictions file, so it has no image or code.")
    try:
        require_registration(user, original.team.task)
    except RuleViolationError:
        return _load_system(original, find_publication(original), with_output=False)
    return _load_system(original, find_publication(original), with_output=True)


def get_publication(key: str) -> PublishedSystem:
    if publication := PublishedSystem.objects.select_related("submission__team__task").filter(key=key).first():
        return publication
    raise create_missing_link_error(key)


def load_published_system(publication: PublishedSystem) -> System:
    """Return what anyone may download of `publication`. Raise WithdrawnError if that is nothing."""
    task = publication.submission.team.task
    if publication.withdrawn_at:
        raise WithdrawnError(f"This system was withdrawn on {publication.withdrawn_at:%Y-%m-%d}.")
    if not task.published:
        raise WithdrawnError("This system is unavailable, because its task is no longer public.")
    if not is_attributable(publication.submission):
        raise WithdrawnError("This system is unavailable until its phase's results are published: teams are anonymous.")
    return _load_system(publication.submission, publication, with_output=not has_restricted_training_data(task))


def has_restricted_training_data(task: Task) -> bool:
    """Return whether the training data of `task` needs approval or accepted terms. A model can contain that data."""
    return task.restricts_data or bool(task.terms)


def get_task_publications(task: Task) -> QuerySet[PublishedSystem]:
    publications = PublishedSystem.objects.filter(submission__in=get_attributable_submissions(task), withdrawn_at=None)
    return publications.select_related("submission__team__task", "submission__details")


def summarise_system(submission: Submission, publication: PublishedSystem | None) -> SystemSummaryOut:
    return SystemSummaryOut(
        **get_details(submission).model_dump(),
        submission=submission.pk,
        task=submission.team.task.slug,
        team=submission.team.name,
        name=str(submission),
        url=settings.SITE_URL + publication.get_absolute_url() if publication else None,
        licence=publication.licence if publication else "",
        published_at=publication.created_at if publication else None,
    )


def _load_system(submission: Submission, publication: PublishedSystem | None, *, with_output: bool) -> System:
    """Return the system of `submission`. With `with_output`, it has the output of its last training stage.

    No other output is ever included: those of the other stages derive from a test set.
    """
    system, lineage = System(submission, publication), get_lineage(submission)
    training_stage = next((stage for stage in lineage if stage.kind == Submission.Kind.TRAINING), None)
    task_limits = SandboxLimits(**submission.team.task.spec_data["limits"])
    for index, stage in enumerate(lineage):
        if stage.image is None or stage.files_deleted or not stage.image.is_ready:
            raise RuleViolationError(f"The image of submission {stage.pk} is not uploaded or built, or was deleted.")
        prefix = f"stage-{len(lineage) - index}-" if index else ""
        output = _find_training_output(stage) if with_output and stage is training_stage else None
        uploaded_models = {name: digest for name, digest in stage.mounted_models.items() if is_team_revision(digest)}
        limits = asdict(stage.resource_class.override_limits(task_limits))
        description = Stage(
            submission=stage.pk,
            is_training=stage.kind == Submission.Kind.TRAINING,
            image=system.add_file(f"{prefix}image.tar", stage.image),
            code=system.add_file(f"{prefix}code.zip", stage.code_archive.digest) if stage.code_archive else None,
            command=stage.command,
            models={name: commit for name, commit in stage.mounted_models.items() if name not in uploaded_models},
            uploaded_models={
                name: system.add_file(f"model-{name.rpartition('/')[2]}.tar", digest)
                for name, digest in uploaded_models.items()
            },
            endpoint=stage.endpoint,
            gpus=stage.resource_class.gpus,
            limits=TaskLimits.model_construct(**{name: limits[name] for name in TaskLimits.model_fields}),
            output=system.add_file(f"{prefix}output.tar", output) if output else None,
        )
        system.stages.insert(0, description)
    return system


def _find_training_output(stage: Submission) -> str | None:
    """Return the digest of the output of `stage`, or None if its training data, which it can contain, is withdrawn."""
    run = stage.runs.filter(hidden=False, state=RunState.FINISHED).last()
    return run.predictions if run and is_data_available(run) else None


def _describe_file(source: Image | str) -> SystemFile:
    if isinstance(source, Image):
        return SystemFile(size=measure_image(source), sha256="" if source.parts else source.archive)
    return SystemFile(size=blobs.get_size(source), sha256=source)
