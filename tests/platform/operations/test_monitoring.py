import json
import logging
from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from blindrun.core.logs import JsonLogFormatter, PlainLogFormatter
from blindrun.models import ResourceClass, Run
from blindrun.operations import health
from blindrun.services.teams import membership
from blindrun.services.tokens import create_token
from blindrun_runners.job import ExitStatus
from tests.support.bundles import SECRET
from tests.support.ports import find_free_port

TOKEN = "a" * 32


def test_readiness_reports_failed_check_without_details(scenario, client, settings):
    assert client.get("/health/ready").json()["checks"]["site_worker"] == "failed"
    health.record_heartbeat({"sweeper": True})
    assert client.get("/health/ready").status_code == 200
    settings.BROKER_URL = f"redis://127.0.0.1:{find_free_port()}/0"
    response = client.get("/health/ready")
    assert response.status_code == 503
    assert response.json()["checks"] == {"database": "ok", "broker": "failed", "storage": "ok", "site_worker": "ok"}


def test_liveness_needs_no_database(client):
    assert client.get("/health/live").status_code == 200


@pytest.mark.parametrize(
    ("token", "authorization"), [("", "Bearer "), (TOKEN, ""), (TOKEN, "Bearer é"), (TOKEN, TOKEN)]
)
def test_metrics_require_token(client, db, settings, token, authorization):
    settings.METRICS_TOKEN = token
    assert client.get("/metrics", headers={"Authorization": authorization}).status_code == 404


def test_metrics_count_queues_workers_and_outcomes(scenario, client, settings, django_assert_max_num_queries):
    settings.METRICS_TOKEN = TOKEN
    ResourceClass.objects.create(name="gpu", gpus=1)
    scenario.submit()
    scenario.process_submission(ending=ExitStatus.CRASHED)
    scenario.submit_as_other_team()
    Run.objects.filter(state="queued").update(queued_at=timezone.now() - timedelta(hours=1))
    with django_assert_max_num_queries(7):
        text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    values = {(sample.name.removeprefix("blindrun_"), *sample.labels.values()): sample.value for sample in samples}
    assert values["runs", "standard", "queued"] == 1
    assert values["runs", "gpu", "queued"] == 0
    assert values["runs_ended", "crashed", "failed"] == 1
    assert values["runs_ended", "", "finished"] == 1
    assert values["workers_serving", "standard"] == 1
    assert values["workers_serving", "gpu"] == 0
    assert values["workers", "online"] == 1
    assert values["oldest_waiting_seconds", "standard"] >= 3600


def test_access_log_has_route_instead_of_path(scenario, client, caplog):
    link = membership.invite_member(scenario.owner, scenario.team, email="non_member@example.org")
    client.force_login(scenario.non_member)
    with caplog.at_level(logging.INFO, "blindrun"):
        client.get(link)
    line = JsonLogFormatter().format(caplog.records[-1])
    assert link.split("/")[-2] not in line
    expected = {"route": "/invitations/<slug:token>/", "status": 200, "user": scenario.non_member.pk, "level": "INFO"}
    assert json.loads(line).items() >= expected.items()


@pytest.mark.parametrize("formatter", [JsonLogFormatter(), PlainLogFormatter()])
def test_secrets_are_redacted_from_log_messages(scenario, caplog, formatter):
    templates = ["/invitations/{}/", "/accounts/confirm-email/MQ:{}/", "/accounts/password/reset/key/1-{}/"]
    templates += ["redis://worker:{}@host/0", "redis://:p@{}@host", "Bearer {}", "/accounts/login/?next={}"]
    tokens = [scenario.worker_token, create_token(scenario.owner, name="test")]
    for text in [*(template.format(SECRET) for template in templates), *tokens]:
        logging.getLogger("blindrun").error("Failed: %s (end of message)", text)
        line = formatter.format(caplog.records[-1])
        assert "(end of message)" in line
        assert not any(secret in line for secret in (SECRET, *tokens))


def test_json_log_has_traceback_without_quoted_data(caplog):
    try:
        try:
            int(SECRET)
        except ValueError as error:
            raise OSError("No space left") from error
    except OSError:
        logging.getLogger("blindrun").exception("Scoring\nfailed", extra={"request": SECRET})
    line = JsonLogFormatter().format(caplog.records[-1])
    assert SECRET not in line
    assert "\n" not in line
    for expected in ("ValueError", "No space left", "test_monitoring.py"):
        assert expected in json.loads(line)["error"]
