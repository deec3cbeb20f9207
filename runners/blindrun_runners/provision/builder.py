"""Building Python images without a network, and without leaving any image in the engine."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError, ImageNotFound
from requests import RequestException

from blindrun_runners.engine.docker_api import (
    SLOW_CALL_TIMEOUT_S,
    connect,
    get_architecture,
    get_stream_error,
    run_and_read_output,
    translate_engine_errors,
)
from blindrun_runners.errors import EngineError
from blindrun_runners.images.load import save_image
from blindrun_runners.provision.packages import get_last_lines, run_command
from blindrun_runners.provision.system_image import build_python_root

WHEEL_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
APT_BASE = "apt"
# The build log's line for the image of one step: " ---> ID" from Docker, "--> ID" from Podman.
STEP_IMAGE_PATTERN = re.compile(r"^(?: -)?--> ([0-9a-f]{12})$", re.MULTILINE)
VERSION_QUERY_SCRIPT = (
    "import platform, sys; print('%d.%d' % sys.version_info[:2], platform.libc_ver()[1].split('.')[1])"
)


@contextmanager
def open_builder(host: str, *, cache_directory: Path, on_status: Callable[[str], None]) -> Iterator[ImageBuilder]:
    """Yield a builder on the engine at `host`. The images that it creates are removed when the block ends."""
    with closing(connect(host)) as client, translate_engine_errors("build an image"), ExitStack() as cleanup:
        yield ImageBuilder(client, get_architecture(client), cache_directory, on_status, cleanup)


@dataclass(frozen=True)
class ImageBuilder:
    client: DockerClient
    architecture: str
    cache_directory: Path
    on_status: Callable[[str], None]
    cleanup: ExitStack

    def prepare_python_base(self, preferred_image: str) -> str:
        """Return the image ID of `preferred_image` if the engine has it or can pull it, or else of a base image built
        from this machine's distribution.
        """
        if preferred_image != APT_BASE:
            with suppress(ImageNotFound):
                return str(self.client.images.get(preferred_image).id)
            self.on_status(f"Pulling {preferred_image}")
            try:
                return str(self.client.images.pull(preferred_image).id)
            except APIError, RequestException:
                self.on_status(f"{preferred_image} could not be pulled")
        with build_python_root(self.cache_directory, self.architecture, on_status=self.on_status).open("rb") as root:
            response = self.client.api.import_image_from_data(root)
        id_match = re.search(r"sha256:[0-9a-f]{64}", response)
        if not id_match:
            raise EngineError(f"The engine could not import the base image: {get_last_lines(response)}")
        self.cleanup.callback(self._remove_image, id_match[0])
        return id_match[0]

    def download_wheels(
        self, requirements: Path, directory: Path, *, base: str, with_dependencies: Sequence[str] = ()
    ) -> None:
        """Download wheels into `directory`, for the Python and glibc versions of the image `base`.

        `requirements` is fetched without dependencies, and the packages in `with_dependencies` with theirs.
        """
        output = run_and_read_output(self.client, base, ["-c", VERSION_QUERY_SCRIPT], entrypoint="python3")
        python_version, glibc_minor = output.decode().split()
        machine = WHEEL_MACHINES.get(self.architecture, self.architecture)
        platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(int(glibc_minor), 16, -1))]
        self.on_status(f"Downloading wheels for Python {python_version} on {machine}")
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
        command += [f"--python-version={python_version}", f"--dest={directory}"]
        command += [f"--platform={platform}_{machine}" for platform in platforms]
        error_message = "pip could not download the image's packages. Check the network, and try again."
        run_command([*command, "--no-deps", f"--requirement={requirements}"], error_message=error_message)
        if with_dependencies:
            run_command([*command, f"--constraint={requirements}", *with_dependencies], error_message=error_message)

    def build(self, context: Path, *, base: str, target: str, archive: Path) -> None:
        """Build the stage `target` of `context` on `base`, and write the result as `docker save` does."""
        log = ""
        events = self.client.api.build(
            path=str(context),
            buildargs={"BASE": base},
            target=target,
            timeout=SLOW_CALL_TIMEOUT_S,
            network_mode="none",
            nocache=True,
            rm=True,  # on Podman, forcerm applies only to a failed build
            forcerm=True,
            use_config_proxy=False,
            decode=True,
        )
        try:
            for event in events:
                log += event.get("stream", "")
                if error_message := get_stream_error(event):
                    raise EngineError(f"The image could not be built: {error_message}\n{get_last_lines(log)}")
        finally:
            for step_image in STEP_IMAGE_PATTERN.findall(log):
                if not base.startswith(f"sha256:{step_image}"):
                    self.cleanup.callback(self._remove_image, step_image)
        if not (built_match := re.search(r"^Successfully built (\w+)$", log, re.MULTILINE)):
            raise EngineError(f"The engine did not report the built image's id. Its log ends:\n{get_last_lines(log)}")
        save_image(self.client, built_match[1], archive)

    def _remove_image(self, image: str) -> None:
        with suppress(APIError):
            self.client.images.remove(image, noprune=True)
