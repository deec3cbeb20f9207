"""The injected faults. Each function breaks one component, and returns when that component has been restored.

It gets the deployment, a random generator, and the plan of the submission that is sent when the fault starts.
"""

import os
import signal
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

import psycopg
import redis

from tests.soak.deployment import BROKER_URL, LEASE_S, open_docker_client, run_query
from tests.soak.machines import REMOTE_ADDRESS, get_command_lines
from tests.soak.submissions import Kind
from tests.soak.systems import GATE_TIMEOUT_S
from tests.support.live_site import wait_until

ACTIVITY_TIMEOUT_S = 5
_service_locks = defaultdict(threading.Lock)


def get_leases(worker):
    """Return the IDs of the open attempts of `worker`, or None while the database is down."""
    with suppress(psycopg.OperationalError):
        select_attempts = "SELECT a.id FROM blindrun_attempt a JOIN blindrun_worker w ON w.id = worker_id"
        return {row.id for row in run_query(f"{select_attempts} WHERE ended_at IS NULL AND name = %s", worker.name)}
    return None


def wait_for_attempt(plan, workers):
    """Wait until one of `workers` has started an attempt of `plan`, and return that worker.

    If other faults end the submission before that, return the first of `workers`.
    """
    workers_by_name = {worker.name: worker for worker in workers}
    query = """
        SELECT w.name FROM blindrun_attempt a JOIN blindrun_worker w ON w.id = worker_id
        JOIN blindrun_run r ON r.id = run_id JOIN blindrun_submission s ON s.id = submission_id
        WHERE idempotency_key = %s AND (w.name = ANY(%s) OR r.state = 'failed') ORDER BY a.id DESC
    """

    def find_attempts():
        with suppress(psycopg.OperationalError):
            return run_query(query, plan.key, list(workers_by_name))

    return workers_by_name.get(wait_until(find_attempts, timeout_s=GATE_TIMEOUT_S)[0].name, workers[0])


@contextmanager
def hold_build(deployment, plan):
    """Wait until the build of `plan` is blocked on its download, and yield a function that lets it continue."""
    gate = deployment.package_index.gates[plan.package]
    try:
        assert gate.reached.wait(GATE_TIMEOUT_S), f"The build of {plan.key} did not start within {GATE_TIMEOUT_S} s."
        yield gate.opened.set
    finally:
        gate.opened.set()


def list_run_containers(machine):
    with open_docker_client(machine) as client:
        return client.api.containers(filters={"name": "-run$"})


def wait_for_activity(is_busy):
    """Wait up to ACTIVITY_TIMEOUT_S for `is_busy`, because a fault in an idle component tests little."""
    deadline = time.monotonic() + ACTIVITY_TIMEOUT_S
    while not is_busy() and time.monotonic() < deadline:
        time.sleep(0.1)


def _restart_service(
    service, rng, signal_number, *, with_children=False, is_busy=lambda: True, while_down=lambda: None
):
    with _service_locks[service.name]:
        wait_for_activity(is_busy)
        time.sleep(rng.choice([0, rng.uniform(0, 0.5)]))
        service.stop(signal_number, with_children=with_children)
        time.sleep(rng.uniform(0, 1))
        while_down()
        service.start()


def _fill_disk_temporarily(service, disk, duration_s, *, when_full=lambda: None):
    with _service_locks[service.name], service.machine.fill_disk(disk) as fill:
        when_full()
        deadline = time.monotonic() + duration_s
        while time.monotonic() < deadline:
            time.sleep(0.05)
            fill()


def _restart_engine(deployment, engine, rng, signal_number):
    """Restart `engine` while it runs a container, and record the shims that a SIGKILL may have orphaned.

    If Docker is killed while it starts a container, it orphans that container's shim, which no client can then reach.
    """

    def record_shims():
        if signal_number == signal.SIGKILL:
            deployment.orphaned_shims.update(line for line in get_command_lines().values() if "containerd-shim" in line)

    _restart_service(
        engine, rng, signal_number, is_busy=lambda: list_run_containers(engine.machine), while_down=record_shims
    )


def _kill_busy_worker(worker, rng):
    """Kill `worker` and, with probability 0.5, its watchdog too."""
    _restart_service(worker, rng, signal.SIGKILL, with_children=rng.random() < 0.5, is_busy=lambda: get_leases(worker))


def kill_worker(deployment, rng, _):
    _kill_busy_worker(rng.choice(deployment.submission_workers), rng)


def kill_evaluator(deployment, rng, plan):
    _kill_busy_worker(wait_for_attempt(plan, [deployment.evaluator]), rng)


