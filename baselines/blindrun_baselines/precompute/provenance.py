"""The manifest's fields that describe the environment: the commit, the hardware and the models' revisions."""

import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from blindrun_baselines.systems import System


@cache
def get_commit() -> str:
    """Return the commit of Blindrun's checkout, with -dirty if a Python file has edits, or else its version."""

    def run_git(*arguments: str) -> str:
        command = ["git", "-C", str(Path(__file__).parent), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    with suppress(OSError, subprocess.CalledProcessError):
        if run_git("ls-files", "../cli.py"):  # an installed copy can lie inside an unrelated repository
            is_dirty = run_git("status", "--porcelain", "--", ":(top)baselines/*.py", ":(top)tasks/*.py")
            return run_git("rev-parse", "HEAD") + ("-dirty" if is_dirty else "")
    with suppress(PackageNotFoundError):
        return version("blindrun")
    return ""


def describe_hardware(system: System) -> str:
    """Return the processor's name and, if `system` uses torch, its device and precision."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError):
        if match := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            processor = " ".join(match[1].split())
    if not system.needs_torch:
        return processor
    from blindrun_baselines.neural.hardware import describe_device

    return f"{processor}; {describe_device()}"


def get_model_revision(name: str) -> str:
    """Return the commit of the model `name` in the hub's local cache, or "" for a directory or an uncached model."""
    if Path(name).is_dir():
        return ""
    from huggingface_hub import try_to_load_from_cache

    paths = (try_to_load_from_cache(name, file_name) for file_name in ("config.json", "modules.json"))
    return next((Path(path).parent.name for path in paths if isinstance(path, str)), "")
