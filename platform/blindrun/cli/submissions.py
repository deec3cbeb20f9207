"""The `submit`, `runs` and `logs` commands."""

from itertools import compress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blindrun.cli.options import (
    AsJson,
    CommandOption,
    GitRefOption,
    PhaseOption,
    SlugArgument,
    create_client,
    create_task_client,
    format_table,
)
from blindrun.cli.systems import CommitOption, DescriptionOption, PaperOption, SourceOption, collect_details
from blindrun.client.quoting import get_quoting_hint
from blindrun.client.terminal import format_datetime, print_result, print_status, strip_control_characters
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.core.schemas.results import RunRow

app = typer.Typer()


@app.command()
def submit(
    slug: SlugArgument,
    source: Annotated[
        str,
        typer.Argument(help="A directory of code or with a Dockerfile, an image, an image archive or predictions."),
    ],
    command: CommandOption = "",
    code: Annotated[
        bool, typer.Option("--code", help="Submit a directory or a zip as code, whatever else it could be.")
    ] = False,
    runtime: Annotated[str, typer.Option(metavar="NAME", help="The runtime of the code. Default: python.")] = "",
    git_ref: GitRefOption = "",
    name: Annotated[str, typer.Option(help="The system's name on the leaderboard.")] = "",
    phase: PhaseOption = "",
    track: Annotated[str, typer.Option(help="Score only this track. Rows without a track belong to it.")] = "",
    build_arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A build argument for `docker build`. Repeatable.")
    ] = None,
    resources: Annotated[str, typer.Option(metavar="CLASS", help="A resource class that the task offers.")] = "",
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A model to mount: the task's, or team/NAME. Repeatable.")
    ] = None,
    endpoint: Annotated[str, typer.Option(metavar="NAME", help="A model endpoint that the task offers.")] = "",
    parent: Annotated[int | None, typer.Option(help="The submission whose output is $inputRun.", min=1)] = None,
    training: Annotated[
        bool, typer.Option("--training", help="Submit a training stage, which has no hidden run and uses no quota.")
    ] = False,
    description: DescriptionOption = None,
    paper_url: PaperOption = None,
    source_url: SourceOption = None,
    commit: CommitOption = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait until the submission ends, and exit with status 1 if it fails.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Submit a system or its predictions. Run the same command again to resume an interrupted submission."""
    from blindrun.client import submit
    from blindrun.client.polling import format_submission

    request = submit.SubmissionRequest(
        slug,
        source,
        command,
        name,
        phase,
        build_arg or (),
        resources,
        model or (),
        parent,
        training,
        track,
        endpoint=endpoint,
    )
    request.is_code, request.runtime, request.git_ref = code, runtime, git_ref
    request.details = collect_details(description, paper_url, source_url, commit)
    submission = submit.create_submission(create_client(), request, wait=wait)
    print_result(submission, format_submission(submission), as_json=as_json)
    if submission.active:
        print_status(f"`blindrun logs {submission.id} --follow` shows its progress.{get_quoting_hint(command)}")
    elif submission.status != "finished":
        raise InputError(
            strip_control_characters(
                f"Submission {submission.id} did not finish: {submission.status}.{get_quoting_hint(command)}"
            )
        )


@app.command()
def runs(
    slug: SlugArgument,
    phase: PhaseOption = "",
    before: Annotated[int | None, typer.Option(help="Show older runs. The list's last line has the value.")] = None,
    cancel: Annotated[int | None, typer.Option(help="Cancel this submission.", min=1)] = None,
    final: Annotated[int | None, typer.Option(help="Select this submission as a final run.", min=1)] = None,
    not_final: Annotated[int | None, typer.Option(help="Deselect this submission as a final run.", min=1)] = None,
    track: Annotated[
        list[str] | None, typer.Option(help="Limit --final and --not-final to this track. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List your team's runs with their visible scores, cancel a submission, or select final runs."""
    from blindrun.core.schemas.results import RunList
    from blindrun.core.schemas.submissions import FinalSelectionIn, SubmissionOut

    if track and not (final or not_final):
        raise InputError("--track is valid only with --final or --not-final.")
    client, path = create_task_client(slug)
    track_fields: dict[str, Any] = {"tracks": track} if track else {}
    # Deselect before selecting, so that one command can replace a final run.
    actions: list[tuple[int | None, str, str, FinalSelectionIn | None]] = [
        (cancel, "POST", "cancel", None),
        (not_final, "PUT", "final", FinalSelectionIn(final=False, **track_fields)),
        (final, "PUT", "final", FinalSelectionIn(final=True, **track_fields)),
    ]
    for submission_id in filter(None, (cancel, not_final, final)):
        if client.get(f"submissions/{submission_id}", SubmissionOut).task != slug:
            hint = f"`blindrun runs {slug}` lists this task's submissions."
            raise InputError(f"Submission {submission_id} belongs to another task. {hint}")
    for target_id, method, action, body in actions:
        if target_id:
            client.send_request(method, f"submissions/{target_id}/{action}", SubmissionOut, body)
    page = client.get(f"{path}/runs", RunList, phase=phase, before=before)
    track_count = len({score.track for run in page.runs for score in run.scores})
    header = ["submission", "name", "team", "phase", "run", "status", *["score"] * bool(track_count), "submitted", ""]
    rows = (_get_run_row(run, track_count=track_count) for run in page.runs)
    text = format_table(header, rows, empty_message=f"No runs yet. `blindrun submit {slug} …` starts one.")
    next_page_hint = f"\nFor older runs, add --before {page.next_before}." if page.next_before else ""
    notice_lines = "".join(f"\nSubmission {run.submission}: {run.notice}" for run in page.runs if run.notice)
    print_result(page, text + notice_lines + next_page_hint, as_json=as_json)


@app.command()
def logs(
    submission_id: Annotated[
        int, typer.Argument(metavar="SUBMISSION", help="A submission's ID, from `blindrun runs`.", min=1)
    ],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Stream the log until the submission ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a submission's smoke or training log, and the status of its runs."""
    from blindrun.client import polling
    from blindrun.core.schemas.submissions import SubmissionOut

    def print_log(text: str) -> None:
        if not as_json:
            print(strip_control_characters(text), end="", flush=True)

    client = create_client()
    submission = client.get(f"submissions/{submission_id}", SubmissionOut)
    if follow:
        submission = polling.follow_submission(client, submission_id, print_log)
    for run in submission.runs:
        for log in filter(None, ("" if follow else run.log, run.evaluator_log)):
            print_log(log.removesuffix("\n") + "\n")
    if as_json:
        print_result(submission, "", as_json=True)
    else:
        print_status(polling.format_submission(submission))


def _get_run_row(run: RunRow, *, track_count: int) -> list[object]:
    """Return the cells of `run`. `track_count` is the number of tracks that have a score anywhere in the table."""
    from blindrun.core.formatting import format_score

    scores = ", ".join(
        f"{score.track}: " * (track_count > 1) + f"{score.metric} {format_score(score.value, score.decimals)}"
        for score in run.scores
    )
    final_mark = f"final on {' and '.join(run.final_tracks)}" if run.final_tracks else "final"
    marks = {final_mark: run.chosen_as_final, "late": run.late, "disqualified": run.disqualified}
    cells = [run.submission, run.name, run.team, run.phase, run.kind, run.status, *[scores] * bool(track_count)]
    return [*cells, format_datetime(run.entered_at), ", ".join(compress(marks, marks.values()))]
