"""The `task` commands: list, show, pull and push."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, CommandGroup, SlugArgument, create_client, create_task_client, format_table
from blindrun.client.terminal import format_datetime, print_result, print_status
from blindrun_tasks.core.formatting import format_count, format_examples

if TYPE_CHECKING:
    from blindrun.core.schemas.tasks import PhaseOut, ResourceClassOut

app = typer.Typer(
    name="task", help="List tasks, download a starter kit, or upload a bundle.", no_args_is_help=True, cls=CommandGroup
)


@app.command("list")
def list_tasks(as_json: AsJson = False) -> None:
    """List the site's tasks."""
    from blindrun.core.schemas.tasks import TaskSummaryOut

    tasks = create_client().get_all("tasks", TaskSummaryOut)
    rows = (
        [task.slug, task.title, "archived" if task.archived else "" if task.published else "draft"] for task in tasks
    )
    print_result(
        {"tasks": tasks},
        format_table(["task", "title", ""], rows, empty_message="The site has no tasks yet."),
        as_json=as_json,
    )


@app.command()
def show(slug: SlugArgument, as_json: AsJson = False) -> None:
    """Show a task's phases, your deadlines and quota, its models and its announcements."""
    from blindrun.core.schemas.tasks import AnnouncementOut, TaskOut

    client, path = create_task_client(slug)
    task = client.get(path, TaskOut)
    announcements = client.get_all(f"{path}/announcements", AnnouncementOut)
    phase_header = ["phase", "name", "accepts", "opens", "closes", "runs left"]
    sections = [
        task.title,
        format_table(phase_header, map(_get_phase_row, task.phases), empty_message="The task has no test set yet."),
    ]
    if quota_rows := [row for phase in task.phases for row in _get_quota_rows(phase)]:
        quota_header = ["phase", "--track", "runs left", "today", "next run"]
        sections.append(format_table(quota_header, quota_rows, empty_message=""))
    if len(task.tracks) > 1:
        track_rows = ([track.name, track.metrics[0], track.title] for track in task.tracks)
        sections.append(format_table(["--track", "ranked by", "title"], track_rows, empty_message=""))
    sections += [
        f"`blindrun data pull {slug} --inputs {split.name}` downloads the inputs of {split.name}."
        for split in task.splits
        if split.inputs_downloadable and not split.truth_downloadable
    ]
    class_rows = map(_get_resource_class_row, task.resource_classes)
    sections.append(
        format_table(
            ["--resources", "GPUs", "CPUs", "MB", "seconds"],
            class_rows,
            empty_message="The task offers no resource classes.",
        )
    )
    if gpu_rows := [row for resource_class in task.resource_classes for row in _get_gpu_rows(resource_class)]:
        gpu_header = ["--resources", "GPU", "MB", "compute capability", "driver", "CUDA up to"]
        sections.append(format_table(gpu_header, gpu_rows, empty_message=""))
    sections.append(
        format_table(
            ["--model", "commit"], task.allowed_models.items(), empty_message="The task has no models to mount."
        )
    )
    if task.endpoints:
        endpoint_rows = (
            [endpoint.name, endpoint.model, endpoint.token_budget, endpoint.smoke_token_budget, endpoint.description]
            for endpoint in task.endpoints
        )
        endpoint_header = ["--endpoint", "model", "tokens a run", "in a smoke run", ""]
        sections.append(format_table(endpoint_header, endpoint_rows, empty_message=""))
    if task.registration_questions:
        question_rows = (
            [question.key, "yes" * question.required, question.label, " / ".join(question.allowed_answers)]
            for question in task.registration_questions
        )
        sections.append(format_table(["--answer", "required", "question", "choices"], question_rows, empty_message=""))
    if task.data_licence:
        sections.append(f"Data licence: {task.data_licence}" + " (`task pull` needs no team)" * task.public_data)
    if task.contact_email:
        sections.append(f"Contact: {task.contact_email}")
    sections += [
        f"{format_datetime(announcement.created_at)}: {announcement.title}\n{announcement.body}"
        for announcement in announcements
    ]
    print_result(task.get_received_json() | {"announcements": announcements}, "\n\n".join(sections), as_json=as_json)


