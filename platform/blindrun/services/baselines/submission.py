"""Submitting a task's baselines. An organiser requests them, and a background job builds and submits them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError, transaction

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import BaselineRequest, Image, Phase, Submission, Task, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.baselines.commands import (
    BaselineRequirements,
    build_stage_commands,
    get_requirements,
    needs_training_stage,
)
from blindrun.services.baselines.progress import get_baseline_progress, get_latest_runs, is_active_or_finished
from blindrun.services.endpoints.administration import resolve_endpoint
from blindrun.services.images.baseline_images import ImageSize
from blindrun.services.images.registration import add_image
from blindrun.services.images.site_images import get_site_archive
from blindrun.services.runs.resources import pin_models, resolve_resource_class
from blindrun.services.runs.stages import USABLE_STATES
from blindrun.services.submissions.creation import submit
from blindrun.services.tasks.precomputed import get_baseline_teams
from blindrun.services.teams.membership import lock_team
from blindrun_runners.errors import RunnerError
from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.spec import BaselineSpec

logger = logging.getLogger(__name__)


@transaction.atomic
def request_baselines(user: User, phase: Phase, *, names: Sequence[str] = ()) -> None:
    """Request sandboxed runs of the baselines `names` in `phase`, by default all.

    Those that are active or finished are skipped, so repeating the call has no effect.
    """
    require_permission(user, is_organiser, phase.task)
    spec = phase.task.spec
    if not spec.baselines:
        raise RuleViolationError(
            "This task defines no baselines. List them under `baselines` in its task.yaml, and push it again."
        )
    requested_names = [get_baseline(phase.task, name).name for name in names]
    subject = f"the baseline {', '.join(requested_names)}" if names else "the baselines"
    write_audit_entry(user, phase.task, f"Ran {subject} in “{phase}”.")
    failed_requests = phase.baseline_requests.exclude(failure="")
    (failed_requests.filter(name__in=requested_names) if names else failed_requests).delete()
    requests = [
        BaselineRequest(phase=phase, name=progress.baseline.name, user=user)
        for progress in get_baseline_progress(phase)
        if progress.is_due and (not names or progress.baseline.name in requested_names)
    ]
    BaselineRequest.objects.bulk_create(requests, ignore_conflicts=True)


def get_baseline(task: Task, name: str) -> BaselineSpec:
    """Return the baseline `name` of `task`. Raise RuleViolationError if there is none."""
    if baseline := task.baselines.get(name.lower()):
        return baseline
    names = format_examples([baseline.name for baseline in task.spec.baselines], 100) or "none"
    raise RuleViolationError(f"This task has no baseline {quote_value(name)}. Its baselines: {names}.")


def submit_requested_baselines() -> None:
    """Process the pending baseline requests. Each is stored until it is processed, so a restart resumes it."""
    valid_requests: list[tuple[BaselineRequest, BaselineSpec, BaselineRequirements]] = []
    for request in BaselineRequest.objects.filter(failure="").select_related("user", "phase__task"):
        with _record_failure(request):
            valid_requests.append((request, *_check_request(request)))
            _update_request(request, step="Waiting for other baselines")
    images: dict[ImageSize, Path | RunnerError] = {}
    # Start with the small image, which builds much faster than the full one.
    for request, baseline, requirements in sorted(valid_requests, key=lambda item: item[2].torch):
        with _record_failure(request):
            models = _pin_required_models(requirements, request.phase.task)
            size = ImageSize.FULL if requirements.torch else ImageSize.SMALL
            if size not in images:
                images[size] = _get_archive_or_error(size, request)
            if isinstance(archive := images[size], RunnerError):
                raise archive
            _update_request(request, step="Storing the image")
            is_staged = needs_training_stage(baseline, requirements)
            submit_baseline(request.user, request.phase, baseline, archive, models=models, training_stage=is_staged)
            request.delete()


def submit_baseline(
    user: User,
    phase: Phase,
    baseline: BaselineSpec,
    archive: Path,
    *,
    models: Mapping[str, str] | None = None,
    training_stage: bool = False,
) -> Submission:
    """Submit `baseline` as its own team, or return its active or finished submission.

    `models` maps names to commits. With `training_stage`, the smoke and hidden runs load one trained system.
    """
    require_permission(user, is_organiser, phase.task)
    task, name = phase.task, baseline.name
    team = get_baseline_teams(task.pk, [name])[name]
    image, command = add_image(user, team, archive), baseline.build_command(task.spec.positives)
    submit_image = partial(
        submit,
        user,
        team,
        phase,
        image,
        resources=baseline.resources or "",
        baseline_models=models,
        endpoint=baseline.endpoint or "",
    )
    with transaction.atomic():
        lock_team(team.pk)
        if (run := get_latest_runs(phase).get(name)) and is_active_or_finished(run):
            return run.submission
        if not training_stage:
            return submit_image(command=command, name=name, baseline_command=command)
        training_command, prediction_command = build_stage_commands(baseline, task.spec.positives)
        stage = _find_training_stage(phase, image, training_command, models or {}) or submit_image(
            command=training_command, name=f"{name} (training)", training=True
        )
        return submit_image(command=prediction_command, name=name, baseline_command=command, parent=stage.pk)


def _find_training_stage(phase: Phase, image: Image, command: str, models: Mapping[str, str]) -> Submission | None:
    """Return an active or finished training stage with these parameters, from any phase of the task, or None."""
    stages = image.submissions.filter(
        kind=Submission.Kind.TRAINING,
        command=command,
        files_deleted=False,
        disqualification=None,
        archived=False,
        runs__state__in=USABLE_STATES,
        runs__revision__train=phase.split.revision.train,
    )
    return next((stage for stage in stages.order_by("-id") if stage.mounted_models == models), None)


def _check_request(request: BaselineRequest) -> tuple[BaselineSpec, BaselineRequirements]:
    task: Task = request.phase.task
    baseline = next((candidate for candidate in task.spec.baselines if candidate.name == request.name), None)
    if baseline is None:
        raise RuleViolationError("The task no longer defines this baseline.")
    resolve_resource_class(task, baseline.resources or "")
    resolve_endpoint(task, baseline.endpoint or "")
    requirements = get_requirements(baseline)
    if requirements.endpoint and not baseline.endpoint:
        raise RuleViolationError(
            f"{baseline.system} needs a model endpoint. Give this baseline an `endpoint` in task.yaml."
        )
    # In a task that mixes kinds, a system predicts the tracks whose kind it supports.
    if not task.spec.evaluator and set(task.spec.kinds).isdisjoint(requirements.kinds):
        raise RuleViolationError(
            f"{baseline.system} supports {', '.join(requirements.kinds)} tasks; "
            f"this task's kind is {' and '.join(task.spec.kinds)}."
        )
    return baseline, requirements


def _pin_required_models(requirements: BaselineRequirements, task: Task) -> dict[str, str]:
    # A path refers to a model in the bundle's resources, which every run can read.
    model_names = [name for name in requirements.models if not name.startswith(("/", "$trainDataset/"))]
    try:
        return pin_models(model_names, known=task.allowed_models)
    except RuleViolationError as error:
        raise RuleViolationError(
            f"{error} If the task's Settings allow the model, the baseline uses that commit."
        ) from None


def _get_archive_or_error(size: ImageSize, request: BaselineRequest) -> Path | RunnerError:
    """Return the archive of the baseline image of `size`, and build it unless the admin has supplied one.

    An error is returned instead of raised, so that a failed build is not repeated for each baseline.
    """
    try:
        return get_site_archive(size, on_status=lambda step: _update_request(request, step=step))
    except RunnerError as error:
        return RunnerError(f"{error} Then run the baselines again.")


def _update_request(request: BaselineRequest, **fields: str) -> None:
    BaselineRequest.objects.filter(pk=request.pk).update(
        **{key: sanitise_for_database(text) for key, text in fields.items()}
    )


@contextmanager
def _record_failure(request: BaselineRequest) -> Iterator[None]:
    """Store an exception of the block as the `failure` of `request`. Database connection errors propagate."""
    try:
        yield
    except (InputError, RunnerError) as error:
        _update_request(request, failure=str(error))
    except PermissionDenied:
        _update_request(
            request, failure="The user who requested it is no longer an organiser. Run the baselines again."
        )
    except OperationalError, InterfaceError:
        raise
    except Exception:
        logger.exception("Submitting the baseline of request %s failed.", request.pk)
        _update_request(
            request, failure="Submitting it failed with a platform error; see the site's log. Run the baselines again."
        )
