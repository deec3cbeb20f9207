"""The health and metrics endpoints."""

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from blindrun.operations.checks import run_check
from blindrun.operations.health import PROBES
from blindrun.operations.metrics import SiteMetricsCollector


@require_safe
@never_cache
def live(_: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


@require_safe
@never_cache
def ready(_: HttpRequest) -> HttpResponse:
    """Return the status of each probe. The endpoint is public, so only `blindrun doctor` gives the reasons."""
    checks = {name: run_check(name, probe).verdict for name, probe in PROBES.items()}
    is_ready = set(checks.values()) == {"ok"}
    return JsonResponse({"status": "ok" if is_ready else "failed", "checks": checks}, status=200 if is_ready else 503)


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    """Return the metrics, given METRICS_TOKEN. The counts reveal how and when another team's hidden run ended."""
    authorization = request.headers.get("Authorization", "")
    if not (settings.METRICS_TOKEN and constant_time_compare(authorization, f"Bearer {settings.METRICS_TOKEN}")):
        raise Http404
    return HttpResponse(generate_latest(SiteMetricsCollector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


urlpatterns = [
    path("health/live", live, name="health_live"),
    path("health/ready", ready, name="health_ready"),
    path("metrics", metrics, name="metrics"),
]
