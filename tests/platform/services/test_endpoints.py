"""Registering, offering and scheduling model endpoints, through the services and the API."""

from datetime import timedelta
from functools import partial

import pytest
from django.db import connection
from django.db.models import F
from django.utils import timezone

from blindrun.access.timing_grid import get_next_grid_time
from blindrun.access.visibility import Audience
from blindrun.core.errors import RuleViolationError
from blindrun.models import Attempt, AuditEntry, Endpoint, Mail, QuotaEntry, Run, Task, User, Worker
from blindrun.queries.run_detail import get_run_detail
from blindrun.services.baselines.progress import get_baseline_progress
from blindrun.services.baselines.submission import request_baselines, submit_requested_baselines
from blindrun.services.endpoints import outages
from blindrun.services.endpoints.administration import delete_endpoint, offer_endpoints, save_endpoint
from blindrun.services.runs import lifecycle, scoring
from blindrun.services.submissions.creation import cancel_submission
from blindrun.services.teams.quota import get_container_cap, get_remaining_quota
from blindrun.services.workers import leases
from blindrun.services.workers.administration import authenticate_worker, issue_worker_token
from blindrun_runners.transport.protocol import Claim
from tests.support.api import create_api_client
from tests.support.clock import Clock
from tests.support.scenario import WORKER_CAPABILITIES

API_KEY, URL = "sk-s3cr3t", "https://models.example.org/v1"
CAPABILITIES = WORKER_CAPABILITIES.model_copy(update={"supports_endpoints": True})


@pytest.fixture
def admin(scenario):
    return User.objects.create_superuser("admin@example.org")


@pytest.fixture
def endpoint(scenario, admin):
    endpoint = save_endpoint(admin, "llm", url=URL, model="org/model", api_key=API_KEY, smoke_token_budget=2000)
    offer_endpoints(scenario.organiser, scenario.task, ["llm"], accepts_disclosure=True)
    return endpoint


@pytest.fixture
def clock(monkeypatch, settings):
    return Clock(monkeypatch, settings)


def claim_on_new_worker(name):
    return leases.claim_run(authenticate_worker(issue_worker_token(name)), CAPABILITIES).assignment


def finish_run(scenario, assignment, **measurements):
    scenario.report_attempt(assignment, **measurements)
    scoring.score_run(assignment.run)


def release_holds():
    lifecycle.release_due_holds(timezone.now() + timedelta(days=1))


def start_hidden_run(scenario):
    scenario.submit(endpoint="llm")
    finish_run(scenario, scenario.claim_run(supports_endpoints=True))
    return scenario.claim_run(supports_endpoints=True)


def test_key_is_stored_encrypted_and_never_returned(admin, client, settings):
    api = create_api_client(admin)
    created = api.send_json("put", "endpoints/gpt-4.1", {"url": f"{URL}/", "model": "m", "api_key": f"{API_KEY}\n"})
    changed = api.send_json("put", "endpoints/gpt-4.1", {"token_budget": 5000})
    assert (changed.json()["url"], changed.json()["has_key"], changed.json()["token_budget"]) == (URL, True, 5000)
    client.force_login(admin)
    pages = [client.get("/admin/endpoints/?edit=gpt-4.1"), client.post("/admin/endpoints/", {"api_key": API_KEY})]
    assert not any(API_KEY in response.text for response in (created, changed, api.get("/api/endpoints"), *pages))
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM blindrun_endpoint")
        assert API_KEY not in str(cursor.fetchall())
    assert Endpoint.objects.get().decrypt_key() == API_KEY
    settings.SECRET_KEY = "another"
    assert not Endpoint.objects.get().has_key
    assert api.delete("/api/endpoints/gpt-4.1").status_code == 204
    assert api.delete("/api/endpoints/gpt-4.1").status_code == 404


def test_invalid_field_is_named_and_secret_is_not_repeated(admin):
    api = create_api_client(admin)
    for name, fields, expected in [
        ("Not%20A%00Name", {}, "`name`"),
        ("llm", {"url": None}, "`url`"),
        ("llm", {"url": "file:///models"}, "http://"),
        ("llm", {"url": "http://[1/v1"}, "http://"),
        ("llm", {"url": f"https://user:{API_KEY}@example.org/v1"}, "no user name"),
        ("llm", {"url": f"{URL}?key={API_KEY}"}, "query"),
        ("llm", {"url": f"{URL}/chat/completions"}, "base URL"),
        ("llm", {"model": "a\nb"}, "`model`"),
        ("llm", {"api_key": f"{API_KEY}\r\nHost: other"}, "printable ASCII"),
        ("llm", {"cache_isolation": "maybe"}, "`cache_isolation`"),
        ("llm", {"token_budget": 10**30}, "`token_budget`"),
        ("llm", {"max_concurrent_calls": 0}, "`max_concurrent_calls`"),
    ]:
        response = api.send_json("put", f"endpoints/{name}", {"url": URL, "model": "m", **fields})
        assert response.status_code in (400, 422)
        assert expected in response.json()["detail"]
        assert API_KEY not in response.text
    assert not Endpoint.objects.exists()


