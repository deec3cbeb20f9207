"""The checks of `blindrun doctor --worker`. They claim no run, and do not affect a running worker."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from blindrun.operations.checks import CheckResult, CheckWarning, fetch_status_code, probe_broker, probe_disk, run_check
from blindrun_runners.engine import docker_api
from blindrun_runners.engine.isolation import get_isolation_mode, require_isolation
from blindrun_runners.errors import RunnerError
from blindrun_runners.provision.mounts import require_mountable
from blindrun_runners.sandbox import Sandbox
from blindrun_runners.sandbox.disk_volume import DiskVolumeUnsupportedError
from blindrun_runners.transport.http import is_loopback


def run_worker_checks(home: Path, site: str, broker: str, token: str) -> Iterator[CheckResult]:
    home.mkdir(parents=True, exist_ok=True)
    yield run_check("site", partial(_check_site, site, token))
    yield run_check("broker", partial(_check_broker, broker))
    yield run_check("disk", partial(probe_disk, home))
    yield (engine_result := run_check("engine", lambda: docker_api.connect().close()))
    if engine_result.verdict == "ok":
        with closing(docker_api.connect()) as client:
            yield run_check("isolation", partial(_check_isolation, client))
            yield run_check("mounts", partial(require_mountable, client, [home, Path(tempfile.gettempdir())]))
            yield run_check("stage output", partial(_check_disk_volume, client, home))
            yield run_check("GPUs", partial(_describe_gpus, client))


def _check_site(url: str, token: str) -> str:
    if not (url and token):
        raise RunnerError(
            "Pass --site and --token. The site's admin creates a token with `blindrun manage worker_token`."
        )
    probe_url = f"{url.rstrip('/')}/api/worker/runs/0/attempts/0/files/0"
    status = fetch_status_code(probe_url, "--site", Authorization=f"Bearer {token}")
    if status == 401:
        raise RunnerError(f"{url} does not accept this token. Ask its admin for a new one.")
    if status != 409:  # 409 means that the token is valid and the run does not exist.
        raise RunnerError(f"{url} returned status {status}; expected 409. Check --site, including its https:// scheme.")
    if urlsplit(url).scheme != "https" and not is_loopback(url):
        raise CheckWarning("The token and hidden data are sent unencrypted. Use the site's https:// URL.")
    return f"{url} accepts the token"


def _check_broker(url: str) -> None:
    probe_broker(url)
    if url.startswith("rediss://") and "ssl_cert_reqs=required" not in url:
        raise CheckWarning("The broker's certificate is not verified. Add ?ssl_cert_reqs=required to its URL.")


def _check_isolation(client: Any) -> str | None:
    require_isolation(info := docker_api.get_engine_info(client))
    return get_isolation_mode(info)


def _check_disk_volume(client: Any, home: Path) -> str:
    try:
        with Sandbox(client, owner=f"doctor-{secrets.token_hex(8)}") as sandbox:
            sandbox.probe_disk_volume(home)
    except DiskVolumeUnsupportedError as error:
        raise CheckWarning(
            f"A training stage's output is held in memory, because {error}. "
            "Each slot needs memory for the task's `stage_mb` too."
        ) from error
    return "on disk, with limits on bytes and inodes"


def _describe_gpus(client: Any) -> str:
    from blindrun_runners.gpus import get_usable_gpus

    descriptions = [f"{gpu.uuid}: {gpu.properties}" for gpu in get_usable_gpus(client)]
    return "; ".join(descriptions) or "none found, so this worker serves only classes without GPUs"
