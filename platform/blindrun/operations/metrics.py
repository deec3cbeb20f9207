"""Prometheus metrics. They are read from the database, so every web process returns the same values."""

import shutil
from collections.abc import Iterator

from django.conf import settings
from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from blindrun.models import Mail, ResourceClass, Run, Worker
from blindrun.models.runs import ACTIVE_STATES
from blindrun.operations.health import get_reported_loop_health, is_job_process_alive
from blindrun.services.runs.queue import CLAIMABLE
from blindrun.services.runs.resources import can_serve, get_online_workers
from blindrun_runners.transport.protocol import WorkerCapabilities


def _create_gauge(name: str, description: str, labels: list[str], values: dict[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"blindrun_{name}", description, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


class SiteMetricsCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        classes = list(ResourceClass.objects.all())
        yield from self._collect_run_metrics([resource_class.name for resource_class in classes])
        yield from self._collect_worker_metrics(classes)
        yield _create_gauge(
            "site_worker_up", "Whether the background job process is up.", [], {(): is_job_process_alive()}
        )
        loops: dict[tuple[str, ...], float] = {(name,): is_up for name, is_up in get_reported_loop_health().items()}
        yield _create_gauge("background_loop_up", "Whether a background loop makes progress.", ["loop"], loops)
        yield _create_gauge("mail_waiting", "E-mails not yet sent.", [], {(): Mail.objects.count()})
        yield _create_gauge(
            "home_free_bytes", "Free space in the data directory.", [], {(): shutil.disk_usage(settings.HOME).free}
        )

    def _collect_worker_metrics(self, classes: list[ResourceClass]) -> Iterator[Metric]:
        online, registered = list(get_online_workers()), Worker.objects.filter(revoked=False)
        draining = registered.filter(draining=True).count()
        states = {"online": len(online), "draining": draining, "offline": registered.count() - len(online) - draining}
        yield _create_gauge(
            "workers", "Workers by state.", ["state"], {(state,): count for state, count in states.items()}
        )
        all_capabilities = [WorkerCapabilities(**worker.capabilities) for worker in online if not worker.is_evaluator]
        serving: dict[tuple[str, ...], float] = {
            (resource_class.name,): sum(can_serve(capabilities, resource_class) for capabilities in all_capabilities)
            for resource_class in classes
        }
        yield _create_gauge("workers_serving", "Online workers that serve a class.", ["resource_class"], serving)

    def _collect_run_metrics(self, class_names: list[str]) -> Iterator[Metric]:
        now, runs = timezone.now(), Run.objects.order_by()
        counts: dict[tuple[str, ...], float] = {(name, state): 0 for name in class_names for state in ACTIVE_STATES}
        wait_times_s: dict[tuple[str, ...], float] = {(name,): 0 for name in class_names}
        active = runs.filter(state__in=ACTIVE_STATES).values_list("resource_class", "state")
        for name, state, count, oldest in active.annotate(Count("id"), oldest=Min("queued_at", filter=CLAIMABLE)):
            counts[name, state] = count
            if oldest:
                wait_times_s[(name,)] = (now - oldest).total_seconds()
        yield _create_gauge("runs", "Runs that have not ended.", ["resource_class", "state"], counts)
        yield _create_gauge(
            "oldest_waiting_seconds", "The longest wait for a worker.", ["resource_class"], wait_times_s
        )
        ended = runs.exclude(state__in=ACTIVE_STATES).values_list("state", "cause").annotate(count=Count("id"))
        outcomes: dict[tuple[str, ...], float] = {(state, cause): count for state, cause, count in ended}
        yield _create_gauge("runs_ended", "Runs that have ended.", ["state", "cause"], outcomes)
