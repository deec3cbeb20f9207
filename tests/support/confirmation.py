"""Answering the confirmation page, with Django's test client or in a browser."""

import re

from tests.support.navigation import click_and_load


def find_confirmation(response):
    """Return the answer that the plain confirmation page in `response` would send, or None for any other response."""
    content = b"" if response.streaming else response.content
    match = re.search(rb'type="hidden" name="confirmation" value="(\w+)"', content)
    return match and match[1].decode()


def post_confirmed(client, url, fields=None, **options):
    """Post `fields` to `url`, and again with the answer if it asks for a confirmation. Return the last response."""
    response = client.post(url, fields, **options)
    answer = find_confirmation(response)
    return client.post(url, (fields or {}) | {"confirmation": answer}, **options) if answer else response


def click_confirmation(page):
    click_and_load(page.locator("#confirmation button"))
