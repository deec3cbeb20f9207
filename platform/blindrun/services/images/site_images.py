"""The site's baseline images, which are also its runtimes: an archive that the admin supplied, or else a built one."""

import logging
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from django.conf import settings

from blindrun.services.images.baseline_images import (
    CACHE_DIRECTORY_NAME,
    ImageSize,
    build_baseline_archive,
    get_base_image,
    read_build_files,
)
from blindrun_runners.engine import docker_api
from blindrun_runners.errors import EngineError, RunnerError

logger = logging.getLogger(__name__)


def get_site_archive(size: ImageSize, *, on_status: Callable[[str], None]) -> Path:
    """Return the archive of the baseline image of `size`, or raise RunnerError with a message for any user."""
    if archive := _find_supplied_archive(size):
        return archive
    hint = (
        f"The site's admin can run `blindrun baselines image {size}` on a machine with Docker, "
        f"and copy {size.file_name} into the site's data directory."
    )
    try:
        with closing(docker_api.connect()) as client:
            host = docker_api.get_engine_url(client)
    except EngineError:
        raise RunnerError(f"The site has no {size} baseline image, and no Docker engine to build one. {hint}") from None
    try:
        return build_baseline_archive(host, Path(settings.HOME, CACHE_DIRECTORY_NAME), size, on_status=on_status)
    except RunnerError:
        # The output of pip and apt can contain a mirror's password, so it goes only to the admin's log.
        logger.exception("The %s baseline image could not be built.", size)
        raise RunnerError(f"The {size} baseline image could not be built; see the site's log. {hint}") from None


def describe_source(size: ImageSize) -> str:
    """Return a string that changes when the libraries of `get_site_archive(size)` do. This needs no engine."""
    if archive := _find_supplied_archive(size):
        return repr((archive.name, archive.stat().st_size, archive.stat().st_mtime_ns))
    return repr((get_base_image(), read_build_files(size)))


def _find_supplied_archive(size: ImageSize) -> Path | None:
    paths = (Path(settings.HOME, candidate.file_name) for candidate in (size, ImageSize.FULL))
    return next((path for path in paths if path.is_file()), None)
