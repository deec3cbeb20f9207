"""Building code on this machine as the site does, for `try` and for a local evaluator."""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from blindrun.client.api_client import ApiClient, SiteError, retry_until_timeout
from blindrun.client.terminal import print_status, show_progress
from blindrun.code.archives import CodeFiles
from blindrun.code.images import add_code_to_config, extend_config, write_code_layer
from blindrun.code.resolution import resolve_requirements
from blindrun.code.runtimes import unpack_runtime
from blindrun.code.wheels import WheelDownloader, write_dependency_layer
from blindrun.core.digests import compute_sha256
from blindrun.core.errors import ErrorCode
from blindrun.core.schemas.code import DEFAULT_RUNTIME, PythonEnvironment, RuntimeImageOut
from blindrun_runners.cache.disk_cache import DiskCache
from blindrun_runners.engine import docker_api
from blindrun_runners.images.incremental import load_parts, remove_image
from blindrun_runners.images.load import find_image, save_image
from blindrun_tasks.errors import InputError

MAX_LOCAL_BYTES = 200 * 2**30
POLL_INTERVAL_S = 1
RECORD_FILE, LAYER_FILE = "runtime.json", "layer.tar"


@dataclass(frozen=True)
class RuntimeSource:
    """The runtime `name`, unless a local `image` (a name or an archive) replaces it.

    It is one of the task `slug` if the site has such a task, and otherwise one of the site.
    """

    name: str = ""
    slug: str = ""
    image: str = ""


@contextmanager
def open_local_image(
    cache_directory: Path, source: RuntimeSource, requirements: str, code: CodeFiles | None = None
) -> Iterator[str]:
    """Yield the ID of an image in the local engine, with a runtime, `requirements` and `code`.

    The runtime and the dependencies stay in the engine and in `cache_directory` for the next call.
    """
    cache = DiskCache(cache_directory)
    with ExitStack() as stack:
        client = stack.enter_context(closing(docker_api.connect()))
        directory = stack.enter_context(cache.create_temporary_directory())
        if image := source.image or os.environ.get("BLINDRUN_RUNTIME_IMAGE", ""):
            (config_path, *layers), environment = _unpack_local_runtime(stack, cache, image)
        else:
            (config_path, *layers), environment = _download_runtime(
                stack, cache, source.name or DEFAULT_RUNTIME, source.slug
            )
        cache.evict(until=lambda: True)
        config = config_path.read_bytes()
        load = partial(load_parts, client, max_unpacked_bytes=MAX_LOCAL_BYTES, work_directory=directory)
        with show_progress("Loading the runtime"):
            image_id = load(config, layers)
        if requirements:
            key = hashlib.sha256(f"{config_path.name} {requirements}".encode()).hexdigest()
            item = stack.enter_context(cache.acquire(f"packages-{key}", partial(_install, requirements, environment)))
            if (item / LAYER_FILE).exists():
                layers.append(item / LAYER_FILE)
                config = extend_config(config, [(item / f"{LAYER_FILE}.sha256").read_text()])
                image_id = load(config, layers, base_image=image_id)
        if code:
            write_code_layer(code.files, directory / LAYER_FILE)
            config = add_code_to_config(config, [compute_sha256(directory / LAYER_FILE)], code.find_main_script())
            image_id = load(config, [*layers, directory / LAYER_FILE], base_image=image_id)
            stack.callback(remove_image, client, image_id)
        yield image_id


def _install(requirements: str, environment: PythonEnvironment, output_directory: Path) -> None:
    with tempfile.TemporaryDirectory(dir=output_directory) as wheel_directory, show_progress("Installing packages"):
        index_url = os.environ.get("BLINDRUN_PACKAGE_INDEX_URL", "")
        downloader = WheelDownloader(index_url, Path(wheel_directory), MAX_LOCAL_BYTES)
        lock = resolve_requirements(requirements, environment, downloader)
        if wheels := [(wheel.name, downloader.download(wheel)) for wheel in lock.wheels]:
            write_dependency_layer(wheels, output_directory / LAYER_FILE, max_bytes=MAX_LOCAL_BYTES)
            (output_directory / f"{LAYER_FILE}.sha256").write_text(compute_sha256(output_directory / LAYER_FILE))


def _download_runtime(stack: ExitStack, cache: DiskCache, name: str, task: str) -> tuple[list[Path], PythonEnvironment]:
    """Return the cached parts of the site's runtime `name`, and its environment."""
    if not re.fullmatch(r"[-\w]+", name, re.ASCII):
        raise InputError(f"{name!r} is not a runtime's name. `blindrun runtimes list TASK` shows them.")
    try:
        client = ApiClient()
    except InputError as error:
        raise InputError(f"Code runs in one of the site's runtimes, which is downloaded once. {error}") from None
    try:
        runtime = client.send_request("POST", f"runtimes/{name}", RuntimeImageOut, task=task)
    except SiteError as error:
        if error.code != ErrorCode.NOT_FOUND:
            raise
        runtime, task = client.send_request("POST", f"runtimes/{name}", RuntimeImageOut), ""
    if not runtime.parts:
        print_status(f"The site is preparing the runtime {name} for its first use. This can take minutes.")
    while not (runtime.parts or runtime.failure):
        time.sleep(POLL_INTERVAL_S)
        runtime = retry_until_timeout(lambda: client.get(f"runtimes/{name}", RuntimeImageOut, task=task))
    if runtime.failure or runtime.environment is None:
        raise SiteError(runtime.failure)

    def download_part(digest: str, directory: Path) -> None:
        label = f"the runtime {name}, part {runtime.parts.index(digest) + 1} of {len(runtime.parts)}"
        client.download_file(f"runtimes/{name}/parts/{digest}?task={task}", directory / digest, label=label)
        if compute_sha256(directory / digest) != digest:
            raise SiteError(f"The download of the runtime {name} is corrupt. Run the command again.")

    items = (cache.acquire(f"part-{digest}", partial(download_part, digest)) for digest in runtime.parts)
    parts = [stack.enter_context(item) / digest for item, digest in zip(items, runtime.parts, strict=True)]
    return parts, runtime.environment


def _unpack_local_runtime(stack: ExitStack, cache: DiskCache, image: str) -> tuple[list[Path], PythonEnvironment]:
    """Return the cached parts of the runtime that the local `image` gives, and its environment."""
    client, path = stack.enter_context(closing(docker_api.connect())), Path(image)
    if path.is_file():
        identity = repr((path.resolve(), path.stat().st_size, path.stat().st_mtime_ns))
    elif inspected := find_image(client, image):
        identity = inspected["Id"]
    else:
        raise InputError(f"{image!r} is neither a file nor an image in the local Docker engine.")

    def unpack(directory: Path) -> None:
        with cache.create_temporary_directory() as temporary_directory, show_progress("Unpacking the runtime"):
            if not path.is_file():
                save_image(client, image, temporary_directory / "image.tar")
            runtime = unpack_runtime(
                path if path.is_file() else temporary_directory / "image.tar",
                directory,
                architecture=docker_api.get_architecture(client),
                emulated_architecture="amd64",
                max_unpacked_bytes=MAX_LOCAL_BYTES,
            )
        record = RuntimeImageOut(parts=runtime.parts, environment=runtime.environment, failure="")
        (directory / RECORD_FILE).write_text(record.model_dump_json())

    item = stack.enter_context(cache.acquire(f"image-{hashlib.sha256(identity.encode()).hexdigest()}", unpack))
    record = RuntimeImageOut.model_validate_json((item / RECORD_FILE).read_bytes())
    assert record.environment is not None
    return [item / digest for digest in record.parts], record.environment
