"""One attempt at a run, from its lease to its report."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from blindrun_runners.errors import EndpointCheckError, ImageError, ImageNotFoundError, RunnerError
from blindrun_runners.job import ExitStatus, Job, JobResult, create_evaluator_job
from blindrun_runners.sandbox import Sandbox
from blindrun_runners.transport.protocol import Assignment, AttemptReport, FaultReport, SystemFiles
from blindrun_runners.worker.api_client import LeaseLostError, SiteConnectionError, SiteServerError
from blindrun_runners.worker.artifacts import ArtifactFetcher
from blindrun_runners.worker.cache import WorkerCache
from blindrun_runners.worker.lease import Lease

logger = logging.getLogger(__name__)

RETRY_INTERVAL_S = 1
MAX_SERVER_ERROR_COUNT = 300


class AttemptFailedError(RunnerError):
    """An attempt failed because of this machine, and the error was reported to the site."""


def run_attempt(lease: Lease, sandbox: Sandbox, cache: WorkerCache, gpus: tuple[str, ...]) -> None:
    """Fetch the files of `lease`, run the job on `gpus` and report the result.

    Report any error except a lost lease as a platform error. Unless the endpoint failed its check, also raise
    AttemptFailedError.
    """
    assignment, api_client = lease.assignment, cache.api_client
    logger.info("Run %s: attempt %s", assignment.run, assignment.attempt)
    try:
        with ArtifactFetcher(cache, lease) as fetcher:
            output_path = fetcher.temporary_directory / "output.tar"
            report = _run_assignment(lease, sandbox, fetcher, gpus, output_path)
            lease.require_active()
            reported_output = output_path if report.ending is ExitStatus.FINISHED else None
            retry_request(lambda: api_client.send_report(assignment, report, reported_output), lease.cancelled)
            logger.info("Run %s: %s", assignment.run, report.ending)
    except LeaseLostError as error:
        logger.info("Run %s: %s", assignment.run, error)
    except EndpointCheckError as error:
        logger.warning("Run %s: %s", assignment.run, error)
        fault = FaultReport(detail=str(error), failed_endpoint_check=True)
        retry_request(lambda: api_client.send_fault(assignment, fault), lease.cancelled)
    except Exception as error:
        detail = f"{type(error).__name__}: {error}"
        logger.error("Run %s: %s", assignment.run, detail, exc_info=not isinstance(error, RunnerError | OSError))
        retry_request(lambda: api_client.send_fault(assignment, FaultReport(detail=detail)), lease.cancelled)
        raise AttemptFailedError("Backing off after a platform error.") from error


def retry_request(send: Callable[[], object], stop: threading.Event) -> None:
    """Call `send` until it succeeds or `stop` is set, so that the result of a long run survives a restart of the site.

    Only SiteConnectionError is retried, and SiteServerError at most MAX_SERVER_ERROR_COUNT times.
    """
    server_error_count = 0
    while not stop.is_set():
        try:
            send()
            return
        except SiteConnectionError as error:
            server_error_count += isinstance(error, SiteServerError)
            if server_error_count > MAX_SERVER_ERROR_COUNT:
                raise
            logger.warning("%s", error)
            stop.wait(max(RETRY_INTERVAL_S, error.retry_after_s))


def _run_assignment(
    lease: Lease, sandbox: Sandbox, fetcher: ArtifactFetcher, gpus: tuple[str, ...], output_path: Path
) -> AttemptReport:
    def fetch_and_run() -> JobResult:
        jobs: list[Job] = []
        retry_request(lambda: jobs.append(_create_job(lease.assignment, sandbox, fetcher, gpus)), lease.cancelled)
        lease.require_active()
        if jobs[0].is_output_on_disk:
            fetcher.free_output_space()
        return sandbox.run(jobs[0], output_path, cancel=lease.cancelled, on_log=lease.append_log)

    try:
        try:
            result = fetch_and_run()
        except ImageNotFoundError:  # another worker on this engine evicted it, or an admin pruned it
            result = fetch_and_run()
    except ImageError as error:
        return AttemptReport(ending=ExitStatus.CRASHED, detail=str(error))
    usage = result.endpoint_usage
    return AttemptReport(
        ending=result.exit_status,
        exit_code=result.exit_code,
        detail=result.detail,
        log=result.log,
        runtime_s=result.runtime_s,
        peak_memory_bytes=result.peak_memory_bytes,
        prompt_tokens=usage.prompt_tokens if usage else None,
        completion_tokens=usage.completion_tokens if usage else None,
    )


def _create_job(assignment: Assignment, sandbox: Sandbox, fetcher: ArtifactFetcher, gpus: tuple[str, ...]) -> Job:
    files, image = assignment.files, fetcher.fetch_image(sandbox)
    models = {name: fetcher.fetch_model(name, revision) for name, revision in assignment.models.items()}
    if isinstance(files, SystemFiles):
        return Job(
            image,
            assignment.command,
            fetcher.fetch_data(files.inputs) if files.inputs else None,
            fetcher.fetch_data(files.train),
            assignment.limits,
            input_run_dir=fetcher.fetch_data(files.parent_output) if files.parent_output else None,
            models=models,
            gpus=gpus,
            is_confidential=assignment.is_confidential,
            endpoint=assignment.endpoint,
            is_output_on_disk=assignment.is_output_on_disk,
        )
    return create_evaluator_job(
        image,
        assignment.command,
        files.convention,
        assignment.limits,
        truth=fetcher.fetch_uncached_data(files.truth) / "truth",
        predictions=fetcher.fetch_uncached_data(files.predictions),
        program=fetcher.fetch_uncached_data(files.program, file_mode=0o755) if files.program else None,
        models=models,
        is_jackknife=assignment.is_jackknife,
    )
