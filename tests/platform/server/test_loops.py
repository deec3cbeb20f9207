import itertools
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindrun.operations import health
from blindrun.operations.checks import run_check
from blindrun.server.loops import BackgroundLoop, get_loop_health
from blindrun.server.scoring_queue import ScoringQueue
from tests.support.faulty_parsers import raise_error
from tests.support.live_site import wait_until


class PanicException(BaseException):
    pass


def test_loop_survives_a_base_exception():
    call_counter, has_recovered = itertools.count(), threading.Event()
    loop = BackgroundLoop(
        "sweeper", lambda: has_recovered.set() if next(call_counter) else raise_error(PanicException()), interval_s=0.01
    )
    loop.start()
    assert has_recovered.wait(30)
    assert loop.is_healthy
    loop.stop()
    assert not loop.is_healthy


@pytest.mark.parametrize("fault", ["stuck", "failing"])
def test_readiness_doctor_and_metrics_report_an_unhealthy_loop(db, client, settings, fault):
    settings.METRICS_TOKEN = "a" * 32
    unblocked = threading.Event()
    job = unblocked.wait if fault == "stuck" else lambda: raise_error(PanicException())
    loops = [
        BackgroundLoop("scoring", job, interval_s=0.01, timeout_s=0.05),
        BackgroundLoop("scoring", time.time, interval_s=1),
        BackgroundLoop("mail", time.time, interval_s=1),
    ]
    for loop in loops:
        loop.start()
    wait_until(lambda: not loops[0].is_healthy)
    health.record_heartbeat(get_loop_health(loops))
    unblocked.set()
    for loop in loops:
        loop.stop()

    response = client.get("/health/ready")
    assert response.status_code == 503
    assert response.json()["checks"]["site_worker"] == "failed"
    assert "failing: scoring." in run_check("site worker", health.PROBES["site_worker"]).detail
    metrics = client.get("/metrics", headers={"Authorization": f"Bearer {settings.METRICS_TOKEN}"}).text
    assert 'blindrun_background_loop_up{loop="scoring"} 0.0' in metrics
    assert 'blindrun_background_loop_up{loop="mail"} 1.0' in metrics


def test_group_with_many_runs_occupies_one_thread():
    queue = ScoringQueue()
    for run_id, group in [(1, "slow"), (2, "slow"), (3, "slow"), (4, "other")]:
        queue.add_run(run_id, group)
    with queue.take_run(0) as first, queue.take_run(0) as second, queue.take_run(0) as third:
        assert first == 1
        assert second == 4
        assert third is None


@given(st.lists(st.integers(0, 20)))
def test_queue_yields_each_run_once_in_round_robin_order(run_ids):
    queue, groups = ScoringQueue(), {}
    for run_id in run_ids:
        queue.add_run(run_id, f"team {run_id % 3}")
        groups.setdefault(run_id % 3, {})[run_id] = None
    expected = [run_id for turn in itertools.zip_longest(*groups.values()) for run_id in turn if run_id is not None]
    for expected_id in [*expected, None]:
        with queue.take_run(0) as run_id:
            assert run_id == expected_id
