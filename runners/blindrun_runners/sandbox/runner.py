"""The Sandbox class, which runs a job in a container and collects its result."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import docker
from docker.errors import APIError, ImageNotFound

from blindrun_runners.engine import docker_api, nvml
from blindrun_runners.engine.cgroups import require_limits
from blindrun_runners.errors import EndpointCheckError, EngineError, ImageError, ImageNotFoundError
from blindrun_runners.images.load import find_image
from blindrun_runners.job import ExitStatus, Job, JobResult, SandboxLimits
from blindrun_runners.sandbox import exit_status
from blindrun_runners.sandbox.container import build_container_config, restrict_gpu_access
from blindrun_runners.sandbox.disk_volume import (
    DiskVolumeUnsupportedError,
    require_free_space,
    start_disk_pause_container,
)
from blindrun_runners.sandbox.gpu_requirements import check_gpu_requirements
from blindrun_runners.sandbox.inputs import prepare_inputs
from blindrun_runners.sandbox.logs import LogBuffer
from blindrun_runners.sandbox.loopback import create_loopback_listener
from blindrun_runners.sandbox.monitor import ContainerExit, kill_container, run_container
from blindrun_runners.sandbox.output import collect_output, write_empty_tar
from blindrun_runners.sandbox.page_cache import load_shared_files
from blindrun_runners.sandbox.pause_container import (
    PauseContainer,
    build_capacity_options,
    require_running,
    start_pause_container,
)
from blindrun_runners.sandbox.podman import adapt_to_podman
from blindrun_runners.sandbox.resource_tracker import ResourceTracker
from blindrun_runners.sandbox.writable_copies import create_writable_copies

logger = logging.getLogger(__name__)


class Sandbox:
    """Runs one job at a time. Sandboxes can share an owner, but then only the first may call `remove_orphans`.

    A run fails with EngineError if the engine cannot enforce one of its limits. With `allow_unsupported_limits` it
    runs without that limit, and the caller must warn the user.
    """

    def __init__(self, client: docker.DockerClient, *, owner: str, allow_unsupported_limits: bool = False) -> None:
        self._client = client
        self._allow_unsupported_limits = allow_unsupported_limits
        self._tracker = ResourceTracker(client, owner)
        self._lock = threading.RLock()
        self._standby: PauseContainer | None = None  # started ahead of the next run
        self._needs_cleanup = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._standby = None
            self._tracker.close()

    def remove_orphans(self) -> None:
        """Remove the resources that an earlier sandbox with the same owner left behind."""
        self._tracker.remove_orphans()

    def clean_up(self, limits: SandboxLimits | None = None) -> None:
        """Remove the resources of the last run and, with `limits`, start the pause container for the next one.

        Calling this between runs shortens `run`, which otherwise does it.
        """
        with self._lock, docker_api.translate_engine_errors("prepare the sandbox"):
            if limits and self._standby and self._standby.capacity_options != build_capacity_options(limits):
                self._standby, self._needs_cleanup = None, True
            if self._needs_cleanup:
                self._tracker.remove_tracked(exclude=self._standby.name if self._standby else None)
                self._needs_cleanup = False
            if limits and not self._standby:
                self._needs_cleanup = True  # in case the start fails partway
                self._standby = start_pause_container(self._client, self._engine_info, self._tracker, limits)
                self._needs_cleanup = False

    def run(
        self,
        job: Job,
        output_path: Path,
        *,
        cancel: threading.Event | None = None,
        on_log: Callable[[str], None] | None = None,
    ) -> JobResult:
        """Run `job` and write the regular files of $outputDir to the tar file `output_path`.

        Setting `cancel` kills the container. `on_log` receives the log as it arrives, and must not block. An
        output on disk takes its space from the file system of `output_path`.
        """
        log = LogBuffer(job.limits.log_kb * 1024, on_log)
        with self._lock, docker_api.translate_engine_errors("run the container"):
            write_empty_tar(output_path)
            try:
                job, pause_container, container_exit = self._execute(
                    job, output_path.parent, cancel or threading.Event(), log
                )
            except ImageError as error:
                return JobResult(ExitStatus.CRASHED, None, f"The image could not be started: {error}.", "", 0.0, None)
            if container_exit.code and not container_exit.stop_reason:
                require_running(self._client, pause_container)
            if job.is_output_on_disk:
                require_free_space(output_path.parent)
            output_fits = container_exit.stop_reason is ExitStatus.CANCELLED or collect_output(
                self._client, pause_container, output_path, job.limits
            )
        log_text = log.finish()
        status, detail = exit_status.classify_exit(
            container_exit, job.limits, output_fits=output_fits, log=log_text, is_output_on_disk=job.is_output_on_disk
        )
        exit_code = None if container_exit.stop_reason else container_exit.code
        return JobResult(
            status,
            exit_code,
            detail,
            log_text,
            container_exit.runtime_s,
            container_exit.peak_memory_bytes,
            container_exit.endpoint_usage,
        )

    def probe_disk_volume(self, directory: Path) -> None:
        """Mount a small volume on the disk of `directory`, or raise DiskVolumeUnsupportedError."""
        limits = SandboxLimits(cpus=1, memory_mb=1, time_s=1, output_mb=1, output_files=1, tmp_mb=1)
        with self._lock, docker_api.translate_engine_errors("mount a volume"):
            self._needs_cleanup = True
            start_disk_pause_container(self._client, self._engine_info, self._tracker, limits, directory)

    @cached_property
    def _engine_info(self) -> dict[str, Any]:
        return docker_api.get_engine_info(self._client)

    def _check_warnings(self, warnings: list[str]) -> None:
        """Raise if the engine discarded a limit, as it does when it was restarted without a cgroup controller."""
        discarded = [warning for warning in warnings if "discarded" in warning]
        if discarded and not self._allow_unsupported_limits:
            raise EngineError(f"Docker created the container without a limit: {' '.join(discarded)}")

    def _acquire_pause_container(self, limits: SandboxLimits) -> PauseContainer:
        """Return a running pause container for `limits`. Each serves only one run, so no state passes between runs."""
        if self._standby and not self._client.api.containers(filters={"name": self._standby.name}):
            self._standby, self._needs_cleanup = None, True  # it was stopped, or the engine was restarted
        self.clean_up(limits)
        assert self._standby
        pause_container, self._standby, self._needs_cleanup = self._standby, None, True
        return pause_container

    def _run_container(
        self, name: str, job: Job, pause_container: PauseContainer, cancel: threading.Event, log: LogBuffer
    ) -> ContainerExit:
        """Run the container `name`, and meanwhile relay its calls to the endpoint of `job`, if it has one."""
        run = partial(run_container, self._client.api, name, timeout_s=job.limits.time_s, log=log)
        if job.endpoint is None:
            return run(cancel=cancel)
        from blindrun_runners.relay.thread import run_relay  # other runs do not wait for the import of aiohttp

        with (
            create_loopback_listener(self._client, self._engine_info, self._tracker, pause_container.name) as listener,
            run_relay(job.endpoint, listener, cancel, is_confidential=job.is_confidential) as relay,
        ):
            container_exit = replace(run(cancel=relay.stopped), endpoint_usage=relay.usage)
            # Cancelling closes the relay's connections, so the program can fail before it is killed.
            return replace(container_exit, stop_reason=ExitStatus.CANCELLED) if cancel.is_set() else container_exit

    def _acquire_output_volume(self, job: Job, directory: Path) -> tuple[Job, PauseContainer]:
        """Return `job` as this machine can run it, and the pause container of its output.

        An output on disk takes its space from the file system of `directory`.
        """
        if job.is_output_on_disk:
            self.clean_up()
            self._needs_cleanup = True
            try:
                return job, start_disk_pause_container(
                    self._client, self._engine_info, self._tracker, job.limits, directory
                )
            except DiskVolumeUnsupportedError as error:
                job = replace(job, limits=job.limits.add_output_to_memory(), is_output_on_disk=False)
                logger.warning(
                    "The output is held in memory, under a memory limit of %s MB: %s.", job.limits.memory_mb, error
                )
        return job, self._acquire_pause_container(job.limits)

    def _execute(
        self, job: Job, directory: Path, cancel: threading.Event, log: LogBuffer, *, use_shell: bool = True
    ) -> tuple[Job, PauseContainer, ContainerExit]:
        """Create and run the container of `job`. If the image has no shell, retry without one.

        `directory` and the returned job are as in `_acquire_output_volume`.
        """
        api = self._client.api
        image = find_image(self._client, job.image)
        not_found_message = f"Docker has no image {job.image!r}. Build or load it first."
        if image is None:
            raise ImageNotFoundError(not_found_message)
        if not self._allow_unsupported_limits:
            require_limits(self._engine_info)
        job, pause_container = self._acquire_output_volume(job, directory)
        config = build_container_config(
            job,
            image,
            inputs=prepare_inputs(job, self._tracker),
            writable_copies=create_writable_copies(self._client, self._engine_info, self._tracker, job),
            pause_container_name=pause_container.name,
            tracker=self._tracker,
            engine_info=self._engine_info,
            use_shell=use_shell,
        )
        if job.gpus:
            gpus = [gpu for gpu in nvml.list_gpus() if gpu.uuid in job.gpus]
            check_gpu_requirements((image.get("Config") or {}).get("Env") or [], gpus)
            default_masked_paths = api.inspect_container(pause_container.name)["HostConfig"].get("MaskedPaths") or None
            restrict_gpu_access(config, [] if docker_api.is_podman(self._engine_info) else default_masked_paths)
        if docker_api.is_podman(self._engine_info):
            config = adapt_to_podman(config)
        name = self._tracker.generate_name("run")
        try:
            # The engine sends no data while it copies the files of the image's VOLUMEs.
            with docker_api.stream_request(
                self._client, "POST", "/containers/create", params={"name": name}, json=config
            ) as response:
                self._check_warnings(response.json().get("Warnings") or [])
            container_exit = self._run_container(name, job, pause_container, cancel, log)
            if job.is_confidential:
                load_shared_files(self._client, name, job)
            return job, pause_container, container_exit
        except ImageNotFound:
            raise ImageNotFoundError(not_found_message) from None
        except BaseException as error:
            kill_container(api, name)
            error_message = docker_api.get_error_message(error) if isinstance(error, APIError) else ""
            if not exit_status.IMAGE_ERROR_PATTERN.search(error_message):
                # The run can cause a platform error, such as an outage of its endpoint.
                if job.is_confidential and not isinstance(error, EndpointCheckError):
                    with suppress(*docker_api.CLIENT_ERRORS):
                        load_shared_files(self._client, name, job)
                raise
        require_running(self._client, pause_container)
        if use_shell and job.command.strip() and exit_status.MISSING_SHELL_PATTERN.search(error_message):
            return self._execute(job, directory, cancel, log, use_shell=False)
        raise exit_status.create_start_error(error_message)
