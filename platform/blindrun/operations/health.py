"""Health probes for the site's components. Each raises an error with a hint if its component is unhealthy."""

import os
from collections.abc import Callable

from django.conf import settings
from django.core.cache import cache
from django.core.files.storage import default_storage

from blindrun.models import ResourceClass
from blindrun.operations.bootstrap import convert_database_errors
from blindrun.operations.checks import probe_broker
from blindrun_runners.errors import RunnerError

HEARTBEAT_CACHE_KEY = "site-worker-loops"
HEARTBEAT_INTERVAL_S, HEARTBEAT_TIMEOUT_S = 5, 30


def record_heartbeat(loop_health: dict[str, bool]) -> None:
    cache.set(HEARTBEAT_CACHE_KEY, loop_health, HEARTBEAT_TIMEOUT_S)


def get_reported_loop_health() -> dict[str, bool]:
    """Map each background loop's name to whether it was healthy at the background job process's last heartbeat."""
    return dict(cache.get(HEARTBEAT_CACHE_KEY, {}))


def is_job_process_alive() -> bool:
    return cache.get(HEARTBEAT_CACHE_KEY) is not None


@convert_database_errors()
def _probe_database() -> None:
    ResourceClass.objects.exists()


def _probe_storage() -> None:
    if hasattr(default_storage, "check_bucket"):
        try:
            default_storage.check_bucket()
        except OSError as error:
            raise RunnerError(f"{error}. Check that the bucket exists, and the BLINDRUN_S3_* settings.") from error
    for directory in (settings.HOME / "files", settings.FILE_UPLOAD_TEMP_DIR):
        if not os.access(directory, os.W_OK) or not os.statvfs(directory).f_bavail:
            raise RunnerError(f"{directory} is not writable. Free disk space, or fix its ownership.")


@convert_database_errors()
def _probe_job_process() -> None:
    if not is_job_process_alive():
        raise RunnerError("It is not running, so nothing is scored. Start `blindrun jobs` or `blindrun serve`.")
    if unhealthy := [name for name, is_healthy in get_reported_loop_health().items() if not is_healthy]:
        raise RunnerError(
            f"These background loops are dead, stuck or failing: {', '.join(unhealthy)}. "
            "Check the log, and restart `blindrun jobs` or `blindrun serve`."
        )


PROBES: dict[str, Callable[[], None]] = {
    "database": _probe_database,
    "broker": lambda: probe_broker(settings.BROKER_URL),
    "storage": _probe_storage,
    "site_worker": _probe_job_process,
}
