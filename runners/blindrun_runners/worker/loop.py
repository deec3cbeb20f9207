"""The worker's main loop. Each slot is a thread that claims a run, executes it, and waits when the queue is empty."""

import dataclasses
import fcntl
import hashlib
import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from blindrun_runners.engine import docker_api
from blindrun_runners.engine.cgroups import describe_unsupported_limits
from blindrun_runners.engine.isolation import require_isolation
from blindrun_runners.errors import RunnerError
from blindrun_runners.gpus import get_usable_gpus
from blindrun_runners.sandbox import Sandbox
from blindrun_runners.sandbox.loopback import get_unsupported_reason
from blindrun_runners.transport.protocol import Assignment, WorkerCapabilities
from blindrun_runners.worker.api_client import InvalidTokenError, SiteConnectionError, WorkerApiClient
from blindrun_runners.worker.attempt import RETRY_INTERVAL_S, AttemptFailedError, retry_request, run_attempt
from blindrun_runners.worker.cache import WorkerCache
from blindrun_runners.worker.endpoint_check import run_endpoint_check
from blindrun_runners.worker.erasure import poll_erasures
from blindrun_runners.worker.gpu_pool import GpuPool
from blindrun_runners.worker.lease import Lease
from blindrun_runners.worker.notifications import NotificationListener

logger = logging.getLogger(__name__)

CLAIM_INTERVAL_S = 10
MAX_RETRY_DELAY_S = 60


@dataclasses.dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """A worker's configuration.

    Empty `resource_classes` selects every class that fits the machine. `slots` defaults to the GPU count, or 1.
    """

    site_url: str
    broker_url: str
    token: str
    directory: Path
    resource_classes: list[str] = dataclasses.field(default_factory=list)
    slots: int | None = None
    own_images_only: bool = False


class Worker:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._api_client = WorkerApiClient(settings.site_url, settings.token)
        self._client = docker_api.connect()
        info = docker_api.get_engine_info(self._client)
        if not settings.own_images_only:
            require_isolation(info)
        elif message := describe_unsupported_limits(info):
            logger.warning("%s Until then, runs on this worker can exceed their task's limits.", message)
        if endpoint_problem := get_unsupported_reason(info):
            logger.warning("This worker gets no run that uses a model endpoint. %s", endpoint_problem)
        gpus = get_usable_gpus(self._client)
        self._gpu_pool = GpuPool([gpu.uuid for gpu in gpus])
        self._capabilities = WorkerCapabilities(
            resource_classes=settings.resource_classes,
            architecture=docker_api.parse_architecture(info),
            cpus=info["NCPU"],
            memory_mb=info["MemTotal"] >> 20,
            gpus=self._gpu_pool.size,
            gpu_types=list(dict.fromkeys(gpu.properties for gpu in gpus)),
            slots=settings.slots or max(1, self._gpu_pool.size),
            supports_evaluator_options=True,
            supports_endpoints=not endpoint_problem,
            supports_disk_output=True,
            supports_team_models=True,
        )
        self._stopping, self._claim_requested = threading.Event(), threading.Event()
        self._claim_lock = threading.Lock()
        self._leases: set[Lease] = set()

    def stop(self) -> None:
        """Return the current runs to the queue and make `run` return. This is safe in a signal handler."""
        self._stopping.set()
        self._claim_requested.set()
        for lease in list(self._leases):
            lease.cancelled.set()

    def run(self) -> None:
        """Claim and execute runs until `stop` is called or the site rejects the token."""
        directory = self._settings.directory.resolve()
        with _lock_directory(directory), closing(NotificationListener(self._settings.broker_url)) as self._listener:
            self._cache = WorkerCache(directory, self._api_client, self._client)
            owner = "worker-" + hashlib.sha256(f"{socket.gethostname()}:{directory}".encode()).hexdigest()[:16]
            Sandbox(self._client, owner=owner).remove_orphans()
            retry_request(lambda: self._api_client.reset_leases(crashed=True), self._stopping)
            logger.info("Claiming runs from %s, with %s GPUs", self._api_client.url, self._gpu_pool.size)
            with ThreadPoolExecutor(self._capabilities.slots + 1) as pool:
                futures = [pool.submit(self._serve_slot, owner) for _ in range(self._capabilities.slots)]
                futures.append(pool.submit(poll_erasures, self._cache, self._stopping))
            with suppress(RunnerError):
                self._api_client.reset_leases(crashed=False)
            for future in futures:
                future.result()

    def _serve_slot(self, owner: str) -> None:
        retry_delay_s = RETRY_INTERVAL_S
        try:
            with Sandbox(self._client, owner=owner, allow_unsupported_limits=self._settings.own_images_only) as sandbox:
                while not self._stopping.is_set():
                    try:
                        self._process_next_run(sandbox)
                        retry_delay_s = RETRY_INTERVAL_S
                    except InvalidTokenError:
                        raise
                    except (RunnerError, OSError) as error:
                        logger.warning("%s", error)
                        self._stopping.wait(
                            max(retry_delay_s, error.retry_after_s if isinstance(error, SiteConnectionError) else 0)
                        )
                        # Back off, so that a machine that fails every run leaves the retries to other workers.
                        if isinstance(error, AttemptFailedError):
                            retry_delay_s = min(2 * retry_delay_s, MAX_RETRY_DELAY_S)
        finally:
            self.stop()

    def _process_next_run(self, sandbox: Sandbox) -> None:
        # Only one slot claims at a time, so the GPUs that it reports as free are still free when the response arrives.
        with self._claim_lock:
            if (assignment := self._wait_for_assignment()) is None:
                return
            gpus = self._gpu_pool.acquire(assignment.gpus)
        try:
            with Lease(self._api_client, assignment) as lease:
                self._leases.add(lease)
                if not self._stopping.is_set():
                    run_attempt(lease, sandbox, self._cache, gpus)
        finally:
            self._leases.discard(lease)
            self._release_resources(sandbox, assignment, gpus)

    def _release_resources(self, sandbox: Sandbox, assignment: Assignment, gpus: tuple[str, ...]) -> None:
        """Clean up `sandbox`, then release `gpus`. A GPU is free only after its container is removed."""
        while not self._stopping.is_set():
            try:
                sandbox.clean_up(assignment.limits)
                break
            except RunnerError as error:
                logger.warning("%s", error)
                self._stopping.wait(RETRY_INTERVAL_S)
        if gpus:
            self._gpu_pool.release(gpus)
            self._claim_requested.set()

    def _wait_for_assignment(self) -> Assignment | None:
        """Block until the site assigns a run. Return None if the worker is stopping."""
        while True:
            self._claim_requested.clear()
            if self._stopping.is_set():
                return None
            # A worker whose engine is down must not use up every waiting run's retries.
            with docker_api.translate_engine_errors("respond"):
                self._client.ping()
            self._cache.require_disk_space()
            claim = self._api_client.claim_run(
                self._capabilities.model_copy(update={"free_gpus": self._gpu_pool.free_count})
            )
            if check := claim.endpoint_check:  # a server that hangs must not occupy a slot
                threading.Thread(target=run_endpoint_check, args=(self._api_client, check), daemon=True).start()
            if claim.assignment is not None:
                return claim.assignment
            self._listener.subscribe(claim.resource_classes)
            if not self._listener.purge() and not self._listener.wait(CLAIM_INTERVAL_S, self._claim_requested):
                self._cache.free_disk_space()


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, or raise RunnerError if another worker has it."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunnerError(f"Another worker is using {directory}. Give this one its own --home.") from None
        yield
