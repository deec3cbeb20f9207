"""The `baselines` commands that call a site: list, describe, run and show."""

from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, CommandGroup, PhaseOption, SlugArgument, create_task_client, format_table
from blindrun.client.terminal import print_result, print_status

if TYPE_CHECKING:
    from blindrun.core.schemas.baselines import (
        BaselineListOut,
        BaselineResultOut,
        ManifestOut,
        PublishedFigureOut,
    )
    from blindrun.core.schemas.leaderboards import LeaderboardRow
    from blindrun.core.schemas.results import Estimate

app = typer.Typer(name="baselines", help="Describe or run a task's baselines.", no_args_is_help=True, cls=CommandGroup)
TrackOption = Annotated[str, typer.Option(help="The track to show. Default: the task's first track.")]


@app.command("list")
def list_baselines(
    slug: SlugArgument, phase: PhaseOption = "", track: TrackOption = "", as_json: AsJson = False
) -> None:
    """List a task's baselines with their scores and published figures."""
    from blindrun.core.schemas.baselines import BaselineResultListOut

    client, path = create_task_client(slug)
    response = client.get(f"{path}/baseline-results", BaselineResultListOut, phase=phase, track=track)

    def build_cells(baseline: BaselineResultOut) -> list[object]:
        row = baseline.row
        published = (
            f"{figure.metric} {value.published:g}{' (another corpus)' * figure.other_data}"
            for figure in baseline.published
            for value in figure.values
            if not value.slice
        )
        score = _format_score(row.get_estimate(response.metric) if row else None, row)
        return [baseline.name, (row and row.rank) or "-", score, _describe_origin(baseline), ", ".join(published)]

    header = ["baseline", "rank", f"{response.metric} [95% interval]", "", "published"]
    table = format_table(header, map(build_cells, response.baselines), empty_message="The task declares no baselines.")
    print_result(response, table, as_json=as_json)


@app.command()
def describe(
    slug: SlugArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The baseline's name, as in `baselines list`.")],
    phase: PhaseOption = "",
    track: TrackOption = "",
    as_json: AsJson = False,
) -> None:
    """Print a baseline's method, citation, command, scores, published figures and manifest."""
    from urllib.parse import quote

    from blindrun.core.schemas.baselines import BaselineResultOut

    client, path = create_task_client(slug)
    baseline = client.get(
        f"{path}/baseline-results/{quote(name, safe='')}", BaselineResultOut, phase=phase, track=track
    )
    row, citation = baseline.row, baseline.citation
    scores = ([metric, _format_score(estimate, row)] for metric, estimate in (row.metrics if row else {}).items())
    run_lines = [*baseline.run_commands, *(f"{model}@{commit}" for model, commit in baseline.run_models.items())]
    sections = [
        ", ".join(filter(None, [baseline.name, _describe_origin(baseline)])),
        baseline.description,
        f"{citation.text} {citation.url or ''}".rstrip() if citation else "",
        baseline.command,
        format_table(["metric", "ours [95% interval]"], scores, empty_message="It has no score that you can see."),
        *(_format_figure(figure, row) for figure in baseline.published),
        "\n".join(["Run in the sandbox:", *run_lines]) if run_lines else "",
        _format_manifest(baseline.manifest) if baseline.manifest else "",
    ]
    print_result(baseline, "\n\n".join(filter(None, sections)), as_json=as_json)


@app.command()
def run(
    slug: SlugArgument,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="The baselines to run. Default: all.")
    ] = None,
    phase: PhaseOption = "",
    as_json: AsJson = False,
) -> None:
    """Run the baselines of a task that you organise in the sandbox, except those that are running or have finished."""
    from blindrun.core.schemas.baselines import BaselineListOut

    client, path = create_task_client(slug)
    response = client.send_request(
        "POST", f"{path}/baselines", BaselineListOut, phase=phase, names=",".join(names or ())
    )
    _print_progress(response, as_json=as_json)
    print_status(f"`blindrun baselines show {slug} --phase {response.phase}` shows their status.")


@app.command()
def show(slug: SlugArgument, phase: PhaseOption = "", as_json: AsJson = False) -> None:
    """Show the status of each baseline of a task that you organise, and the cause of any failure."""
    from blindrun.core.schemas.baselines import BaselineListOut

    client, path = create_task_client(slug)
    _print_progress(client.get(f"{path}/baselines", BaselineListOut, phase=phase), as_json=as_json)


def _print_progress(response: BaselineListOut, *, as_json: bool) -> None:
    rows = (
        [
            baseline.name,
            baseline.status + ", precomputed" * baseline.precomputed,
            baseline.run or "-",
            f"{baseline.detail} {baseline.precomputed_problem}",
        ]
        for baseline in response.baselines
    )
    table = format_table(["baseline", "status", "run", ""], rows, empty_message="The task declares no baselines.")
    print_result(response, table, as_json=as_json)


def _describe_origin(baseline: BaselineResultOut) -> str:
    return "precomputed" if baseline.manifest else "earlier options" if baseline.outdated else ""


def _format_score(estimate: Estimate | None, row: LeaderboardRow | None) -> str:
    from blindrun.client.polling import format_estimate

    return format_estimate(estimate, row.decimals) if row and estimate and estimate.value is not None else "-"


def _format_figure(figure: PublishedFigureOut, row: LeaderboardRow | None) -> str:
    values = (
        [value.slice or "the whole test set", f"{value.published:g}", _format_score(value.ours, row)]
        for value in figure.values
    )
    table = format_table([f"{figure.metric} on", "published", "ours [95% interval]"], values, empty_message="")
    return f"{figure.source}{', on another corpus' * figure.other_data}\n{table}\n{figure.protocol}".rstrip()


def _format_manifest(manifest: ManifestOut) -> str:
    rows = (
        [key, " ".join(map("=".join, value.items())) if isinstance(value, dict) else value]
        for key, value in manifest
        if value not in (None, "", {})
    )
    return format_table(["manifest", ""], rows, empty_message="")
