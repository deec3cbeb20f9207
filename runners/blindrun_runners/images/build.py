"""Building a participant's image on their own machine, for the workers' architecture."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from docker import DockerClient

from blindrun_runners.engine import docker_api
from blindrun_runners.errors import EngineError, ImageError


def build_image(dockerfile: Path, *, architecture: str, build_args: Sequence[str] = ()) -> str:
    """Build `dockerfile` for `architecture` and return the image ID. It runs the `docker` command, because the SDK
    cannot use BuildKit.
    """
    docker_path = shutil.which("docker")
    if docker_path is None:
        raise EngineError("Building a Dockerfile needs the `docker` command. Install Docker, or submit an archive.")
    dockerfile = dockerfile.absolute()
    with tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
        id_file = Path(temporary_directory, "id")
        command = [
            docker_path,
            "build",
            f"--platform=linux/{architecture}",
            f"--iidfile={id_file}",
            f"--file={dockerfile}",
        ]
        command += [*(f"--build-arg={build_arg}" for build_arg in build_args), str(dockerfile.parent)]
        # Attestations contain the build time, which would give an unchanged image a new ID.
        environment = {**os.environ, "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
        if subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
            raise ImageError(f"`docker build` failed on {dockerfile}, so nothing was submitted. Its log is above.")
        return id_file.read_text().strip()


def require_architecture(client: DockerClient, image: dict[str, Any], architecture: str) -> None:
    """Raise ImageError if `image` is not built for `architecture`, so that no time is spent on saving or pushing it."""
    # On the containerd store an image can have further platforms, which only its archive lists.
    if image["Architecture"] != architecture and not docker_api.has_containerd_store(
        docker_api.get_engine_info(client)
    ):
        raise ImageError(
            f"The image is built for {image['Architecture']}, but it has to run on {architecture}. "
            f"Build it with `docker build --platform linux/{architecture} -t IMAGE .`, or submit its directory."
        )