@app.command()
def pull(
    slug: SlugArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIRECTORY", help="The output directory. Default: ./TASK.")
    ] = None,
    bundle: Annotated[
        bool, typer.Option("--bundle", help="Download the bundle instead. Organisers get its hidden data too.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace local files that differ from the site's.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Download and unpack a task's starter kit. Existing files are kept, unless you pass --overwrite."""
    from blindrun.client import bundles

    # An organiser's bundle has the hidden labels, so keep it out of the directory that is built and shared.
    output_directory = output or Path(f"{slug}-bundle" if bundle else slug)
    result = bundles.pull_task(create_client(), slug, output_directory, whole_bundle=bundle, overwrite=overwrite)
    if conflicts := format_examples(result.conflicting_paths):
        print_status(
            f"Kept local files that differ from the site's: {conflicts}. "
            "Use --overwrite to replace them, or -o DIRECTORY for a new copy."
        )
    hint = "" if bundle else f" {output_directory / 'README.md'} describes the next steps."
    summary = {
        "task": slug,
        "folder": str(output_directory),
        "written": result.written_count,
        "kept": result.conflicting_paths,
    }
    print_result(
        summary, f"Wrote {format_count(result.written_count, 'file')} to {output_directory}.{hint}", as_json=as_json
    )


@app.command()
def push(
    bundle: Annotated[Path, typer.Argument(help="A task bundle: a directory or an archive.")],
    slug: Annotated[
        str, typer.Option(help="The task to create or update. Default: a new task, named after its title.")
    ] = "",
    publish: Annotated[bool, typer.Option("--publish", help="Make the new task public.")] = False,
    release: Annotated[bool, typer.Option("--release", help="Enable the new task's live leaderboard.")] = False,
    note: Annotated[str, typer.Option(help="What teams are told if the bundle has new training data.")] = "",
    allow_disclosure: Annotated[
        bool, typer.Option("--allow-disclosure", help="Let the bundle show scores, share data or relax registration.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace values that were changed on the site.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Create a task from a bundle, as a draft with hidden scores, or update a task."""
    from blindrun.client import bundles

    task = bundles.push_task(
        create_client(),
        bundle,
        slug,
        publish=publish,
        release=release,
        note=note,
        allow_disclosure=allow_disclosure,
        overwrite=overwrite,
    )
    action = f"{'Created' if task.created else 'Updated'} the {'task' if task.published else 'draft'}"
    print_result(task, "\n".join([*task.notices, f"{action} {task.slug}: {task.url}"]), as_json=as_json)


def _is_closed(phase: PhaseOut) -> bool:
    """Return whether the team's deadline in `phase` has passed, and it cannot submit late."""
    window = phase.yours
    return bool(window and window.closes_at and not window.admits_late and window.closes_at < datetime.now(UTC))


def _get_phase_row(phase: PhaseOut) -> list[object]:
    times = format_datetime(phase.opens_at), format_datetime((phase.yours or phase).closes_at)
    quota_left: int | str | None = phase.yours.quota_left if phase.yours else None
    if quota_left is not None and _is_closed(phase):
        quota_left = "closed"
    return [phase.id, phase.name, phase.accepts, *times, "-" if quota_left is None else quota_left]


def _get_quota_rows(phase: PhaseOut) -> list[list[object]]:
    """Return a row for each of the team's quotas in `phase`, unless it is closed or has only a total for all tracks."""
    return [
        [
            phase.name,
            quota.track or "any",
            quota.remaining_count,
            "-" if quota.daily_count is None else quota.daily_count,
            format_datetime(quota.next_run_at) if quota.next_run_at else "",
        ]
        for quota in (phase.yours.quotas if phase.yours and not _is_closed(phase) else [])
        if quota.track or quota.daily_count is not None
    ]


def _get_gpu_rows(resource_class: ResourceClassOut) -> list[list[object]]:
    """Return a row for each GPU type of `resource_class`."""
    rows = (
        (gpu.model, gpu.memory_mb, gpu.compute_capability, gpu.driver_version, gpu.cuda_version)
        for gpu in resource_class.gpu_types
    )
    return [[resource_class.name, *(cell or "-" for cell in row)] for row in rows]


def _get_resource_class_row(resource_class: ResourceClassOut) -> list[object]:
    values = resource_class.gpus, resource_class.cpus, resource_class.memory_mb, resource_class.time_s
    return [resource_class.name, *(f"{value:.10g}" for value in values)]
