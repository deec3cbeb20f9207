"""Classification of a container's exit, with a message and a hint for the participant."""

import re

from blindrun_runners.errors import ImageError
from blindrun_runners.job import ExitStatus, SandboxLimits
from blindrun_runners.sandbox.contract import SHELL
from blindrun_runners.sandbox.monitor import ContainerExit

# The engine returns the same status for every failed start, so only its message distinguishes image errors.
IMAGE_ERROR_PATTERN = re.compile(
    r"exec: |exec format|argument list too long|unable to (find|setup) (user|group)|unable to set[ug]id|setup user"
    r"|no matching entries in|ids must be in range|cwd|working directory|not (a )?directory|file exists"
    r"|too many (levels of symbolic )?links|env(ironment)? variable|setenv|null byte|nul byte|invalid mount"
    r"|cannot mount volume over|cannot be mounted because|no command specified"
    r"|/app/\S+ read-only file system"  # a mount point inside the image's VOLUME /app
    r"|error finding executable|failed to load /",  # gVisor's
    re.IGNORECASE,
)
MISSING_SHELL_PATTERN = re.compile(f'"{SHELL}"|failed to load {SHELL}:')
MISSING_MODEL_HINT = "There is no network: name each model with --model, and load it by that same name."
# By a regular expression for the log.
HINTS = {
    "Read-only file system": "Only $outputDir and /tmp can be written to.",
    "No space left on device": "/tmp holds {limits.tmp_mb} MB and $outputDir {limits.output_mb} MB.",
    "Permission denied": "Programs must be executable, and files readable by the image's USER, even if that is root.",
    "outgoing traffic has been disabled": MISSING_MODEL_HINT,
    "couldn't connect to 'https://huggingface.co'": MISSING_MODEL_HINT,
    "OPENAI_(API_KEY|BASE_URL|MODEL)": "A run has the OPENAI_* variables only with --endpoint NAME.",
    "Network is unreachable": "There is no network: put models and packages into the image.",
    "name resolution": "There is no network: put models and packages into the image.",
    "exec format error": "Give scripts a #! line, and build the image for this machine with `docker build --platform`.",
    r"exec \S+: no such file|bad interpreter|required file not found|\\r'|\.(sh|py): not found": (
        "If the script exists, it may have Windows line ends (CRLF), or its #! line names a missing program. "
        "Save it with LF line ends."
    ),
    "can't fork": "At most {limits.pids} processes and threads can run at once.",
}


def create_start_error(error_message: str) -> ImageError:
    """Return the ImageError for an engine's `error_message` that matches IMAGE_ERROR_PATTERN."""
    cause = re.split("container process: |creating process: ", error_message)[-1]
    cause = cause.removesuffix(": unknown")[:500]
    return ImageError(f"{cause}. Check the command and the image's ENTRYPOINT, USER, WORKDIR and VOLUMEs")


def classify_exit(
    container_exit: ContainerExit, limits: SandboxLimits, *, output_fits: bool, log: str, is_output_on_disk: bool
) -> tuple[ExitStatus, str]:
    """Return the exit status of `container_exit` and its description. A hint is selected from the tail of `log`."""
    if container_exit.stop_reason is ExitStatus.CANCELLED:
        return ExitStatus.CANCELLED, "The run was cancelled."
    if container_exit.out_of_memory:
        memory_paths = "/tmp and /dev/shm" if is_output_on_disk else "/tmp, /dev/shm and $outputDir"
        return ExitStatus.OUT_OF_MEMORY, (
            f"A process was killed for exceeding the memory limit of {limits.memory_mb} MB. Use smaller batches or a "
            f"smaller model. Files in {memory_paths} count too."
        )
    if not output_fits:
        return ExitStatus.INVALID_OUTPUT, (
            f"The output is over the limit of {limits.output_mb} MB or {limits.output_files} files and directories. "
            "Write only the predictions to $outputDir, and anything else to /tmp."
        )
    if container_exit.stop_reason:
        return ExitStatus.TIMED_OUT, (
            f"The run was stopped at the time limit of {limits.time_s:g} s. "
            "Make it faster, and train before you build the image if you can."
        )
    if container_exit.code:
        hint = next((hint for pattern, hint in HINTS.items() if re.search(pattern, log[-4000:])), "")
        hint = hint.format(limits=limits)
        if (usage := container_exit.endpoint_usage) and usage.last_error:
            hint = f"The last failed call to the endpoint: {usage.last_error}"
        detail = f"The command ended with exit code {container_exit.code}. Look for the cause at the end of its log."
        return ExitStatus.CRASHED, f"{detail} {hint}".strip()
    return ExitStatus.FINISHED, "The run finished."