def test_new_host_needs_key_and_organisers_consent_again(scenario, admin, endpoint):
    with pytest.raises(RuleViolationError, match="Enter it again"):
        save_endpoint(admin, "llm", url="https://other.example.org/v1")
    save_endpoint(admin, "llm", url="https://other.example.org/v1", api_key="")
    assert not scenario.task.endpoints.exists()
    assert AuditEntry.objects.filter(action__contains="moved it to other.example.org").exists()
    api, path = create_api_client(scenario.organiser), "tasks/yes-no/endpoints"
    assert "other.example.org will see the hidden inputs" in api.send_json("put", path, {"names": ["llm"]}).text
    assert "no endpoint" in api.send_json("put", path, {"names": ["typo"], "accepts_disclosure": True}).text
    [offer] = api.send_json("put", path, {"names": ["llm"], "accepts_disclosure": True}).json()["endpoints"]
    assert (offer["offered"], offer["host"]) == (True, "other.example.org")


def test_submission_needs_offered_endpoint(scenario, admin, endpoint):
    save_endpoint(admin, "other", url=URL, model="m")
    with pytest.raises(RuleViolationError, match=r"does not offer the endpoint “other”\. Its endpoints: llm"):
        scenario.submit(endpoint="other")
    assert scenario.submit(endpoint=" LLM", idempotency_key="a").endpoint == "llm"
    with pytest.raises(RuleViolationError, match="different parameters"):
        scenario.submit(idempotency_key="a")


def test_worker_of_first_release_gets_only_other_runs(scenario, endpoint):
    waiting, plain = scenario.submit(endpoint="llm").runs.get(), scenario.submit().runs.get()
    assignment = scenario.claim_run()
    assert (assignment.run, assignment.endpoint) == (plain.pk, None)
    assert scenario.claim_run() is None
    assert "No worker for this resource class supports" in get_run_detail(waiting, Audience.TEAM).notice
    access = claim_on_new_worker("upgraded").endpoint
    assert (access.url, access.api_key, access.token_budget) == (URL, API_KEY, 2000)


def test_run_waits_while_its_task_does_not_offer_endpoint(scenario, admin, endpoint):
    run = scenario.submit(endpoint="llm").runs.get()
    other_task = Task.objects.create(slug="other", title="Other", spec_data=scenario.task.spec_data)
    endpoint.tasks.set([other_task])
    assert scenario.claim_run(supports_endpoints=True) is None
    assert "no longer offers" in get_run_detail(run, Audience.TEAM).notice
    offer_endpoints(scenario.organiser, scenario.task, ["llm"], accepts_disclosure=True)
    assignment = scenario.claim_run(supports_endpoints=True)
    delete_endpoint(admin, "llm")
    assert assignment.image in leases.get_leased_digests(scenario.worker, run.pk, assignment.attempt)


def test_endpoint_serves_one_run_until_its_grid_time(scenario, endpoint, settings):
    settings.TIMING_GRID = True
    hidden = start_hidden_run(scenario)
    assert hidden.endpoint.token_budget == endpoint.token_budget
    smoke = scenario.submit_as_other_team(endpoint="llm").runs.get()
    assert claim_on_new_worker("second") is None
    finish_run(scenario, hidden)
    assert claim_on_new_worker("second") is None
    release_holds()
    assert claim_on_new_worker("second").run == smoke.pk


def test_smoke_run_never_shares_any_endpoint_with_its_teams_hidden_run(scenario, admin, endpoint):
    save_endpoint(admin, "llm", max_concurrent_runs=10)
    save_endpoint(admin, "other", url=URL, model="m")
    offer_endpoints(scenario.organiser, scenario.task, ["llm", "other"], accepts_disclosure=True)
    start_hidden_run(scenario)
    for name in ("llm", "other"):
        scenario.submit(endpoint=name)
    assert claim_on_new_worker("second") is None
    expected = {scenario.submit().runs.get().pk, scenario.submit_as_other_team(endpoint="llm").runs.get().pk}
    assert {claim_on_new_worker(name).run for name in ("second", "third")} == expected


