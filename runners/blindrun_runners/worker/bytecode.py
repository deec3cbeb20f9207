"""Compiling the dependencies of a code submission, in the sandbox and with its runtime's own Python.

The site installs only their sources, and a run cannot write to its image, so each run would compile what it imports.
"""

import hashlib
import json
import shlex
import tarfile
import threading
from collections.abc import Sequence
from pathlib import Path

from blindrun_runners.job import PACKAGE_PATH, Job, SandboxLimits
from blindrun_runners.sandbox import Sandbox

LIMITS = SandboxLimits(cpus=1, memory_mb=2048, time_s=120, output_mb=1024, output_files=200_000, tmp_mb=1)
# For Python 3.7 and later. It writes each file under its path in the image, so the output is a layer.
SCRIPT = f"""
import contextlib, importlib.util, os, py_compile
for directory, subdirectories, names in os.walk({PACKAGE_PATH!r}):
    subdirectories[:] = sorted(name for name in subdirectories if name != "tests")
    for path in (os.path.join(directory, name) for name in sorted(names) if name.endswith(".py")):
        with contextlib.suppress(Exception):
            output_path = os.environ["outputDir"] + importlib.util.cache_from_source(path)
            mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
            py_compile.compile(path, output_path, doraise=True, invalidation_mode=mode)
"""
# With -S, no .pth file of a package runs.
COMMAND = shlex.join(["python3", "-I", "-S", "-W", "ignore", "-c", SCRIPT])


def write_bytecode_layer(sandbox: Sandbox, image: str, output_directory: Path, cancel: threading.Event) -> None:
    """Compile the packages of `image`, and write the layer to `output_directory` under its digest, unless it is empty.

    If the compiler crashes or exceeds the time or memory of LIMITS, the layer has the files that it had completed.
    """
    sandbox.run(Job(image, COMMAND, None, None, LIMITS), path := output_directory / "output.tar", cancel=cancel)
    with tarfile.open(path) as layer:
        is_empty = layer.next() is None
    if is_empty:
        path.unlink()
        return
    with path.open("rb") as file:
        path.rename(output_directory / hashlib.file_digest(file, "sha256").hexdigest())


def replace_layers(raw_config: bytes, layers: Sequence[str], *, keeps_command: bool = True) -> bytes:
    """Return the image configuration `raw_config` with the uncompressed `layers`, which are digests."""
    config = json.loads(raw_config)
    config["rootfs"]["diff_ids"] = [f"sha256:{digest}" for digest in layers]
    if not keeps_command:
        config["config"] |= {"Cmd": None, "WorkingDir": "/"}
    return json.dumps(config, sort_keys=True).encode()
