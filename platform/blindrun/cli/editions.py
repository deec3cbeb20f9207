"""The commands `task new-edition` and `task run-archived`."""

from pathlib import Path
from typing import Annotated

import typer

from blindrun.cli.options import AsJson, PhaseOption, SlugArgument, create_client, create_task_client
from blindrun.client.terminal import print_result
from blindrun_tasks.core.formatting import format_count

app = typer.Typer()


@app.command("new-edition")
def create_edition(
    slug: SlugArgument,
    bundle: Annotated[Path, typer.Argument(help="The new edition's bundle: a directory or an archive.")],
    new_slug: Annotated[str, typer.Option("--slug", help="The new task's short name.")],
    title: Annotated[str, typer.Option(help="The new task's title. Default: the bundle's.")] = "",
    new_overview: Annotated[
        bool, typer.Option("--new-overview", help="Use the bundle's README as the overview page.")
    ] = False,
    allow_disclosure: Annotated[
        bool, typer.Option("--allow-disclosure", help="Let hosting.yaml show scores, share data or relax registration.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Create a draft from a bundle, with the pages and settings of a task that you organise."""
    from blindrun.client import bundles

    task = bundles.push_edition(
        create_client(),
        slug,
        bundle,
        new_slug=new_slug,
        title=title,
        keep_overview=not new_overview,
        allow_disclosure=allow_disclosure,
    )
    hint = f"`blindrun task run-archived {task.slug}` runs the earlier edition's systems on its test set."
    print_result(task, "\n".join([*task.notices, f"Created the draft {task.slug}: {task.url}", hint]), as_json=as_json)


@app.command("run-archived")
def run_archived(
    slug: SlugArgument,
    phase: PhaseOption = "",
    from_task: Annotated[
        str, typer.Option(metavar="TASK", help="TASK or an earlier edition. Default: the previous one, if any.")
    ] = "",
    from_phase: Annotated[str, typer.Option(help="That task's phase. Default: its current phase.")] = "",
    all_images: Annotated[bool, typer.Option("--all", help="Run every finished image, not only final runs.")] = False,
    label: Annotated[str, typer.Option(help="The earlier edition's name on the leaderboard, such as 2026.")] = "",
    as_json: AsJson = False,
) -> None:
    """Run the systems of another phase, or of an earlier edition, on a phase's test set."""
    from blindrun.core.schemas.editions import ArchivedRunsIn, ArchivedRunsOut

    client, path = create_task_client(slug)
    body = ArchivedRunsIn.model_construct(
        phase=phase, source_task=from_task, source_phase=from_phase, only_finals=not all_images, label=label
    )
    result = client.send_request("POST", f"{path}/archived-runs", ArchivedRunsOut, body)
    lines = [*result.notices, f"Queued {format_count(result.queued_count, 'run')}."]
    print_result(result, "\n".join(lines), as_json=as_json)
