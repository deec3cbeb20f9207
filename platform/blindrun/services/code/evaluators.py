"""The image of an evaluator that is code: a runtime with the requirements of its program, which is mounted."""

from pathlib import Path
from typing import Any

from django.conf import settings

from blindrun.code.images import extend_config
from blindrun.code.requirements import read_requirements
from blindrun.core.errors import RuleViolationError
from blindrun.models import Task
from blindrun.services.code.assembly import assemble_image
from blindrun.services.code.dependencies import build_dependencies
from blindrun.services.code.runtimes import prepare_site_runtime, request_runtime
from blindrun.storage import blobs
from blindrun_tasks.errors import InputError

IMAGE_FIELDS = ("image", "parts", "architecture", "build_key")


def build_evaluator_image(program: Path, runtime_name: str, task: Task | None) -> dict[str, Any]:
    """Store the image for the directory `program`, and return the IMAGE_FIELDS of its `Evaluator`.

    With unchanged requirements and runtime, `task` keeps its image, so that a push causes no rescoring.
    """
    try:
        requirements_path = program / "requirements.txt"
        requirements = read_requirements(requirements_path) if requirements_path.is_file() else ""
        runtime = request_runtime(task, runtime_name)
        if not (runtime.parts or runtime.failure):
            prepare_site_runtime(runtime)
        if not runtime.parts:
            raise RuleViolationError(runtime.failure)
        # An upgrade of the site changes its runtimes, and must not change a task's scores.
        build_key = f"{runtime.name} {runtime.version if runtime.task_id else ''}\n{requirements}"
        if task and task.evaluator and task.evaluator.build_key == build_key:
            return {field: getattr(task.evaluator, field) for field in IMAGE_FIELDS}
        with blobs.create_scratch_directory() as directory:
            dependencies = build_dependencies(requirements, runtime, directory, max_bytes=settings.MAX_DEPENDENCY_BYTES)
            layers = list(filter(None, [dependencies.dependency_layer]))
            annotations = {"blindrun.lock": dependencies.lock}
            image = assemble_image(runtime, layers, directory, extend_config=extend_config, annotations=annotations)
            image.store_blobs()
    except InputError as error:
        raise RuleViolationError(f"evaluator/program: {error}") from None
    values = image.manifest, image.parts, runtime.environment["architecture"], build_key
    return dict(zip(IMAGE_FIELDS, values, strict=True))
