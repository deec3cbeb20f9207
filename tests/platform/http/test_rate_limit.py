"""The rate limit for each account and IP address."""

import time

import httpx
import pytest
from allauth.core import ratelimit
from django.core.cache import cache
from django.test import Client

from blindrun.http.request_counts import RequestCounts
from blindrun.services.tokens import create_token
from tests.support.api import ApiClient, create_api_client
from tests.support.live_site import Site
from tests.support.scenario import WORKER_CAPABILITIES


@pytest.fixture
def rate_limited_client(scenario, settings):
    """Return one client for all callers, because each Django test client loads the middleware with new counters."""
    settings.MAX_REQUESTS_PER_MINUTE = 3
    return ApiClient()


def get_statuses(client, path="/api/tasks", count=4, **options):
    return [client.get(path, **options).status_code for _ in range(count)]


def create_auth_headers(user):
    return {"Authorization": f"Bearer {create_token(user, name='test')}"}


def test_429_response_states_retry_delay(rate_limited_client):
    assert get_statuses(rate_limited_client, "/") == [200, 200, 200, 429]
    page, response = rate_limited_client.get("/"), rate_limited_client.get("/api/tasks")
    assert "<h1>Too many requests</h1>" in page.text
    assert 1 <= int(response["Retry-After"]) <= 60
    assert f"more than 3 requests in a minute. Try again in {response['Retry-After']} s" in response.json()["detail"]


def test_account_has_one_counter_for_tokens_and_sessions(rate_limited_client, scenario):
    get_statuses(rate_limited_client)
    assert get_statuses(rate_limited_client, headers=create_auth_headers(scenario.owner)) == [200, 200, 200, 429]
    assert get_statuses(rate_limited_client, count=1, headers=create_auth_headers(scenario.owner)) == [429]
    assert get_statuses(rate_limited_client, count=1, headers=create_auth_headers(scenario.teammate)) == [200]
    rate_limited_client.force_login(scenario.owner)
    assert get_statuses(rate_limited_client, "/", count=1) == [429]


def test_invalid_credentials_and_forwarded_address_do_not_reset_counter(rate_limited_client):
    get_statuses(rate_limited_client)
    rate_limited_client.cookies["sessionid"] = "invalidsessionkey"
    assert get_statuses(
        rate_limited_client, count=1, headers={"Authorization": "Bearer no", "X-Forwarded-For": "192.0.2.1"}
    ) == [429]


def test_client_address_is_last_forwarded_entry_behind_proxy(rate_limited_client, settings):
    settings.HTTPS = True
    expected = {"192.0.2.1": 429, "192.0.2.2, ::ffff:192.0.2.1": 429, "192.0.2.1, 192.0.2.2": 200}
    expected |= {"2001:db8::1": 429, "2001:db8::2": 429, "2001:db8:0:1::1": 200}
    for address in ("192.0.2.1", "2001:db8::1"):
        get_statuses(rate_limited_client, headers={"X-Forwarded-For": address})
    assert {
        address: rate_limited_client.get("/", headers={"X-Forwarded-For": address}).status_code for address in expected
    } == expected


def test_worker_upload_and_registry_routes_are_exempt(rate_limited_client, scenario):
    owner, worker = create_auth_headers(scenario.owner), {"Authorization": f"Bearer {scenario.worker_token}"}
    assert get_statuses(rate_limited_client)[-1] == 429
    assert get_statuses(rate_limited_client, headers=owner)[-1] == 429
    claim = rate_limited_client.post(
        "/api/worker/claim", WORKER_CAPABILITIES.model_dump(), content_type="application/json", headers=worker
    )
    upload = rate_limited_client.put(f"/api/tasks/yes-no/images/{scenario.image.archive}?offset=0", b"x", headers=owner)
    assert claim.status_code == (200)
    assert upload.status_code == (200)
    assert rate_limited_client.get("/registry/token").status_code == 404  # as it is on a site without a registry


def test_zero_disables_limit(rate_limited_client, settings):
    settings.MAX_REQUESTS_PER_MINUTE = 0
    assert get_statuses(rate_limited_client) == [200] * 4


def test_rate_limit_adds_no_query(scenario, settings, django_assert_num_queries):
    client = create_api_client(scenario.owner)
    client.get("/api/tokens")
    with django_assert_num_queries(2):  # the caller, and the list
        client.get("/api/tokens")
    with django_assert_num_queries(0):
        Client().get("/health/live")


def test_default_limit_allows_deadline_load_from_one_address(settings):
    counts, polls = RequestCounts(), 200 * 30
    assert not any(counts.record_request("campus", settings.MAX_REQUESTS_PER_MINUTE) for _ in range(polls * 3 // 2))


def test_request_is_allowed_after_retry_delay(monkeypatch):
    counts, now = RequestCounts(), 1000.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    assert counts.record_request("a", 1) == 0
    now += 20.5
    assert counts.record_request("a", 1) == 40
    now += 40
    assert counts.record_request("a", 1) == 0


def test_hash_collision_does_not_merge_counters():
    counts = RequestCounts(slot_count=1)
    assert [counts.record_request(caller, 1) for caller in "abab"] == [0] * 4


def test_server_processes_share_counters(tmp_path):
    # Another address than that of the requests that wait for the site to start, whose number varies.
    client = httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.2"), timeout=60)
    with client, Site(tmp_path, None, WEB_PROCESSES=3, MAX_REQUESTS_PER_MINUTE=30) as site:
        # Each request has its own connection, which any process may accept.
        responses = [client.get(f"{site.url}/health/live", headers={"Connection": "close"}) for _ in range(60)]
    assert [response.status_code for response in responses] == [200] * 30 + [429] * 30


@pytest.mark.parametrize("action", ["signup", "login", "login_failed", "reset_password"])
def test_account_limits_allow_100_users_at_one_address(db, rf, action):
    request = rf.post("/", REMOTE_ADDR="127.0.0.9")
    cache.clear()
    assert all(ratelimit.consume(request, action=action, key=f"{index}@example.org") for index in range(100))
    cache.clear()


@pytest.mark.parametrize(
    ("first_address", "second_address", "shares_limit"),
    [
        ("2001:db8::1", "2001:db8::ffff:2", True),
        ("2001:db8::1", "2001:db8:0:1::1", False),
        ("192.0.2.1", "::ffff:192.0.2.1", True),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
    ],
)
def test_account_limits_apply_per_ipv4_address_or_ipv6_subnet(
    db, rf, settings, first_address, second_address, shares_limit
):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 1
    settings.ACCOUNT_RATE_LIMITS = {"signup": "1/5m/ip"}
    first, second = (rf.post("/", headers={"X-Forwarded-For": address}) for address in (first_address, second_address))
    cache.clear()
    assert ratelimit.consume(first, action="signup")
    assert bool(ratelimit.consume(second, action="signup")) is not shares_limit
    cache.clear()
