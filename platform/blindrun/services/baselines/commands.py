"""The requirements of a bundle's baseline, and its command lines if it runs in two stages."""

import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from pydantic import TypeAdapter

from blindrun.core.errors import RuleViolationError
from blindrun_tasks.core.formatting import escape_unprintable, quote_value
from blindrun_tasks.spec import SMALL_BASELINES, BaselineSpec

SUBPROCESS_TIMEOUT_S = 120
_INHERITED_VARIABLES = ("PATH", "PYTHONPATH", "HOME", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class BaselineRequirements:
    """The output of `blindrun-baseline --needs`."""

    torch: bool
    models: list[str]
    kinds: list[str]
    trains_once: bool  # a saved system predicts any split as one that was trained for it does
    endpoint: bool = False


def needs_training_stage(baseline: BaselineSpec, requirements: BaselineRequirements) -> bool:
    """Return whether `baseline` should train in a stage of its own, which its smoke and hidden runs then share.

    `prompt` only draws examples. The small systems train faster than a container starts. They also select context
    fields by the input, which a training stage lacks.
    """
    return requirements.trains_once and not requirements.endpoint and baseline.system not in SMALL_BASELINES


def build_stage_commands(baseline: BaselineSpec, positive: str | None) -> tuple[str, str]:
    """Return the command that trains and saves `baseline`, and the one that loads it and predicts."""
    return (
        f"blindrun-baseline {shlex.join(baseline.build_arguments(positive))} --train $trainDataset -o $outputDir",
        f"blindrun-baseline {baseline.system} --load $inputRun -i $inputDataset -o $outputDir",
    )


def get_requirements(baseline: BaselineSpec) -> BaselineRequirements:
    """Return the requirements of `baseline`. Raise RuleViolationError if its system or options are invalid.

    `--needs` only parses the options. As a precaution it runs in an empty directory, without the site's environment
    variables.
    """
    command = [sys.executable, "-P", "-m", "blindrun_baselines", *baseline.build_arguments(), "--needs"]
    environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    environment |= {"OMP_NUM_THREADS": "1", "PYTHONUTF8": "1"}
    with tempfile.TemporaryDirectory(prefix="blindrun-") as empty_directory:
        process = subprocess.run(
            command,
            cwd=empty_directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SUBPROCESS_TIMEOUT_S,
        )
    if process.returncode == 0:
        return TypeAdapter(BaselineRequirements).validate_json(process.stdout)
    if process.returncode == 2:  # argparse's exit code; the options are well formed, so the system is unknown
        raise RuleViolationError(
            f"There is no system {quote_value(baseline.system)}. `blindrun-baseline list` shows them all."
        )
    last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise RuleViolationError(
        escape_unprintable(last_line.removeprefix("error: ")[:1000])
        or "The process that validates its options was killed."
    )
