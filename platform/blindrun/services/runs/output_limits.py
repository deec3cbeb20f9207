"""Keeps a hosted task's limits and resource classes large enough for the predictions of all its splits."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from blindrun.core.errors import RuleViolationError
from blindrun.isolation.calls import read_dataset, run_with_truth
from blindrun.models import ResourceClass, Split, Task
from blindrun_tasks.bundle import check_bundle_with_limits
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.validation.output_requirements import MEGABYTE, PAGE_BYTES, RequiredOutput, compute_required_output


def validate_bundle(bundle: Bundle, path: Path) -> list[str]:
    """Check the `bundle` uploaded at `path`, raise the output limits in its spec as needed, and return the notices."""
    notices, bundle.spec.limits = read_dataset(partial(check_bundle_with_limits, bundle), path)
    return notices


def read_requirements(task: Task, splits: Iterable[Split]) -> dict[str, RequiredOutput]:
    """Return what each of the `splits` of `task` needs. It is unknown for a task with an evaluator."""
    return {
        split.name: run_with_truth(compute_required_output, task.spec, split.revision.truth, file_name=split.name)
        for split in (() if task.spec.evaluator else splits)
    }


def check_resource_classes(task: Task, classes: Iterable[ResourceClass]) -> None:
    """Raise RuleViolationError if one of `classes` has too little memory for the predictions of a split of `task`."""
    limits = task.spec.limits
    max_output_mb = limits.output_mb + limits.output_files * PAGE_BYTES / MEGABYTE
    memory_limits = [
        (resource_class.memory_mb, resource_class.name) for resource_class in classes if resource_class.memory_mb
    ]
    if not memory_limits or min(memory_limits)[0] > max_output_mb:
        return
    memory_mb, name = min(memory_limits)
    for split, required in read_requirements(task, task.splits.all()).items():
        if memory_mb < required.memory_mb:
            raise RuleViolationError(
                f"The resource class “{name}” has {memory_mb:,} MB of memory, but the predictions for the split "
                f"“{split}” of the task {task.slug} alone need {required.memory_mb:,} MB."
            )
