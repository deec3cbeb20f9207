"""CSRF protection of the page routes. The API checks its own, for session authentication."""

import re

from django.test import Client

from tests.platform.safety.routes import ALLOWED_ROLES, SEPARATE_CREDENTIALS


def test_every_page_route_rejects_post_without_csrf_token(scenario):
    client = Client(enforce_csrf_checks=True)
    client.force_login(scenario.organiser)
    routes = [route for route in ALLOWED_ROLES if not route.startswith(("api/", "accounts/", *SEPARATE_CREDENTIALS))]
    assert "tasks/<slug>/organise/publish/" in routes
    pages = {route: client.post("/" + re.sub(r"<\w+>", "1", route)).text for route in routes}
    assert [route for route, page in pages.items() if "This form has expired" not in page] == []
