"""The `compare` command: paired significance tests between prediction files."""

from pathlib import Path
from typing import Annotated

import typer

from blindrun.cli.options import AsJson
from blindrun.cli.report import print_comparison
from blindrun_tasks.errors import InputError

app = typer.Typer()


@app.command("compare")
def compare_command(
    bundle: Annotated[Path, typer.Argument(help="A task bundle: a directory or an archive.")],
    predictions: Annotated[list[Path], typer.Argument(help="Two or more runs' predictions. The first is run A.")],
    split: Annotated[str, typer.Option(help="The split that the predictions are for.")] = "test",
    track: Annotated[str | None, typer.Option(help="The track to compare on, if the task has several.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rank runs, and test whether they differ significantly from each other and from the best."""
    from blindrun_tasks.bundle import open_bundle
    from blindrun_tasks.comparing import compare, compare_evaluated
    from blindrun_tasks.scoring import load_truth

    if len(predictions) < 2:
        raise InputError("PREDICTIONS needs two or more paths; got 1. Use `blindrun score` for a single run.")
    with open_bundle(bundle) as task:
        if not task.spec.has_statistics:
            raise InputError(
                "This task's evaluator produces no replicates for a significance test. "
                "Set `per_item` or `jackknife` under `evaluator` in task.yaml."
            )
        if task.spec.evaluator:
            from blindrun.cli.local import score_locally

            comparison = compare_evaluated(
                task.spec, predictions, lambda path, name: score_locally(task, split, path, track=name), track=track
            )
        else:
            truth = load_truth(task.spec, task.split_dir(split), accept_source_ids=True)
            comparison = compare(truth, predictions, track=track)
    print_comparison(comparison, as_json=as_json)
