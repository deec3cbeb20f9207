"""The background job process: its Celery task, the scoring threads, and the periodic jobs."""

import logging
import threading
import time
from collections.abc import Sequence
from functools import partial

from django.conf import settings
from django.db import close_old_connections

from blindrun import messaging
from blindrun.export.jobs import run_export_jobs
from blindrun.export.redaction import redact_pending_teams
from blindrun.isolation.calls import get_dataset_limits
from blindrun.models import Run, RunState
from blindrun.operations import health
from blindrun.server.loops import BackgroundLoop, Progress, get_loop_health
from blindrun.server.scoring_queue import ScoringQueue
from blindrun.services import mail, sweeper
from blindrun.services.baselines import submission
from blindrun.services.code import builds, runtimes
from blindrun.services.deletion.erasure import erase_pending_data
from blindrun.services.runs import lifecycle, scoring, ties
from blindrun.services.runs.score_upgrade import upgrade_scores
from blindrun.services.usage.deletion import purge_storage
from blindrun.storage import cleanup
from blindrun_runners.transport.broker import create_celery_app

logger = logging.getLogger(__name__)

HOUR_S = 3600
BUILD_POLL_INTERVAL_S = 3

app = create_celery_app(settings.BROKER_URL)
scoring_queue = ScoringQueue()
# For each build thread, whether it takes the builds that need the package index, and the event that wakes it.
build_threads = [(needs_resolution, threading.Event()) for needs_resolution in (False, True, True)]
consumer_progress = Progress("consumer", timeout_s=120)


@app.task(name="score_run")
def score_run(*run_ids: int) -> None:
    """Queue `run_ids` for the scoring threads. A message without ids only shows that the consumer works."""
    try:
        close_old_connections()
        _queue_runs(run_ids)
        consumer_progress.record_success()
    except Exception:  # Celery would quote the error, which may quote hidden data.
        logger.exception("Queueing the runs %s for scoring failed. The sweeper will try again.", run_ids)


@app.task(name="build_code")
def wake_build_threads() -> None:
    for _, event in build_threads:
        event.set()


def _build_next_image(needs_resolution: bool, event: threading.Event) -> None:
    event.clear()
    if builds.build_next_image(needs_resolution=needs_resolution):
        wake_build_threads()  # the team's other builds may now be due
    else:
        event.wait(BUILD_POLL_INTERVAL_S)


def _queue_runs(run_ids: Sequence[int]) -> None:
    waiting = Run.objects.filter(pk__in=run_ids, state=RunState.SCORING)
    for run_id, team_id, is_hidden, image_id in waiting.values_list("id", "team", "hidden", "submission__image"):
        # A hidden container controls how long its output takes to score. In one group with the team's other runs, it
        # would delay them, and their exact end times would reveal that duration.
        scoring_queue.add_run(run_id, (team_id, is_hidden and image_id is not None))


def _score_next_run() -> None:
    with scoring_queue.take_run(timeout_s=5) as run_id:
        if run_id is not None:
            close_old_connections()
            scoring.score_run(run_id)


def _update_frozen_results() -> None:
    """Build and then redact, in one thread, so that no build stores a name after its redaction."""
    run_export_jobs()
    redact_pending_teams()


class _Sweeper:
    def __init__(self) -> None:
        self._postpone_lease_expiry()

    def __call__(self) -> None:
        try:
            sweeper.sweep_overdue_work(
                expire_leases=time.monotonic() >= self._expire_leases_from, score_runs=_queue_runs
            )
        except BaseException:
            self._postpone_lease_expiry()
            raise

    def _postpone_lease_expiry(self) -> None:
        """Expire no lease for LEASE_S: while the site was down, no worker could extend its lease."""
        self._expire_leases_from = time.monotonic() + settings.LEASE_S


def _create_loops() -> list[BackgroundLoop]:
    """Return the loops. Each `timeout_s` exceeds the longest call of its job, such as building a baseline image."""
    scoring_timeout_s = get_dataset_limits().cpu_s
    return [
        *(
            BackgroundLoop("scoring", _score_next_run, interval_s=0, timeout_s=scoring_timeout_s)
            for _ in range(settings.SCORING_PROCESSES)
        ),
        *(
            BackgroundLoop("builds", partial(_build_next_image, *thread), interval_s=0, timeout_s=2 * HOUR_S)
            for thread in build_threads
        ),
        BackgroundLoop("runtimes", runtimes.prepare_requested_runtimes, interval_s=2, timeout_s=6 * HOUR_S),
        BackgroundLoop("consumer", lambda: messaging.send_on_commit("score_run"), interval_s=10),
        BackgroundLoop("sweeper", _Sweeper(), interval_s=settings.LEASE_S / 6, timeout_s=600),
        BackgroundLoop("holds", lifecycle.release_due_holds, interval_s=0.1),
        BackgroundLoop("mail", mail.send_due_mail, interval_s=1, timeout_s=HOUR_S),
        BackgroundLoop("ties", ties.refresh_changed_ties, interval_s=1, timeout_s=600),
        BackgroundLoop("score_upgrade", upgrade_scores, interval_s=30, timeout_s=HOUR_S),
        BackgroundLoop("baselines", submission.submit_requested_baselines, interval_s=1, timeout_s=6 * HOUR_S),
        BackgroundLoop("exports", _update_frozen_results, interval_s=1, timeout_s=HOUR_S),
        BackgroundLoop("scratch_cleanup", cleanup.clean_scratch, interval_s=settings.LEASE_S, timeout_s=600),
        BackgroundLoop("storage_cleanup", cleanup.clean_storage, interval_s=HOUR_S, timeout_s=2 * HOUR_S),
        BackgroundLoop("erasure", erase_pending_data, interval_s=settings.LEASE_S, timeout_s=HOUR_S),
        BackgroundLoop("storage_purge", purge_storage, interval_s=settings.LEASE_S, timeout_s=HOUR_S),
    ]


def run_background_jobs() -> None:
    """Start the background loops, and consume Celery messages until the process is terminated."""
    logging.captureWarnings(True)
    loops = _create_loops()

    def send_heartbeat() -> None:
        health.record_heartbeat(get_loop_health([consumer_progress, *loops]))

    for loop in [*loops, BackgroundLoop("heartbeat", send_heartbeat, interval_s=health.HEARTBEAT_INTERVAL_S)]:
        loop.start()
    disabled_features = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.conf.worker_hijack_root_logger = app.conf.worker_redirect_stdouts = False
    app.worker_main(["--quiet", "worker", "--pool=solo", f"--queues={messaging.SITE_QUEUE}", *disabled_features])
