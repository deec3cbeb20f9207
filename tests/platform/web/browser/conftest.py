"""Fixtures for browser tests against the test database: one server thread and one browser for each module."""

import pytest
from playwright.sync_api import expect, sync_playwright
from pytest_django.live_server_helper import LiveServer

from blindrun_runners.provision.packages import CHROMIUM

BROWSER_TIMEOUT_MS = 180_000
expect.set_options(timeout=BROWSER_TIMEOUT_MS)
PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def server_url(django_db_setup):
    server = LiveServer("127.0.0.1")
    yield server.url
    server.stop()


@pytest.fixture(scope="module")
def browser():
    with pytest.MonkeyPatch.context() as monkeypatch, sync_playwright() as playwright:
        monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright runs an event loop in this thread
        browser = playwright.chromium.launch(executable_path=CHROMIUM.find())
        yield browser
        browser.close()


@pytest.fixture
def visit(transactional_db, scenario, server_url, browser, client, settings):
    """A function that opens `path` as `user` in a new context. A script error or CSP violation fails the test."""
    settings.ALLOWED_HOSTS, errors = ["127.0.0.1", "testserver"], []

    def visit(path, user=None, *, phone=False):
        context = browser.new_context(base_url=server_url, **(PHONE if phone else {}))
        context.set_default_timeout(BROWSER_TIMEOUT_MS)
        if user:
            client.cookies.clear()
            client.force_login(user)
            context.add_cookies([{"name": "sessionid", "value": client.cookies["sessionid"].value, "url": server_url}])
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.goto(path)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert errors == []
