"""The response cache for anonymous users."""

from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest
from django.http import HttpResponse
from django.test import Client
from django.urls import resolve

from blindrun.http import response_cache
from blindrun.models import Task, Team
from blindrun.services.tokens import create_token

LEADERBOARD_URLS = ["/tasks/yes-no/leaderboard/", "/api/tasks/yes-no/leaderboard"]


@pytest.fixture
def clock(scenario, settings, monkeypatch):
    settings.SHARE_READS_ABOVE = 2
    scenario.submit()
    scenario.process_submission()
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(response_cache, "time", clock)
    return clock


@pytest.mark.parametrize("path", LEADERBOARD_URLS)
def test_responses_are_cached_only_under_load_and_for_one_second(path, scenario, clock):
    scenario.update_phase(released=True)
    client, is_fresh = Client(), []
    for name, clock.now in (("First", 0), ("Second", 0.2), ("Third", 0.9), ("Fourth", 1)):
        Team.objects.filter(pk=scenario.team.pk).update(name=f"{name} name")
        is_fresh.append(f"{name} name" in client.get(path).text)
    assert is_fresh == [True, True, False, True]


def test_high_load_applies_to_next_second_only(scenario, clock):
    client, is_fresh = Client(), []
    for index, clock.now in enumerate((0, 0, 0, 1, 1, 2, 2)):
        Task.objects.update(title=f"Title {index}")
        is_fresh.append(f"Title {index}" in client.get("/tasks/yes-no/").text)
    assert is_fresh == [True, True, False, True, False, True, True]


def test_request_under_load_waits_for_rendering_of_its_url(settings, monkeypatch, rf):
    settings.SHARE_READS_ABOVE = 1
    monkeypatch.setattr(response_cache, "time", SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(response_cache, "MAX_WAIT_S", 60)
    middleware, requests = response_cache.ResponseCacheMiddleware(lambda _: None), [rf.get("/"), rf.get("/")]
    for request in requests:
        request.resolver_match = resolve("/")
    assert middleware.process_view(requests[0]) is None

    with ThreadPoolExecutor(1) as pool:
        second_response = pool.submit(middleware.process_view, requests[1])
        assert not wait([second_response], timeout=0.1).done
        middleware.process_response(requests[0], HttpResponse("first"))

    assert second_response.result().content == b"first"


@pytest.mark.parametrize("path", ["/", "/tasks/yes-no/"])
def test_cached_response_makes_no_query(path, clock, django_assert_num_queries):
    client = Client()
    client.get(path)
    fresh = client.get(path)
    with django_assert_num_queries(0):
        cached = client.get(path)
    assert cached.content == (fresh.content)
    assert cached["Content-Security-Policy"] == (fresh["Content-Security-Policy"])


@pytest.mark.parametrize("path", LEADERBOARD_URLS)
def test_organiser_response_is_never_cached(path, scenario, clock):
    scenario.update_phase(released=False)
    client, token = Client(), {"Authorization": f"Bearer {create_token(scenario.organiser, name='test')}"}
    for _ in range(3):
        client.force_login(scenario.organiser)
        assert "Owners" in client.get(path, headers=token).text
        client.cookies.clear()
        assert "Owners" not in client.get(path).text
    Task.objects.update(published=False)
    clock.now = 1
    assert client.get(path).status_code == 404
