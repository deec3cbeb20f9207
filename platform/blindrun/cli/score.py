"""The `score` command: local scoring of predictions."""

from pathlib import Path
from typing import Annotated

import typer

from blindrun.cli.options import AsJson
from blindrun.cli.report import print_scores

app = typer.Typer()


@app.command("score")
def score_command(
    bundle: Annotated[Path, typer.Argument(help="A task bundle: a directory or an archive.")],
    predictions: Annotated[Path, typer.Argument(help="A table of IDs and labels, or a directory or zip with one.")],
    split: Annotated[str, typer.Option(help="The split that the predictions are for.")] = "test",
    track: Annotated[str | None, typer.Option(help="Score only this track.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score predictions, with 95% confidence intervals and per-slice scores."""
    from blindrun.cli.local import score_locally
    from blindrun_tasks.bundle import open_bundle

    with open_bundle(bundle) as task:
        scores = score_locally(task, split, predictions, track=track, accept_source_ids=True)
    print_scores(task.spec, scores, as_json=as_json)
