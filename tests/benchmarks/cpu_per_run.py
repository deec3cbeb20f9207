"""The CPU time that the site and a worker spend on a trivial run, with a short queue and with a long one.

It counts every process of `blindrun serve` and `blindrun worker`, and neither the Docker engine nor the services.
"""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg

from tests.benchmarks.measurements import Measurement
from tests.support import services
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import Site, create_database, get_cpu_seconds, get_process_tree, wait_until

WARM_UP_RUN_COUNT, MEASURED_RUN_COUNT = 20, 100
FILL_QUEUE_SCRIPT = """
from pathlib import Path
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
first = scenario.submit(command={command!r})
run, image = first.runs.get(), first.image

def copy_record(record, changes):
    fields = {{f.attname: getattr(record, f.attname) for f in record._meta.concrete_fields if not f.primary_key}}
    return type(record).objects.bulk_create([type(record)(**fields | change) for change in changes], batch_size=1000)

teams = copy_record(scenario.team, [{{"name": f"Team {{index}}", "name_key": ""}} for index in range({team_count})])
images = copy_record(image, [{{"team_id": team.pk}} for team in teams])
changes = [
    {{"team_id": image.team_id, "image_id": image.pk, "idempotency_key": index}}
    for index in range({submissions_per_team})
    for image in images
]
copy_record(run, [{{"team_id": copy.team_id, "submission_id": copy.pk}} for copy in copy_record(first, changes)])
"""


def run_benchmark():
    short_queue_ms, long_queue_ms = (
        _measure_cpu_ms(team_count=10, submissions_per_team=15),
        _measure_cpu_ms(team_count=1000, submissions_per_team=10),
    )
    yield Measurement("CPU for a trivial run, 150 waiting", short_queue_ms, "ms", at_most=100)
    yield Measurement(
        "CPU for a trivial run, 10,000 waiting",
        long_queue_ms,
        "ms",
        at_most=100,
        note=f"{long_queue_ms / short_queue_ms:.2f} times",
    )


def _measure_cpu_ms(**queue_size):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = create_database(stack.enter_context(services.run_private_postgres()))
        broker, engine = (
            stack.enter_context(run_service())
            for run_service in (services.run_private_redis, services.run_isolated_docker)
        )
        site = stack.enter_context(Site(directory, engine, DATABASE_URL=database, BROKER_URL=broker))
        paths = {
            "bundle": str(write_bundle(directory / "bundle")),
            "archive": str(write_busybox_archive(directory / "image.tar")),
        }
        site.run_python(FILL_QUEUE_SCRIPT.format(command=GOOD_COMMAND, **paths, **queue_size))
        connection = stack.enter_context(psycopg.connect(database, autocommit=True))
        connection.execute("ANALYZE")
        worker = stack.enter_context(site.run_worker("bench"))

        def sample_cpu_time(min_score_count):
            def get_score_count_if_reached():
                time.sleep(0.2)
                (count,) = connection.execute("SELECT count(*) FROM blindrun_score").fetchone()
                return count >= min_score_count and count

            count = wait_until(get_score_count_if_reached, timeout_s=600)
            return count, sum(map(get_cpu_seconds, get_process_tree(site.process.pid) + get_process_tree(worker.pid)))

        (first_count, first_cpu_s), (last_count, last_cpu_s) = (
            sample_cpu_time(WARM_UP_RUN_COUNT),
            sample_cpu_time(WARM_UP_RUN_COUNT + MEASURED_RUN_COUNT),
        )
        return 1000 * (last_cpu_s - first_cpu_s) / (last_count - first_count)
