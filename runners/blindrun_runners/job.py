"""The sandbox's input and result types: a job, its resource limits and its exit status."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from blindrun_runners.endpoint import EndpointAccess, EndpointUsage

MB = 2**20
PACKAGE_PATH = "/opt/packages/lib"  # the dependencies of a code submission
JACKKNIFE_RUN_DIRECTORY, JACKKNIFE_PLAN_DIRECTORY = "run", "plan"
JACKKNIFE_RESULT_FILES = 91  # for 30 blocks: a directory and two result files each, and their parent


def is_team_revision(revision: str) -> bool:
    """Return whether the model `revision` is the SHA-256 of a team's upload, as opposed to a commit on the hub."""
    return len(revision) == 64


@dataclass(frozen=True)
class SandboxLimits:
    """Files in /tmp, /dev/shm and $outputDir count towards `memory_mb`, unless a job has its output on disk."""

    cpus: float
    memory_mb: int
    time_s: float
    output_mb: int
    output_files: int
    tmp_mb: int
    pids: int = 2048
    shm_mb: int = 2048
    log_kb: int = 1024
    stage_mb: int = 8192

    def adjust_for_training(self) -> SandboxLimits:
        """Return the limits of a training stage, whose output limit is `stage_mb`."""
        return replace(self, output_mb=self.stage_mb)

    def add_output_to_memory(self) -> SandboxLimits:
        """Return the limits for a machine without disk volumes: `memory_mb` is raised by `output_mb`."""
        return replace(self, memory_mb=self.memory_mb + self.output_mb)


@dataclass(frozen=True)
class Job:
    """One container run.

    An empty `command` runs the image's entrypoint. `convention` selects an evaluator's mount paths, and is None for a
    submission.
    """

    image: str
    command: str
    input_dir: Path | None
    train_dir: Path | None
    limits: SandboxLimits
    input_run_dir: Path | None = None
    program_dir: Path | None = None
    convention: str | None = None
    models: Mapping[str, Path] = field(default_factory=dict)
    gpus: tuple[str, ...] = ()
    is_confidential: bool = False  # whether the inputs must stay hidden from the team
    jackknife_plan_dir: Path | None = None  # with it, an evaluator also runs on each subset of the data
    endpoint: EndpointAccess | None = None
    is_output_on_disk: bool = False  # where the machine cannot do that, the sandbox applies `add_output_to_memory`


def create_evaluator_job(
    image: str,
    command: str,
    convention: str,
    limits: SandboxLimits,
    *,
    truth: Path,
    predictions: Path,
    program: Path | None,
    models: Mapping[str, Path] | None = None,
    is_jackknife: bool = False,
) -> Job:
    """Return a job that runs an evaluator with `truth` as its input and `predictions` as its input run.

    With `is_jackknife`, `predictions` holds JACKKNIFE_RUN_DIRECTORY and JACKKNIFE_PLAN_DIRECTORY.
    """
    job = Job(image, command, truth, None, limits, predictions, program, convention, models or {})
    if not is_jackknife:
        return job
    return replace(
        job,
        limits=replace(limits, output_files=limits.output_files + JACKKNIFE_RESULT_FILES),
        input_run_dir=predictions / JACKKNIFE_RUN_DIRECTORY,
        jackknife_plan_dir=predictions / JACKKNIFE_PLAN_DIRECTORY,
    )


class ExitStatus(StrEnum):
    FINISHED = "finished"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"
    OUT_OF_MEMORY = "out_of_memory"
    INVALID_OUTPUT = "invalid_output"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class JobResult:
    """How a job ended. `peak_memory_bytes` is None if it ended before the engine took a measurement."""

    exit_status: ExitStatus
    exit_code: int | None
    detail: str
    log: str
    runtime_s: float
    peak_memory_bytes: int | None
    endpoint_usage: EndpointUsage | None = None
