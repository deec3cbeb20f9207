"""The `try` command: a local run of code or an image in the sandbox."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from blindrun.cli.options import AsJson, CommandOption, GitRefOption, format_table
from blindrun.cli.report import print_scores
from blindrun.client.quoting import get_quoting_hint
from blindrun.client.terminal import print_result
from blindrun_runners.errors import RunnerError
from blindrun_tasks.errors import InputError, PredictionError

app = typer.Typer()


@app.command("try")
def try_command(
    bundle: Annotated[
        Path,
        typer.Argument(help="A task bundle or a starter kit. With --system, also a table of texts or input files."),
    ],
    code: Annotated[
        str, typer.Argument(help="A directory or a zip of code. Without --image, the default is the starter kit.")
    ] = "",
    image: Annotated[
        str, typer.Option(help="A local image's name, or an archive from `docker save`. With CODE, it is the runtime.")
    ] = "",
    command: CommandOption = "",
    runtime: Annotated[str, typer.Option(metavar="NAME", help="The runtime of CODE. Default: python.")] = "",
    git_ref: GitRefOption = "",
    split: Annotated[str, typer.Option(help="The split to run on.")] = "smoke",
    track: Annotated[str | None, typer.Option(help="Score only this track.")] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="DIRECTORY", help="Save the run's output in this new or empty directory.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model to mount: a hub model, team/NAME or team/NAME=PATH. Repeatable.", metavar="NAME"),
    ] = None,
    slug: Annotated[
        str,
        typer.Option("--task", help="The task on the site with team/NAME or the runtime. Default: the name of BUNDLE."),
    ] = "",
    endpoint: Annotated[
        str, typer.Option(metavar="NAME", help="Give the run a model endpoint: your own server, at $OPENAI_BASE_URL.")
    ] = "",
    gpus: Annotated[int, typer.Option(min=0, help="The number of local GPUs to use.")] = 0,
    training: Annotated[
        bool, typer.Option("--training", help="Run a training stage, which has no inputs and no score.")
    ] = False,
    input_run: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="An earlier stage's output, mounted as $inputRun.")
    ] = None,
    system: Annotated[
        str,
        typer.Option(help="Run all stages of a system: its link, its submission's ID, or its downloaded directory."),
    ] = "",
    train: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="With --system, the directory for $trainDataset.")
    ] = None,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="With --system, run its training stages instead of using their output.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run code, an image or a published system in the workers' sandbox, and score its predictions."""
    import tempfile
    from contextlib import nullcontext

    from blindrun.cli.local import (
        acquire_models,
        build_code,
        create_stage_directory,
        get_sandbox_limits,
        run_locally,
        score_locally,
        select_gpus,
    )
    from blindrun.cli.local_endpoint import get_local_endpoint
    from blindrun_runners.job import MB, ExitStatus, Job
    from blindrun_tasks.bundle import open_bundle
    from blindrun_tasks.data.truth import load_truth
    from blindrun_tasks.formats.archives import unpack_archive
    from blindrun_tasks.validation.output_requirements import compute_output_limits

    if output and output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(
            f"{output} is not an empty directory. Set --output to a new one, so that nothing is overwritten."
        )
    if system:
        from blindrun.cli.try_system import SystemOptions, try_system

        if any((code, image, command, runtime, git_ref, model, training, input_run)):
            raise InputError("A system has its own image, command, models and stages, so --system takes none of those.")
        try_system(system, bundle, SystemOptions(split, track, output, train, retrain, gpus, endpoint), as_json=as_json)
        return
    if train or retrain:
        raise InputError("--train and --retrain are valid only with --system.")
    if not (bundle / "task.yaml").exists() and (bundle / "bundle/task.yaml").exists():
        code = code or ("" if image else str(bundle))
        bundle /= "bundle"
    if not (code or image):
        raise InputError("Name a directory of code after the bundle, or give --image or --system.")
    if not code and (runtime or git_ref):
        raise InputError("--runtime and --git-ref are valid only with a directory of code.")
    with (
        open_bundle(bundle) as task,
        tempfile.TemporaryDirectory(dir=create_stage_directory() if training else None) as temporary_directory,
        acquire_models(task, model or [], slug=slug or _get_default_slug(bundle)) as models,
    ):
        input_directory = task.get_input_directory(split)
        endpoint_access = get_local_endpoint(endpoint, "train" if training else split)
        output_archive = Path(temporary_directory, "output.tar")
        gpu_uuids = select_gpus(gpus)
        if not task.spec.evaluator:
            task.spec.limits = compute_output_limits(load_truth(task.spec, task.split_dir(split)))
        limits = get_sandbox_limits(task).adjust_for_training() if training else get_sandbox_limits(task)

        def create_job(resolved_image: str) -> Job:
            directories = (None if training else input_directory), task.train_dir
            return Job(
                resolved_image,
                command,
                *directories,
                limits,
                input_run,
                models=models,
                gpus=gpu_uuids,
                endpoint=endpoint_access,
                is_output_on_disk=training,
            )

        if output:
            output.mkdir(parents=True, exist_ok=True)
        runtime_options = {"runtime": runtime, "slug": slug or _get_default_slug(bundle), "runtime_image": image}
        with build_code(code, git_ref, command, **runtime_options) if code else nullcontext(image) as system_image:
            result = run_locally(system_image, create_job, output_archive)
        if output:
            unpack_archive(output_archive, output, max_bytes=limits.output_mb * MB, max_files=limits.output_files)
        if result.exit_status is not ExitStatus.FINISHED:
            raise RunnerError(result.detail + get_quoting_hint(command))
        print(f"The run finished in {result.runtime_s:.1f} s.", file=sys.stderr)
        if usage := result.endpoint_usage:
            print(
                f"It used {usage.prompt_tokens:,} prompt and {usage.completion_tokens:,} completion tokens.",
                file=sys.stderr,
            )
        if training:
            _print_output_files(
                output_archive, "Save the output with --output, and pass it to the next stage as --input-run.", as_json
            )
        elif task.spec.evaluator and not (task.root / "evaluator").is_dir():
            message = "This bundle does not contain the task's evaluator. The site scores this output when you submit."
            _print_output_files(output_archive, message, as_json)
        else:
            try:
                scores = score_locally(task, split, output_archive, track=track)
            except PredictionError as error:
                raise PredictionError(f"{error}{get_quoting_hint(command)}") from None
            print_scores(task.spec, scores, as_json=as_json)


def _get_default_slug(bundle: Path) -> str:
    """Return the task's short name from the path `bundle`, as `task pull` and the site's downloads name it."""
    path = bundle.resolve()
    return (path.parent if path.name == "bundle" else path).stem.removesuffix("-starter-kit")


def _print_output_files(output_archive: Path, message: str, as_json: bool) -> None:
    """Print the name and size of each file in `output_archive`, followed by `message`."""
    import tarfile

    with tarfile.open(output_archive) as archive:
        sizes = {Path(member.name).as_posix(): member.size for member in archive if member.isreg()}
    if not sizes:
        raise PredictionError("The image wrote nothing to $outputDir. The task's page describes the required output.")
    listing = format_table(["file", "bytes"], sorted(sizes.items()), empty_message="")
    print_result({"metrics": {}, "slices": {}, "output": sizes}, f"{listing}\n\n{message}", as_json=as_json)
