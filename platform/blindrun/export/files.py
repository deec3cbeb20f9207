"""The files of a phase that an organiser downloads by name."""

from io import BytesIO

from blindrun.access.permissions import RequestUser, is_organiser, require_permission
from blindrun.core.errors import NotFoundError
from blindrun.export.jobs import find_current_predictions, open_job_archive
from blindrun.export.paper import get_paper_file_builders, write_paper_files
from blindrun.export.predictions import list_all_predictions
from blindrun.models import Phase, ResultsSnapshot
from blindrun.services.tasks.downloads import Download
from blindrun.storage import blobs
from blindrun.storage.streams import open_chunks, stream_zip

ZIP_NAMES = ("paper.zip", "predictions.zip")


def open_export_file(user: RequestUser, phase: Phase, name: str) -> Download:
    """Return the file `name` of `phase`. predictions.zip is compressed as it is read, unless a job has built it."""
    require_permission(user, is_organiser, phase.task)
    if name == "predictions.zip":
        if job := find_current_predictions(phase):
            return open_job_archive(job)
        return Download(open_chunks(stream_zip(list_all_predictions(user, phase))), f"{phase.task.slug}-{name}")
    if name == "paper.zip":
        with blobs.create_scratch_directory() as directory:
            write_paper_files(user, phase, directory)
            return Download(blobs.create_temporary_zip(directory, directory.rglob("*")), f"{phase.task.slug}-{name}")
    if (build := get_paper_file_builders(user, phase).get(name)) is None:
        raise NotFoundError
    return Download(BytesIO(build()), f"{phase.task.slug}-{name}")


def open_snapshot(user: RequestUser, snapshot: ResultsSnapshot) -> Download:
    task = snapshot.phase.task
    require_permission(user, is_organiser, task)
    return Download(blobs.open_blob(snapshot.archive), f"{task.slug}-results-{snapshot.archive[:12]}.zip")
