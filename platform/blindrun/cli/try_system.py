"""`blindrun try --system`: a local run of all stages of a downloaded or published system, on the user's data."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from blindrun.cli import local
from blindrun.cli.local_endpoint import get_local_endpoint
from blindrun.cli.report import print_scores
from blindrun.client.systems import download_system, read_system, resolve_system
from blindrun.client.terminal import print_result, print_status
from blindrun.core.schemas.systems import Stage, SystemOut
from blindrun_runners.cache.disk_cache import make_world_readable
from blindrun_runners.cache.hub import pin_model
from blindrun_runners.cache.team_models import unpack_team_model
from blindrun_runners.endpoint import EndpointAccess
from blindrun_runners.errors import RunnerError
from blindrun_runners.job import MB, ExitStatus, Job, SandboxLimits
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.data.unlabelled import write_unlabelled_items
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_packed_directory, list_visible_files, open_unpacked, unpack_archive
from blindrun_tasks.spec.bundle_layout import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES, Bundle

# The task's limits were chosen for its own test set, and the user's data can be much larger.
TIME_LIMIT_S = 7 * 24 * 3600
OUTPUT_BYTES_PER_INPUT_BYTE = 10
TRAINING_DATA_HINT = "Give it with --train DIRECTORY; `blindrun task pull {task}` gets the task's own, in bundle/train."


@dataclass(frozen=True)
class SystemOptions:
    """The options of `try` that apply to a system."""

    split: str
    track: str | None
    output: Path | None
    train: Path | None
    retrain: bool
    gpus: int
    endpoint: str


@dataclass(frozen=True)
class _Data:
    input_directory: Path
    train_directory: Path | None
    bundle: Bundle | None  # if the data has labels


def try_system(reference: str, data_path: Path, options: SystemOptions, *, as_json: bool) -> None:
    """Run the system `reference` on `data_path`. Score the output if that is a bundle, and otherwise save it."""
    with ExitStack() as stack:
        work_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=local.create_stage_directory())))
        is_downloaded = Path(reference).is_dir()
        if not is_downloaded:
            client, path = resolve_system(reference)
        system = read_system(Path(reference)) if is_downloaded else client.get(path, SystemOut)
        # Check the data and the options first, since the download can be long.
        data = stack.enter_context(_open_data(data_path, system, options, work_directory))
        stages = _select_stages(system, data, retrain=options.retrain)
        # A system gets the user's server and its key's credit only on request.
        if (
            endpoint_name := next(
                (stage.endpoint for stage in _list_executed(stages, options.retrain) if stage.endpoint), ""
            )
        ) and not options.endpoint:
            raise InputError(
                f"This system calls the model endpoint {endpoint_name!r}. "
                "Set OPENAI_BASE_URL to a server of your own, and add --endpoint with its model's name."
            )
        endpoint = get_local_endpoint(options.endpoint, options.split if data.bundle else "given")
        directory = Path(reference) if is_downloaded else _get_cache_directory(f"{client.url}/{path}", system)
        if not is_downloaded:
            download_system(client, path, system, directory)
        if data.train_directory is None and not any(stage.is_training for stage in system.stages):
            print_status(
                "note: $trainDataset is empty. A system that learns in each run, as the starter kit does, needs "
                f"training data. {TRAINING_DATA_HINT.format(task=system.task)}"
            )
        runner = _StageRunner(system, directory, data, local.select_gpus(options.gpus), endpoint, work_directory)
        output_archive = runner.run_stages(stages, retrain=options.retrain)
        if options.output:
            _unpack_output(output_archive, options.output)
        task = data.bundle
        if (
            task
            and not system.stages[-1].is_training
            and (not task.spec.evaluator or (task.root / "evaluator").is_dir())
        ):
            scores = local.score_locally(task, options.split, output_archive, track=options.track)
            print_scores(task.spec, scores, as_json=as_json)
            return
        output_directory = options.output or _unpack_output(output_archive, work_directory / "output")
        paths = list_visible_files(output_directory)
        sizes = {file.relative_to(output_directory).as_posix(): file.stat().st_size for file in paths}
        if not sizes:
            raise InputError("The system wrote nothing to $outputDir.")
        location = f"to {options.output}" if options.output else "which --output DIRECTORY would save"
        text = f"The system wrote {', '.join(list(sizes)[:20])} {location}."
        print_result({"metrics": {}, "slices": {}, "output": sizes}, text, as_json=as_json)


def _get_cache_directory(url: str, system: SystemOut) -> Path:
    key = url + system.model_dump_json(include={"files", "stages"})
    return local.get_cache_directory("systems") / hashlib.sha256(key.encode()).hexdigest()[:32]


@contextmanager
def _open_data(path: Path, system: SystemOut, options: SystemOptions, work_directory: Path) -> Iterator[_Data]:
    """Yield the data at `path`: a bundle or starter kit, a directory of input files, or a table of texts."""
    with open_unpacked(
        path, max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES, should_unpack=is_packed_directory
    ) as root:
        if specs := [*root.glob("task.yaml"), *root.glob("*/task.yaml")]:
            with open_bundle(specs[0].parent) as task:
                yield _Data(task.get_input_directory(options.split), options.train or task.train_dir, task)
            return
        if options.output is None:
            raise InputError(
                f"{path} is not a task bundle, so nothing is scored. Set --output to save the predictions."
            )
        if root.is_dir():
            yield _Data(root.resolve(), options.train, None)
            return
        if system.input_fields is None:
            raise InputError(f"The inputs of {system.task} are not one table. Give a directory with their layout.")
        for warning in write_unlabelled_items(root, work_directory / "input", fields=system.input_fields):
            print_status(f"note: {warning}")
        yield _Data(work_directory / "input", options.train, None)


def _select_stages(system: SystemOut, data: _Data, *, retrain: bool) -> list[Stage]:
    """Return the stages from the one with a stored output on, or all with `retrain`."""
    first_index = next((index for index, stage in enumerate(system.stages) if stage.output and not retrain), 0)
    stages = system.stages[first_index:]
    if data.train_directory is None and any(stage.is_training for stage in _list_executed(stages, retrain)):
        reason = (
            "--retrain needs" if retrain else "The output of this system's training stage is not included, so it needs"
        )
        raise InputError(f"{reason} training data. {TRAINING_DATA_HINT.format(task=system.task)}")
    return stages


def _list_executed(stages: list[Stage], retrain: bool) -> list[Stage]:
    return [stage for stage in stages if retrain or not stage.output]


def _unpack_output(archive: Path, directory: Path) -> Path:
    # An uncompressed tar file cannot hold more than its own size.
    unpack_archive(archive, directory, max_bytes=archive.stat().st_size, max_files=MAX_BUNDLE_FILES)
    return directory


@dataclass(frozen=True)
class _StageRunner:
    """Runs the stages of `system`, whose files are in `directory`, on `data`."""

    system: SystemOut
    directory: Path
    data: _Data
    gpus: tuple[str, ...]
    endpoint: EndpointAccess | None
    work_directory: Path

    def run_stages(self, stages: list[Stage], *, retrain: bool) -> Path:
        """Pass each stage's output to the next, and return the last one as an archive."""
        archive: Path | None = None
        for number, stage in enumerate(stages, len(self.system.stages) - len(stages) + 1):
            if stage.output and not retrain:
                archive = self.directory / stage.output
                continue
            print_status(f"Running stage {number} of {len(self.system.stages)}.")
            input_run = archive and _unpack_output(archive, self.work_directory / f"input-run-{number}")
            archive = self.work_directory / f"output-{number}.tar"
            with ExitStack() as stack:
                self._run_stage(stage, input_run, self._acquire_models(stack, stage), archive)
        assert archive is not None
        return archive

    def _run_stage(self, stage: Stage, input_run: Path | None, models: dict[str, Path], output_archive: Path) -> None:
        if stage.gpus > len(self.gpus):
            print_status(f"note: On the site this stage had GPUs. If it needs them, add --gpus {stage.gpus}.")
        (empty_directory := self.work_directory / "no-training-data").mkdir(exist_ok=True)
        job = Job(
            image="",
            command=stage.command,
            input_dir=None if stage.is_training else self.data.input_directory,
            train_dir=(self.data.train_directory or empty_directory).resolve(),
            limits=self._get_limits(stage),
            input_run_dir=input_run,
            models=models,
            gpus=self.gpus,
            endpoint=self.endpoint if stage.endpoint else None,
            is_output_on_disk=stage.is_training,
        )
        image_path = str(self.directory / stage.image)
        result = local.run_locally(image_path, lambda image: replace(job, image=image), output_archive)
        if result.exit_status is not ExitStatus.FINISHED:
            hint = f" It had no training data, which it may need. {TRAINING_DATA_HINT.format(task=self.system.task)}"
            raise RunnerError(result.detail + hint * (self.data.train_directory is None))

    def _get_limits(self, stage: Stage) -> SandboxLimits:
        limits = replace(SandboxLimits(**stage.limits.model_dump()), time_s=TIME_LIMIT_S)
        if stage.is_training:
            return limits.adjust_for_training()
        sizes = [path.stat().st_size for path in list_visible_files(self.data.input_directory)]
        extra_mb = OUTPUT_BYTES_PER_INPUT_BYTE * sum(sizes) // MB
        return replace(
            limits,
            output_mb=limits.output_mb + extra_mb,
            memory_mb=limits.memory_mb + extra_mb,
            output_files=limits.output_files + len(sizes),
        )

    def _acquire_models(self, stack: ExitStack, stage: Stage) -> dict[str, Path]:
        """Return the directory of each model of `stage`. They exist until `stack` is closed."""
        pinned_models = [pin_model(f"{name}@{commit}") for name, commit in stage.models.items()]
        models = {name: local.acquire_hub_model(stack, name, commit) for name, commit in pinned_models}
        for name, file_name in stage.uploaded_models.items():
            models[name] = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.work_directory)))
            unpack_team_model(self.directory / file_name, self.system.files[file_name].sha256, models[name])
            make_world_readable(models[name])
        return models
