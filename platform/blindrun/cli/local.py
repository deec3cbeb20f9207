"""Local execution of containers, and local scoring, for the `try` and `score` commands."""

import os
import secrets
import shlex
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import typer

from blindrun_runners.cache.disk_cache import DiskCache, make_world_readable
from blindrun_runners.cache.hub import fetch_model, pin_model
from blindrun_runners.cache.team_models import TEAM_MODEL_PREFIX
from blindrun_runners.engine.cgroups import find_unsupported_limits
from blindrun_runners.errors import ImageError
from blindrun_runners.job import (
    JACKKNIFE_RUN_DIRECTORY,
    ExitStatus,
    Job,
    JobResult,
    SandboxLimits,
    create_evaluator_job,
)
from blindrun_tasks.errors import EvaluatorError, InputError
from blindrun_tasks.scoring import TrackScore, load_truth, score
from blindrun_tasks.spec.bundle_layout import Bundle

MAX_IMAGE_BYTES = 200 * 2**30
INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT, as a shell reports it


def get_sandbox_limits(task: Bundle) -> SandboxLimits:
    return SandboxLimits(**task.spec.limits.model_dump())


def get_cache_directory(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "blindrun", name)


def create_stage_directory() -> Path:
    """Return the directory for the temporary files of a training stage. The default one is often a tmpfs."""
    directory = get_cache_directory("stages")
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def select_gpus(count: int) -> tuple[str, ...]:
    """Return the UUIDs of the first `count` usable GPUs of this machine."""
    if not count:
        return ()
    from blindrun_runners.engine.docker_api import connect
    from blindrun_runners.gpus import get_usable_gpus

    with closing(connect()) as client:
        gpus = get_usable_gpus(client)
    if len(gpus) < count:
        raise InputError(f"--gpus is {count}, but this machine has {len(gpus)} NVIDIA GPUs.")
    return tuple(gpu.uuid for gpu in gpus[:count])


@contextmanager
def acquire_models(task: Bundle, references: list[str], *, slug: str) -> Iterator[dict[str, Path]]:
    """Yield the directory of each model in `references`, by name, and download those that are not cached.

    A reference without a revision gets the revision that the task pins. A team's model comes from the task `slug` on
    the site, or with `team/NAME=PATH` from that path.
    """
    allowed_references = {reference.partition("@")[0]: reference for reference in task.spec.models}
    model_directories = {}
    with ExitStack() as stack:
        for reference in references:
            if reference.startswith(TEAM_MODEL_PREFIX) and reference.partition("@")[0] not in allowed_references:
                model_directories[reference.partition("=")[0]] = _acquire_team_model(stack, reference, slug)
                continue
            similar_names = [
                name
                for name in allowed_references
                if reference.lower() in (name.lower(), name.lower().rpartition("/")[2])
            ]
            if similar_names and reference not in similar_names:
                raise InputError(f"The task lists this model as {similar_names[0]}. Use that name, in your code too.")
            name, commit = pin_model(allowed_references.get(reference, reference))
            if name not in allowed_references:
                hint = "The site mounts only the models that `blindrun task show` lists."
                print(f"note: The task did not allow {name} when this bundle was created. {hint}", file=sys.stderr)
            model_directories[name] = acquire_hub_model(stack, name, commit)
        yield model_directories


def _acquire_team_model(stack: ExitStack, reference: str, slug: str) -> Path:
    from blindrun.client import team_models
    from blindrun.client.api_client import ApiClient
    from blindrun.core.model_archives import parse_model_name

    cache, (name, _, path) = DiskCache(get_cache_directory("models")), reference.partition("=")
    parse_model_name(name)
    if path:
        directory = stack.enter_context(cache.create_temporary_directory())
        team_models.unpack_local_model(Path(path).expanduser(), directory)
        make_world_readable(directory)
        return directory
    try:
        model = team_models.find_model(client := ApiClient(), slug, name)
    except InputError as error:
        hint = f"It was looked up in the task {slug!r}: --task names another, and --model {name}=PATH uses local files."
        raise InputError(f"{error} {hint}") from None
    unpack = partial(team_models.unpack_uploaded_model, client, slug, model)
    return stack.enter_context(cache.acquire(model.revision, unpack))


def acquire_hub_model(stack: ExitStack, name: str, commit: str) -> Path:
    cache = DiskCache(get_cache_directory("models"))
    return stack.enter_context(cache.acquire(commit, partial(fetch_model, name, commit)))


@contextmanager
def build_code(
    source: str, git_ref: str, command: str, *, runtime: str, slug: str, runtime_image: str
) -> Iterator[str]:
    """Yield the ID of a temporary image of the code at `source`, on `runtime_image` or a `runtime` of `slug`."""
    from blindrun.client.code import open_code
    from blindrun.client.local_build import MAX_LOCAL_BYTES, RuntimeSource, open_local_image
    from blindrun.code.archives import NO_COMMAND_MESSAGE

    with open_code(source, git_ref, max_bytes=MAX_LOCAL_BYTES) as code:
        if not (command.strip() or code.find_main_script()):
            raise InputError(f"{NO_COMMAND_MESSAGE} Give --command.")
        runtime_source = RuntimeSource(runtime, slug, runtime_image)
        with open_local_image(get_cache_directory("runtimes"), runtime_source, code.read_requirements(), code) as image:
            yield image