def test_tokens_are_shown_where_runtime_is(scenario, endpoint):
    scenario.update_phase(released=True)
    submission = scenario.submit(endpoint="llm")
    for _ in ("smoke", "hidden"):
        finish_run(scenario, scenario.claim_run(supports_endpoints=True), prompt_tokens=1200, completion_tokens=34)
    release_holds()
    smoke, hidden = create_api_client(scenario.owner).get(f"/api/submissions/{submission.pk}").json()["runs"]
    assert smoke["usage"]["tokens"] == "1,200 prompt and 34 completion tokens"
    assert (hidden["status"], hidden["usage"]) == ("finished", None)
    assert get_run_detail(Run.objects.get(hidden=True), Audience.ORGANISER).usage.prompt_tokens == 1200


def test_outages_cannot_start_more_containers_than_cap(scenario, endpoint):
    scenario.update_phase(quota=2)
    container_count = 0
    while get_remaining_quota(scenario.team, scenario.phase):
        assignment = start_hidden_run(scenario)
        while assignment:
            container_count += 1
            leases.report_fault(scenario.worker, assignment.run, assignment.attempt, detail=f"{URL} is down.")
            release_holds()
            assignment = scenario.claim_run(supports_endpoints=True)
    assert container_count == 2 + scenario.phase.fault_refunds <= get_container_cap(scenario.phase)
    assert not Endpoint.objects.get().outage
    detail = get_run_detail(Run.objects.last(), Audience.TEAM)
    assert (detail.status, detail.detail) == ("platform fault", "")


def test_baseline_needs_offered_endpoint(scenario, endpoint, archive, monkeypatch):
    monkeypatch.setattr("blindrun.services.baselines.submission.get_site_archive", lambda *_, **__: archive)
    baselines = ["prompt", *({"name": name, "system": "prompt", "endpoint": name} for name in ("llm", "other"))]
    Task.objects.update(spec_data=scenario.task.spec_data | {"baselines": baselines})
    phase = Task.objects.get().phases.get()
    request_baselines(scenario.organiser, phase)
    submit_requested_baselines()
    unnamed, offered, unoffered = get_baseline_progress(phase)
    assert "needs a model endpoint" in unnamed.detail
    assert (offered.run.submission.endpoint, offered.run.submission.parent) == ("llm", None)
    assert "does not offer" in unoffered.detail


def send_as_worker(client, token, path, body):
    headers = {"Authorization": f"Bearer {token}"}
    return client.post(f"/api/worker/{path}", body, content_type="application/json", headers=headers)


def claim_after_check_interval(scenario, capabilities=CAPABILITIES):
    Endpoint.objects.update(checked_at=F("checked_at") - outages.CHECK_INTERVAL)
    return leases.claim_run(scenario.worker, capabilities)


def test_long_outage_costs_no_retry_and_no_refund(scenario, admin, endpoint, client, settings):
    settings.TIMING_GRID = True
    assignment = start_hidden_run(scenario)
    run, entry_count = Run.objects.get(pk=assignment.run), QuotaEntry.objects.count()
    send = partial(send_as_worker, client, scenario.worker_token)
    for _ in range(lifecycle.MAX_RETRIES + 2):
        send(f"{assignment.path}/fault", {"detail": f"{URL} is down.", "failed_endpoint_check": True})
        assert leases.claim_run(scenario.worker, CAPABILITIES) == Claim(resource_classes=["standard"])
        for error in ("<b>503</b>\0", ""):
            claim = claim_after_check_interval(scenario)
            assert (claim.assignment, claim.endpoint_check.access.api_key) == (None, API_KEY)
            assert leases.claim_run(scenario.worker, CAPABILITIES).endpoint_check is None
            detail = get_run_detail(Run.objects.get(pk=run.pk), Audience.TEAM)
            assert (detail.status, "“llm” is down" in detail.notice, URL in str(detail)) == ("queued", True, False)
            assert send("endpoint-check", {"name": "llm", "error": error}).status_code == 200
            client.force_login(admin)
            assert ("&lt;b&gt;503" in client.get("/admin/endpoints/").text) == bool(error)
        assignment = scenario.claim_run(supports_endpoints=True)
    finish_run(scenario, assignment)
    release_holds()
    run.refresh_from_db()
    assert (run.state, run.fault_count, QuotaEntry.objects.count()) == ("finished", 0, entry_count)
    assert Mail.objects.filter(subject__contains="llm is down").count() == 1


