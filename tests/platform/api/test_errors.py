"""The machine-readable `code` of API errors."""

import re
from pathlib import Path

import pytest
from django.db import OperationalError
from django.test import Client

from blindrun.core.errors import ErrorCode
from blindrun_tasks.bundle import pack_bundle
from tests.support.api import create_api_client

TASK = "tasks/yes-no"


@pytest.mark.parametrize(
    ("user", "method", "path", "body", "status", "code"),
    [
        ("owner", "get", "nowhere", None, 404, "unknown_operation"),
        ("owner", "delete", TASK, None, 405, "unknown_operation"),
        ("owner", "get", "tasks/absent", None, 404, "not_found"),
        ("owner", "get", f"{TASK}/leaderboard?phase=absent", None, 404, "phase_not_found"),
        ("owner", "get", f"{TASK}/leaderboard?track=absent", None, 400, "invalid_input"),
        ("owner", "post", "tokens", "{", 400, "malformed_request"),
        ("owner", "post", "tokens", {"name": ""}, 422, "invalid_field"),
        ("owner", "post", "tokens", {"name": "x" * (3 << 20)}, 413, "body_too_large"),
        ("owner", "post", f"{TASK}/team", {"name": "Second"}, 400, "rule_violation"),
        ("owner", "post", "tasks", "bytes", 403, "permission_denied"),
        ("non_member", "get", f"{TASK}/team", None, 400, "team_required"),
        ("organiser", "post", f"{TASK}/teams/approve", {"team": "absent"}, 404, "team_not_found"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_error_response_has_code_and_detail(scenario, user, method, path, body, status, code):
    response = create_api_client(getattr(scenario, user)).send_json(method, path, body)
    assert response.status_code == status
    assert response.json().keys() == {"code", "detail"}
    assert response.json()["code"] == code


def test_missing_and_invalid_tokens_have_different_codes(scenario, client):
    assert client.get("/api/me").json()["code"] == "authentication_required"
    assert client.get("/api/me", headers={"Authorization": "Bearer wrong"}).json()["code"] == "invalid_token"


def test_existing_slug_returns_slug_taken(scenario, bundle, tmp_path):
    pack_bundle(bundle, tmp_path / "bundle.zip")
    content = (tmp_path / "bundle.zip").read_bytes()
    response = create_api_client(scenario.organiser).post("/api/tasks?slug=yes-no", content, "application/octet-stream")
    assert response.json()["code"] == "slug_taken"


@pytest.mark.parametrize(("error", "code"), [(OperationalError, "service_unavailable"), (KeyError, "server_error")])
def test_unhandled_exception_has_code(scenario, monkeypatch, error, code):
    def raise_error(*_):
        raise error

    monkeypatch.setattr("blindrun.api.tasks.select_page", raise_error)
    assert Client(raise_request_exception=False).get("/api/tasks").json()["code"] == code


def test_manual_lists_every_error_code():
    rows = re.findall(r"^\| (`.*?`) \| \d{3}", (Path(__file__).parents[3] / "docs/api.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(rows))) == set(ErrorCode)
