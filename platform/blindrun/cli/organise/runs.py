"""The `organise run` commands. `blindrun runs` lists the runs."""

from pathlib import Path
from typing import Annotated

import typer

from blindrun.cli.options import AsJson, SlugArgument
from blindrun.cli.organise.options import ReasonOption, create_group, create_organiser_client
from blindrun.client.terminal import print_result

app = create_group("run", "Stop, rerun, reveal, refund or disqualify runs.")
RunArgument = Annotated[int, typer.Argument(min=1, help="The run's ID.")]


@app.command()
def stop(slug: SlugArgument, run: RunArgument, as_json: AsJson = False) -> None:
    """Stop a run."""
    _send_action(slug, "POST", f"{run}/stop", "The run is stopped.", as_json)


@app.command()
def rerun(slug: SlugArgument, run: RunArgument, as_json: AsJson = False) -> None:
    """Run a run's submission again, at no quota cost."""
    _create_run(slug, f"{run}/rerun", as_json)


@app.command()
def baseline(slug: SlugArgument, run: RunArgument, as_json: AsJson = False) -> None:
    """Submit the image of a trial run as a baseline."""
    _create_run(slug, f"{run}/baseline", as_json)


@app.command("reveal-scores")
def reveal_scores(slug: SlugArgument, run: RunArgument, as_json: AsJson = False) -> None:
    """Show a run's live scores to its team."""
    _send_action(slug, "POST", f"{run}/reveal-scores", "The team can now see this run's live scores.", as_json)


@app.command("reveal-log")
def reveal_log(slug: SlugArgument, run: RunArgument, as_json: AsJson = False) -> None:
    """Show a run's log and output to its team. They can hold the hidden inputs."""
    _send_action(slug, "POST", f"{run}/reveal-log", "The team can now see this run's log and output.", as_json)


@app.command()
def disqualify(slug: SlugArgument, run: RunArgument, reason: ReasonOption, as_json: AsJson = False) -> None:
    """Disqualify a run's submission."""
    from blindrun.core.schemas.organiser import ReasonIn

    client, path = create_organiser_client(slug)
    client.send_action("PUT", f"{path}/runs/{run}/disqualification", ReasonIn.model_construct(reason=reason))
    print_result({"message": (message := "The submission is disqualified.")}, message, as_json=as_json)


@app.command()
def reinstate(slug: SlugArgument, run: RunArgument, as_json: AsJson = False) -> None:
    """Reinstate a run's submission."""
    _send_action(slug, "DELETE", f"{run}/disqualification", "The submission is reinstated.", as_json)


@app.command("rerun-faulted")
def rerun_faulted(slug: SlugArgument, as_json: AsJson = False) -> None:
    """Rerun every run that ended with a platform or evaluator error."""
    _send_action(slug, "POST", "rerun-faulted", "Any faulted runs are queued again.", as_json)


@app.command("refund-faulted")
def refund_faulted(slug: SlugArgument, as_json: AsJson = False) -> None:
    """Refund every run that ended with a platform or evaluator error."""
    _send_action(slug, "POST", "refund-faulted", "Any faulted runs are refunded.", as_json)


@app.command()
def download(
    slug: SlugArgument,
    run: RunArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The new file.")],
    as_json: AsJson = False,
) -> None:
    """Download a run's predictions: the uploaded file, or a tar of the container's output."""
    from blindrun.client.links import download_new_file

    client, path = create_organiser_client(slug)
    download_new_file(client, f"{path}/runs/{run}/predictions", output, sha256="")
    print_result({"file": str(output)}, f"Wrote {output}.", as_json=as_json)


def _send_action(slug: str, method: str, operation: str, message: str, as_json: bool) -> None:
    client, path = create_organiser_client(slug)
    client.send_action(method, f"{path}/runs/{operation}")
    print_result({"message": message}, message, as_json=as_json)


def _create_run(slug: str, operation: str, as_json: bool) -> None:
    from blindrun.core.schemas.organiser import NewRunOut

    client, path = create_organiser_client(slug)
    result = client.send_request("POST", f"{path}/runs/{operation}", NewRunOut)
    print_result(result, f"Queued run {result.run}, of submission {result.submission}.", as_json=as_json)
