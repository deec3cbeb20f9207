"""A form that is posted twice: one effect, the first response, and no readable copy of that response."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.utils import timezone

from blindrun.http import idempotency
from blindrun.models import ApiToken, FormRequest, Submission, User
from blindrun.services.sweeper import sweep_overdue_work
from blindrun.services.teams.quota import get_remaining_quota
from tests.support.bundles import format_predictions
from tests.support.confirmation import post_confirmed
from tests.support.live_site import PASSWORD

# A write counts as an effect when it is committed.
pytestmark = pytest.mark.django_db(transaction=True)

TOKENS_URL, SUBMIT_URL = "/account/tokens/", "/tasks/yes-no/submit/"


def extract_token(response):
    return re.search(r"br_[\w-]{43}", response.text)[0]


def test_concurrent_copies_grant_once_and_each_shows_the_result(scenario, client):
    def post_copy(_):
        (copy := Client()).cookies["sessionid"] = client.cookies["sessionid"].value
        try:
            return copy.post(url, {"count": 5, "form_token": "same"}, follow=True).text
        finally:
            connection.close()

    client.force_login(scenario.organiser)
    url = f"/tasks/yes-no/organise/teams/{scenario.team.pk}/phases/{scenario.phase.pk}/grant/"
    with ThreadPoolExecutor(4) as executor:
        assert [page.count("The runs are granted") for page in executor.map(post_copy, range(4))] == [1] * 4
    assert get_remaining_quota(scenario.team, scenario.phase) == scenario.phase.quota + 5

    FormRequest.objects.update(finished_at=timezone.now() - timedelta(minutes=1))
    page = post_copy(0)
    assert "already submitted" in page
    assert "The runs are granted" not in page
    for fields in ({"form_token": "other"}, {}, {}):
        client.post(url, {"count": 1, **fields})
    assert get_remaining_quota(scenario.team, scenario.phase) == scenario.phase.quota + 8


def test_response_is_encrypted_for_one_user_and_expires(client, monkeypatch):
    client.force_login(User.objects.create_user("first@example.org"))
    fields = {"name": "laptop", "form_token": str(uuid4())}
    token = extract_token(client.post(TOKENS_URL, fields))
    replay = client.post(TOKENS_URL, fields)
    assert extract_token(replay) == token
    assert "no-store" in replay["Cache-Control"]
    record = FormRequest.objects.get()
    assert bytes(record.encrypted_response).startswith(b"gAAAA")  # Fernet's version byte
    assert token not in str(vars(record))

    finished_at = record.finished_at
    FormRequest.objects.update(finished_at=None)
    monkeypatch.setattr(idempotency, "WAIT_TIMEOUT_S", 0)
    assert client.post(TOKENS_URL, fields).status_code == 409

    FormRequest.objects.update(finished_at=finished_at - timedelta(minutes=11))
    sweep_overdue_work()
    assert FormRequest.objects.get().encrypted_response is None
    page = client.post(TOKENS_URL, fields, headers={"Referer": TOKENS_URL}, follow=True).text
    assert "already submitted" in page
    assert token not in page
    assert ApiToken.objects.count() == 1

    client.force_login(User.objects.create_user("second@example.org"))
    assert extract_token(client.post(TOKENS_URL, fields)) != token
    FormRequest.objects.update(created_at=timezone.now() - timedelta(days=8))
    sweep_overdue_work()
    assert not FormRequest.objects.exists()


def test_copy_of_sign_up_gets_the_session_of_the_first():
    fields = {"email": "new@example.org", "password1": PASSWORD, "form_token": "same"}
    for client in (Client(), Client()):
        client.post("/accounts/signup/", fields)
        assert client.get("/account/").status_code == 200
    assert User.objects.count() == 1


def test_rejected_or_edited_form_is_processed_again(scenario, client, archive):
    client.force_login(scenario.organiser)
    publish_url = f"/tasks/yes-no/organise/phases/{scenario.phase.pk}/publish/"
    assert "still accepts" in post_confirmed(client, publish_url, {"form_token": "same"}, follow=True).text
    assert not FormRequest.objects.exists()  # its audit entry was rolled back

    client.force_login(scenario.owner)
    scenario.team.images.all().delete()
    for quota, command in ((0, "typo"), (9, "typo"), (9, "typo"), (9, "fixed")):
        scenario.update_phase(quota=quota)
        upload = SimpleUploadedFile("image.tar", archive.read_bytes())
        client.post(SUBMIT_URL, {"archive": upload, "command": command, "form_token": "same"})
    assert [submission.command for submission in Submission.objects.order_by("id")] == ["typo", "fixed"]

    scenario.update_phase(accepts="both")
    predictions = format_predictions("test")
    predictions = predictions if isinstance(predictions, bytes) else predictions.encode()
    reordered = b"\n".join(reversed(predictions.strip().splitlines()))
    for content in (predictions.strip(), predictions.strip(), reordered):  # the same name and size
        upload = SimpleUploadedFile("predictions.jsonl", content)
        client.post(SUBMIT_URL, {"kind": "predictions", "predictions": upload, "form_token": "same"})
    assert Submission.objects.filter(kind="predictions").count() == 2
