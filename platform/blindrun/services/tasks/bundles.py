"""Writing a hosted task as a bundle."""

from pathlib import Path

from blindrun.models import Split, Task
from blindrun.services.tasks.precomputed import write_precomputed
from blindrun.storage import blobs
from blindrun_tasks.bundle import write_metadata
from blindrun_tasks.spec import parse_spec
from blindrun_tasks.spec.bundle_layout import Bundle


def write_task_bundle(
    task: Task, splits: list[Split], root: Path, *, with_evaluator: bool, with_precomputed: bool = False
) -> None:
    """Write `task` with `splits`, which include smoke, to the new directory `root`. This checks no permission."""
    spec = task.spec_data | {"title": task.title}
    spec["models"] = [f"{name}@{commit}" for name, commit in sorted(task.allowed_models.items())]
    spec["splits"] = {split.name: {"public_labels": split.public_labels} for split in splits}
    write_metadata(bundle := Bundle(root, parse_spec(spec), task.page))
    blobs.extract_zip(splits[0].revision.train, bundle.train_dir)
    for path, digest in task.figures.items():
        blobs.copy_blob(digest, root / path)
    for split in splits:
        blobs.extract_zip(split.revision.truth, bundle.split_dir(split.name))
        blobs.extract_zip(split.revision.inputs, bundle.get_input_directory(split.name))
    if with_precomputed:
        write_precomputed(bundle, splits)
    if with_evaluator and (evaluator := task.evaluator):
        if not evaluator.parts:  # or it is built from the program
            blobs.copy_blob(evaluator.image, root / "evaluator" / "image.tar")
        if evaluator.program:
            blobs.extract_zip(evaluator.program, root / "evaluator" / "program")