def _build_evaluator(program: Path, runtime: str) -> AbstractContextManager[str]:
    from blindrun.client.local_build import RuntimeSource, open_local_image
    from blindrun.code.requirements import read_requirements

    requirements = read_requirements(path) if (path := program / "requirements.txt").is_file() else ""
    return open_local_image(get_cache_directory("runtimes"), RuntimeSource(runtime), requirements)


def run_locally(image: str, create_job: Callable[[str], Job], output_archive: Path) -> JobResult:
    """Run the job that `create_job` returns for `image` in a local sandbox, and write its output to `output_archive`.

    `image` is a local image's name or the path of an archive. The log is streamed to standard error.
    """
    from blindrun_runners.engine.docker_api import connect, get_engine_info
    from blindrun_runners.images.load import has_image, load_image
    from blindrun_runners.sandbox import Sandbox

    def print_log(text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)

    with closing(connect()) as client:
        if Path(image).is_file():
            image = load_image(client, Path(image), max_unpacked_bytes=MAX_IMAGE_BYTES, emulated_architecture="amd64")
        elif not has_image(client, image):
            if Path(image).is_dir():
                build_command = shlex.join(["docker", "build", "-t", "system", image])
                raise ImageError(
                    f"{image} is a directory. Build it with `{build_command}`, and pass --image system. "
                    "To run it as code, name it without --image."
                )
            raise ImageError(
                f"{image!r} is neither a file nor an image in the local Docker engine. "
                "Build or pull it first; `docker images` lists the local images."
            )
        if unsupported_limits := find_unsupported_limits(get_engine_info(client)):
            names = " or ".join(unsupported_limits)
            print(f"note: This Docker engine cannot limit {names}. The site's workers do.", file=sys.stderr)
        # Handle SIGINT as a cancellation: a KeyboardInterrupt could abort a call that creates or removes a container.
        cancel_event = threading.Event()
        previous_handler = signal.signal(signal.SIGINT, lambda *_: cancel_event.set())
        try:
            with Sandbox(client, owner=f"try-{secrets.token_hex(8)}", allow_unsupported_limits=True) as sandbox:
                result = sandbox.run(create_job(image), output_archive, cancel=cancel_event, on_log=print_log)
        finally:
            signal.signal(signal.SIGINT, previous_handler)
    if result.log and not result.log.endswith("\n"):
        print(file=sys.stderr)
    if result.exit_status is ExitStatus.CANCELLED:
        raise typer.Exit(INTERRUPTED_EXIT_CODE)
    return result


def score_locally(
    task: Bundle, split: str, predictions: Path, *, track: str | None = None, accept_source_ids: bool = False
) -> list[TrackScore]:
    """Score `predictions` on `split`, with the task's custom evaluator if it has one."""
    if task.spec.evaluator is None:
        truth = load_truth(task.spec, task.split_dir(split), accept_source_ids=accept_source_ids)
        return score(truth, predictions, track=track)
    return _run_evaluator(task, split, predictions, track)


def _run_evaluator(task: Bundle, split: str, predictions: Path, track: str | None) -> list[TrackScore]:
    """Run the task's custom evaluator on `predictions` in a local sandbox, and return its scores."""
    from blindrun_tasks.formats.archives import list_visible_files
    from blindrun_tasks.kinds import evaluator as evaluator_kind

    evaluator, declared = evaluator_kind.find_evaluator(task), task.spec.evaluator
    assert declared is not None
    with tempfile.TemporaryDirectory() as temporary_directory, ExitStack() as stack:
        input_directory = Path(temporary_directory, "input")
        output_archive = Path(temporary_directory, "output.tar")
        evaluator_kind.write_evaluator_input(task.spec, predictions, input_directory, task.split_dir(split))
        create_job = partial(
            create_evaluator_job,
            command=evaluator.command,
            convention=evaluator.convention,
            limits=get_sandbox_limits(task),
            truth=task.get_truth_path(split),
            predictions=input_directory,
            program=evaluator.program,
            models={name: acquire_hub_model(stack, name, commit) for name, commit in map(pin_model, declared.models)},
            is_jackknife=declared.jackknife is not None,
        )
        image = str(evaluator.image)
        if evaluator.image is None and evaluator.program:
            image = stack.enter_context(_build_evaluator(evaluator.program, declared.runtime))
        result = run_locally(image, create_job, output_archive)
        try:
            if result.exit_status is not ExitStatus.FINISHED:
                raise EvaluatorError(f"The task's evaluator failed. {result.detail}")
            return evaluator_kind.read_evaluation(task.spec, output_archive, task.split_dir(split), track)
        except EvaluatorError as error:
            root = input_directory / JACKKNIFE_RUN_DIRECTORY if declared.jackknife else input_directory
            names = [path.relative_to(root).as_posix() for path in list_visible_files(root)]
            if not evaluator_kind.has_enclosing_directory(names):
                raise
            raise EvaluatorError(t"{error} {evaluator_kind.ENCLOSING_DIRECTORY_HINT}") from None