def kill_worker_or_docker_during_stage(deployment, rng, plan):
    worker = wait_for_attempt(plan.parent, deployment.submission_workers)
    time.sleep(rng.uniform(0, 1))  # from before its loop device is attached until its container runs
    if rng.random() < 0.5:
        _kill_busy_worker(worker, rng)
    else:
        engine = next(engine for engine in deployment.engines if engine.machine is worker.machine)
        _restart_engine(deployment, engine, rng, signal.SIGKILL)


def kill_site_during_build(deployment, rng, plan):
    with hold_build(deployment, plan) as continue_build:
        _restart_service(deployment.site, rng, signal.SIGKILL, with_children=True, while_down=continue_build)


def kill_s3_during_build(deployment, rng, plan):
    with hold_build(deployment, plan) as continue_build:

        def outlast_client_retries():
            continue_build()
            time.sleep(rng.uniform(3, 5))

        _restart_service(deployment.blob_store.services[0], rng, signal.SIGKILL, while_down=outlast_client_retries)


def kill_registry(deployment, rng, _):
    _restart_service(deployment.registry, rng, signal.SIGKILL)


def kill_supervisor(deployment, rng, _):
    _restart_service(deployment.site, rng, signal.SIGKILL)


def kill_site_child(deployment, rng, _):
    """Kill the web server, one of its processes, or the background job process. The supervisor must restart it."""
    with _service_locks["site"]:
        lines = get_command_lines()
        child_pids = [pid for pid in deployment.site.get_process_tree() if "blindrun supervised" in lines.get(pid, "")]
        with suppress(ProcessLookupError):
            os.kill(rng.choice(child_pids), signal.SIGKILL)
        time.sleep(2)


def flush_redis(deployment, rng, _):
    with redis.Redis.from_url(BROKER_URL) as broker:
        broker.flushall()
        broker.client_kill_filter(_type="normal")


def kill_postgres(deployment, rng, _):
    _restart_service(deployment.postgres, rng, signal.SIGKILL, with_children=True)


def restart_docker(deployment, rng, _):
    _restart_engine(deployment, rng.choice(deployment.engines), rng, signal.SIGTERM)


def kill_docker(deployment, rng, _):
    _restart_engine(deployment, rng.choice(deployment.engines), rng, signal.SIGKILL)


def fill_worker_disk(deployment, rng, _):
    worker = rng.choice(deployment.workers)
    wait_for_activity(lambda: get_leases(worker))
    _fill_disk_temporarily(worker, deployment.homes[worker.name], rng.uniform(2, 5))


def fill_site_disk_during_build(deployment, rng, plan):
    with hold_build(deployment, plan) as continue_build:
        _fill_disk_temporarily(deployment.site, deployment.site_home, rng.uniform(2, 5), when_full=continue_build)


def partition_worker(deployment, rng, _):
    """Drop the remote worker's packets until the site has expired its leases."""
    worker = next(worker for worker in deployment.workers if worker.machine is deployment.remote)
    with _service_locks[worker.name], _service_locks[deployment.engines[-1].name]:
        wait_for_activity(lambda: get_leases(worker))
        deployment.local.run_command("ip", "route", "add", "blackhole", REMOTE_ADDRESS)
        time.sleep(LEASE_S + rng.uniform(0, 1))
        deadline = time.monotonic() + 120
        while get_leases(worker) != set():
            assert time.monotonic() < deadline, "A partitioned worker's lease did not expire within 120 s."
            time.sleep(0.2)
        deployment.local.run_command("ip", "route", "delete", "blackhole", REMOTE_ADDRESS)


# The kind of the submission that is sent with each of these faults, so that the fault has something to interrupt.
TARGET_KINDS = {
    kill_evaluator: Kind.EVALUATOR,
    kill_worker_or_docker_during_stage: Kind.CHILD,
    kill_site_during_build: Kind.REQUIREMENTS,
    kill_s3_during_build: Kind.REQUIREMENTS,
    fill_site_disk_during_build: Kind.REQUIREMENTS,
    kill_registry: Kind.REGISTRY,
}
FAULTS = [
    *TARGET_KINDS,
    kill_worker,
    kill_supervisor,
    kill_site_child,
    flush_redis,
    kill_postgres,
    restart_docker,
    kill_docker,
    fill_worker_disk,
    partition_worker,
]


def list_faults(storage, omitted_names):
    """Return the faults that apply to a site with the blob store `storage`, except those in `omitted_names`."""
    faults = {fault.__name__: fault for fault in FAULTS}
    if unknown_names := sorted(set(omitted_names) - faults.keys()):
        raise ValueError(f"--omit takes names among {', '.join(faults)}; got {', '.join(unknown_names)}.")
    if storage != "s3":
        del faults[kill_s3_during_build.__name__]
    return [fault for name, fault in faults.items() if name not in omitted_names]
