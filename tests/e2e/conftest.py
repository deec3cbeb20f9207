"""Fixtures for the end-to-end tests: a site on PostgreSQL and Redis, and browser pages."""

import pytest
from playwright.sync_api import expect, sync_playwright

from blindrun_runners.provision.packages import CHROMIUM
from tests.support.live_site import Site, create_database
from tests.support.services import run_private_redis

BROWSER_TIMEOUT_MS = 180_000
expect.set_options(timeout=BROWSER_TIMEOUT_MS)


@pytest.fixture
def production_site(request, tmp_path, postgres_url, docker_host):
    """A live site. An indirect parameter gives it further settings."""
    settings = getattr(request, "param", {})
    with (
        run_private_redis() as redis_url,
        Site(
            tmp_path, docker_host, DATABASE_URL=create_database(postgres_url), BROKER_URL=redis_url, **settings
        ) as site,
    ):
        yield site


@pytest.fixture
def open_page():
    """A function that opens a page in a new browser context. A script error or CSP violation fails the test."""
    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM.find())

        def open_page(url, **options):
            page = browser.new_context(base_url=url, **options).new_page()
            page.context.set_default_timeout(BROWSER_TIMEOUT_MS)
            page.on("pageerror", errors.append)
            page.on(
                "console", lambda message: "Content Security Policy" in message.text and errors.append(message.text)
            )
            page.goto("/")
            return page

        yield open_page
        browser.close()
    assert errors == []
