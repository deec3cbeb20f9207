"""The interface that a container sees: its mount paths, environment variables and command line."""

import math
import re
import shlex
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from blindrun_runners.cache.hub import get_cache_directories
from blindrun_runners.errors import ImageError
from blindrun_runners.job import Job

DATA_PATH = "/tira-data"
PROGRAM_PATH = "/app/program"
MODELS_PATH = f"{DATA_PATH}/models"
JACKKNIFE_PATH = f"{DATA_PATH}/jackknife"
TIRA_MODELS_PATH = "/root/.cache/huggingface/hub"
SHELL = "/bin/sh"


class MountTargets(NamedTuple):
    """Mount targets. A directory with several targets is mounted at each, and its variables name the first."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    input_run: str = f"{DATA_PATH}/input-run"
    train: str = f"{DATA_PATH}/train"
    writable_copies: tuple[str, ...] = ()
    tmpfs: tuple[str, ...] = ()

    @property
    def targets(self) -> set[str]:
        return {*self.inputs, *self.outputs, self.input_run, self.train, *self.writable_copies, *self.tmpfs}


# By `Job.convention`.
MOUNT_TARGETS = {
    None: MountTargets((f"{DATA_PATH}/input",), (f"{DATA_PATH}/output",)),
    "tira": MountTargets(
        (f"{DATA_PATH}/input", f"{DATA_PATH}/input_truth"), (f"{DATA_PATH}/output", f"{DATA_PATH}/eval_output")
    ),
    "codabench": MountTargets(
        ("/app/input/ref",),
        ("/app/output",),
        input_run="/app/input/res",
        writable_copies=(PROGRAM_PATH, "/app/input/res"),
        tmpfs=("/app/shared",),
    ),
}
# Codabench substitutes these besides $input, $output and $program. They are also common names of shell variables.
CODALAB_VARIABLES = {
    "hidden": "/app/input/ref",
    "predictions": "/app/input/res",
    "shared": "/app/shared",
    "tmp": "/app/output",
    "ingestion_program": PROGRAM_PATH,
}

# Older versions of huggingface_hub read only the second. In dependent libraries, the variables below override both.
MODEL_CACHE_VARIABLES = {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}
OVERRIDING_CACHE_VARIABLES = {
    "TRANSFORMERS_CACHE",
    "PYTORCH_TRANSFORMERS_CACHE",
    "PYTORCH_PRETRAINED_BERT_CACHE",
    "SENTENCE_TRANSFORMERS_HOME",
}
# With these an image requests further devices from NVIDIA's runtime, such as InfiniBand, which is a network.
DEVICE_VARIABLE_PATTERN = re.compile(r"NVIDIA_(GDS|GDRCOPY|MOFED|NVSWITCH|IMEX_CHANNELS|MIG_\w+)|DOCKER_RESOURCE_.*")
WRITABLE_CACHE_VARIABLES = (
    "CUDA_CACHE_PATH",
    "HF_DATASETS_CACHE",
    "HF_MODULES_CACHE",
    "MPLCONFIGDIR",
    "NUMBA_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TRITON_CACHE_DIR",
)


def get_input_directories(job: Job) -> dict[str, Path]:
    """Return the host directory for each mount target of `job`, including those that get a writable copy."""
    paths = MOUNT_TARGETS[job.convention]
    data_directories = {**dict.fromkeys(paths.inputs, job.input_dir), paths.input_run: job.input_run_dir}
    if job.jackknife_plan_dir:
        sources = {"truth": job.input_dir, "run": job.input_run_dir, "plan": job.jackknife_plan_dir}
        data_directories = {f"{JACKKNIFE_PATH}/{name}": directory for name, directory in sources.items()}
    directories = {
        **data_directories,
        paths.train: job.train_dir,
        PROGRAM_PATH: job.program_dir,
        **{
            f"{MODELS_PATH}/{cache_name}": directory
            for cache_name, directory in get_cache_directories(job.models).items()
        },
    }
    return {target: directory for target, directory in directories.items() if directory}


def get_tira_model_mounts(inputs: dict[str, Path], image_config: dict[str, Any]) -> dict[str, Path]:
    """Return the mounts that also expose the models among `inputs` under TIRA_MODELS_PATH.

    Each snapshot is mounted separately, so the image's own revisions of the same model stay readable.
    """
    volumes = [PurePosixPath("/", volume.lstrip("/")) for volume in image_config.get("Volumes") or {}]
    mounts = {
        PurePosixPath(TIRA_MODELS_PATH, PurePosixPath(target).name, source.relative_to(directory)): source
        for target, directory in inputs.items()
        if target.startswith(f"{MODELS_PATH}/")
        for source in (*directory.glob("refs"), *directory.glob("snapshots/*"))
    }
    # A VOLUME is read-only, so the runtime cannot create a mount point in it.
    return {
        str(target): source
        for target, source in mounts.items()
        if not any(target.is_relative_to(volume) or volume.is_relative_to(target) for volume in volumes)
    }


def get_path_variables(job: Job) -> dict[str, str]:
    """Return the variables, such as $outputDir, that name the directories mounted for `job`."""
    paths = MOUNT_TARGETS[job.convention]
    mounted = {*get_input_directories(job), *((paths.inputs[0], paths.input_run) if job.jackknife_plan_dir else ())}
    # Older releases of TIRA's client library read the *_DIRECTORY names.
    optional = {
        **dict.fromkeys(("inputDataset", "TIRA_INPUT_DATASET", "TIRA_INPUT_DIRECTORY"), paths.inputs[0]),
        "trainDataset": paths.train,
        "inputRun": paths.input_run,
        "program": PROGRAM_PATH,
    }
    variables = dict.fromkeys(("outputDir", "TIRA_OUTPUT_DIR", "TIRA_OUTPUT_DIRECTORY"), paths.outputs[0])
    variables |= {name: path for name, path in optional.items() if path in mounted}
    if job.convention == "codabench":
        variables |= {"input": "/app/input", "output": paths.outputs[0], **CODALAB_VARIABLES}
    return variables


def build_environment(job: Job, image_config: dict[str, Any], cpus: float) -> list[str]:
    """Return the container's Env list.

    HOME is not overridden, because models and packages installed at build time are located through it.
    """
    image_variables = {variable.partition("=")[0] for variable in image_config.get("Env") or []}
    defaults = {
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_OFFLINE": "1",
        # Libraries default to the machine's core count, not to the container's CPU limit.
        "OMP_NUM_THREADS": str(math.ceil(cpus)),
        **{name: f"/tmp/.cache/{name.lower()}" for name in WRITABLE_CACHE_VARIABLES},
    }
    if "XDG_CACHE_HOME" not in image_variables:
        # These two would follow XDG_CACHE_HOME and lose the image's models. Their libraries expand the tilde.
        defaults |= {"XDG_CACHE_HOME": "/tmp/.cache", "HF_HOME": "~/.cache/huggingface", "TORCH_HOME": "~/.cache/torch"}
    forced = {"TMPDIR": "/tmp", "NVIDIA_VISIBLE_DEVICES": ",".join(job.gpus) or "void", **get_path_variables(job)}
    if job.endpoint:
        forced |= job.endpoint.get_run_variables()
    if job.gpus:
        forced["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility"
    if job.models:
        forced |= dict.fromkeys(MODEL_CACHE_VARIABLES | (image_variables & OVERRIDING_CACHE_VARIABLES), MODELS_PATH) | {
            "HF_HUB_OFFLINE": "1"
        }
    variables = {name: value for name, value in defaults.items() if name not in image_variables} | forced
    unset = sorted(
        filter(DEVICE_VARIABLE_PATTERN.fullmatch, image_variables)
    )  # the engine unsets a name that has no value
    return [*(f"{name}={value}" for name, value in variables.items()), *unset]


def build_argv(job: Job, image_config: dict[str, Any], *, use_shell: bool) -> list[str]:
    """Return the container's argument list.

    As in TIRA, `job.command` replaces the image's entrypoint, and path variables are substituted even inside quotes.
    """
    if not job.command.strip():
        entrypoint = image_config.get("Entrypoint") or []
        argv = [*(entrypoint if any(entrypoint) else []), *(image_config.get("Cmd") or [])]
    elif use_shell:
        # Browsers send a text area's line ends as CRLF.
        argv = [SHELL, "-c", job.command.replace("\r\n", "\n")]
    else:
        argv = _split_command(job.command)
    if not any(argv):
        raise ImageError("it has no ENTRYPOINT or CMD. Give a command")
    paths = get_path_variables(job)
    names = "|".join(name for name in paths if not (use_shell and _is_shell_variable(name, job.command)))
    variable = re.compile(rf"(?<!\\)\$(?:({names})\b|\{{({names})\}})")
    return [variable.sub(lambda match: paths[match[1] or match[2]], argument) for argument in argv]


def _is_shell_variable(name: str, command: str) -> bool:
    """Return whether `name` is in CODALAB_VARIABLES and `command` assigns it, so that the shell must expand it."""
    assignment = rf"(?<![\w-])(?:{name}=|(?:for|read)\s[\w -]*\b{name}\b)"
    return name in CODALAB_VARIABLES and bool(re.search(assignment, command))


def _split_command(command: str) -> list[str]:
    try:
        argv = shlex.split(command)
    except ValueError as error:
        raise ImageError(f"the command's quoting is invalid ({error}). Fix the quotes") from error
    if {"|", "||", "&&", ";", ">", ">>", "<"} & set(argv):
        raise ImageError(f"the command needs a shell, and the image has no {SHELL}. Give one program and its arguments")
    return argv