def test_endpoint_is_checked_only_for_a_waiting_run_and_while_unused(scenario, admin, endpoint, client):
    save_endpoint(admin, "llm", max_concurrent_runs=2)
    hidden, waiting = start_hidden_run(scenario), scenario.submit_as_other_team(endpoint="llm")
    smoke = scenario.claim_run(supports_endpoints=True)
    leases.report_failed_endpoint_check(scenario.worker, smoke.run, smoke.attempt, detail="")
    plain_run = scenario.submit_as_other_team().runs.get()
    claim = claim_after_check_interval(scenario)
    assert (claim.assignment.run, claim.endpoint_check) == (plain_run.pk, None)
    finish_run(scenario, hidden)
    assert claim_after_check_interval(scenario, WORKER_CAPABILITIES).endpoint_check is None
    assert claim_after_check_interval(scenario).endpoint_check.name == "llm"
    cancel_submission(scenario.other_user, waiting)
    assert claim_after_check_interval(scenario).endpoint_check is None
    evaluator_token = issue_worker_token("judge", is_evaluator=True)
    assert send_as_worker(client, evaluator_token, "endpoint-check", {"name": "llm", "error": ""}).status_code == 404
    assert create_api_client(admin).get("/api/endpoints").json()[0]["outage"]


def get_notice(run):
    Worker.objects.update(last_seen_at=timezone.now())
    return get_run_detail(Run.objects.get(pk=run.pk), Audience.TEAM).notice


def claim_with_endpoints(scenario):
    return leases.claim_run(scenario.worker, CAPABILITIES)


@pytest.mark.parametrize("interruption", ["fault", "cancellation"])
def test_recovery_after_interrupted_hidden_run_is_visible_only_on_grid(scenario, admin, endpoint, clock, interruption):
    """The run may have stopped the server, and so have chosen the time at which it is available again."""
    hidden = start_hidden_run(scenario)
    waiting = scenario.submit_as_other_team(endpoint="llm").runs.get()
    clock.advance(20)
    if interruption == "fault":
        leases.report_fault(scenario.worker, hidden.run, hidden.attempt, detail="")
    else:
        cancel_submission(scenario.owner, Run.objects.get(pk=hidden.run).submission)
    hold_expiry = Attempt.objects.get(run=hidden.run).slot_held_until
    assert (claim_with_endpoints(scenario).endpoint_check, get_notice(waiting)) == (None, "")
    # After a fault, the time of the teardown would be a third observable time.
    assert (Attempt.objects.get(run=hidden.run).slot_held_until == hold_expiry) == (interruption == "fault")

    clock.advance(60)
    claim, first_check_time, notice = claim_with_endpoints(scenario), timezone.now(), get_notice(waiting)
    assert (claim.assignment, claim.endpoint_check.name, "passes a check" in notice) == (None, "llm", True)
    for _ in range(2):
        outages.report_check("llm", "status 503")
    assert Mail.objects.filter(subject__contains="llm is down").count() == 1
    clock.advance(1000)
    assert claim_with_endpoints(scenario).endpoint_check
    outages.report_check("llm", "")
    outages.report_check("llm", "the delayed result of an earlier check")
    remaining_s = (get_next_grid_time(first_check_time, timezone.now()) - timezone.now()).total_seconds()
    clock.advance(remaining_s - 0.1)
    assert (claim_with_endpoints(scenario), get_notice(waiting)) == (Claim(resource_classes=["standard"]), notice)
    clock.advance(0.2)
    assert get_notice(waiting) == ""
    assert claim_with_endpoints(scenario).assignment


def test_unused_endpoint_is_not_delayed_by_old_interruption(scenario, admin, endpoint, clock):
    cancel_submission(scenario.owner, Run.objects.get(pk=start_hidden_run(scenario).run).submission)
    clock.advance(3600)
    abandoned = scenario.submit(endpoint="llm")
    assert claim_with_endpoints(scenario).endpoint_check
    cancel_submission(scenario.owner, abandoned)
    clock.advance(2 * 24 * 3600)
    run = scenario.submit(endpoint="llm").runs.get()
    assert claim_with_endpoints(scenario).endpoint_check
    outages.report_check("llm", "")
    clock.advance(1)
    assert claim_with_endpoints(scenario).assignment.run == run.pk
    assert not Mail.objects.filter(subject__contains="is down").exists()
