"""Forms and buttons that post to their own URL: rejected input, and where the browser goes afterwards."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest

from blindrun.models import Phase
from tests.support.confirmation import post_confirmed

ORGANISE_URL = "/tasks/yes-no/organise/"


@pytest.mark.parametrize(
    ("path", "fields", "expected_input"),
    [
        ("settings/registration/", {"terms": "Typed terms"}, "Typed terms"),
        ("settings/limits/", {"time_s": "-71"}, 'value="-71"'),
        ("settings/resources/", {"models": "typed/model"}, "typed/model"),
        ("settings/organisers/", {"email": "unknown@example.org"}, 'value="unknown@example.org"'),
        ("data/test/truth/", {"encoding": "cp1252"}, 'value="cp1252"'),
        ("phases/{phase}/", {"name": "Typed name"}, 'value="Typed name"'),
        ("teams/{team}/limits/", {"extra_storage_mb": "-71"}, 'value="-71"'),
        ("teams/{team}/disqualify/", {"reason": "x" * 2001}, "x" * 2001),
        ("teams/{team}/phases/{phase}/grant/", {"count": "-71"}, 'value="-71"'),
        ("teams/{team}/phases/{phase}/extension/", {"closes_at": "2099-01-01"}, 'value="2099-01-01"'),
    ],
    ids=lambda value: str(value)[:40],
)
def test_rejected_form_is_rendered_with_input_and_error(scenario, client, path, fields, expected_input):
    scenario.update_phase(closes_at="2098-01-01T00:00Z")
    Phase.objects.create(
        task=scenario.task, split=scenario.phase.split, name="Second", closes_at=scenario.phase.closes_at
    )
    client.force_login(scenario.organiser)
    url = ORGANISE_URL + path.format(team=scenario.team.pk, phase=scenario.phase.pk)
    error_pattern = re.compile(r'class="(errorlist|notice error)')
    unbound_page = client.get(url)
    assert unbound_page.status_code == 200
    assert not error_pattern.search(unbound_page.text)
    assert f'action="{url}"' in unbound_page.text
    page = client.post(url, fields).text
    assert page.count(expected_input) == 1
    assert error_pattern.search(page)


@pytest.mark.parametrize(
    ("referrer", "expected_url"),
    [
        (f"http://testserver{ORGANISE_URL}runs/?status=failed", f"http://testserver{ORGANISE_URL}runs/?status=failed"),
        ("http://other.example/", f"{ORGANISE_URL}runs/"),
        ("", f"{ORGANISE_URL}runs/"),
    ],
)
def test_button_returns_to_referring_page_on_same_site(scenario, client, referrer, expected_url):
    client.force_login(scenario.organiser)
    assert (
        post_confirmed(client, f"{ORGANISE_URL}runs/refund-faulted/", headers={"Referer": referrer}).url == expected_url
    )


def test_sign_in_after_anonymous_post_returns_to_referring_page(scenario, client):
    referrer = f"http://testserver{ORGANISE_URL}"
    location = urlsplit(client.post(f"{ORGANISE_URL}unpublish/", headers={"Referer": referrer}).url)
    assert location.path == "/accounts/login/"
    assert parse_qs(location.query) == {"next": [referrer]}
