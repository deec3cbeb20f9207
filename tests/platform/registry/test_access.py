from datetime import timedelta

import httpx
import jwt
import pytest
from django.core.management import call_command
from django.test import Client

from blindrun.models import Task, Team
from blindrun.registry.names import get_team_namespace, get_team_repository
from blindrun.services.tokens import create_token


def decode_grants(response):
    return jwt.decode(response.json()["token"], options={"verify_signature": False})["grants"]


def test_team_cannot_access_other_repositories(scenario, create_pusher, other_team_pusher, registry):
    other_blob_digest = other_team_pusher.push_blob(b"weights")["digest"]
    other_team_pusher.push_image("v1", [b"weights"])
    other_repository = f"{get_team_namespace(scenario.other_team)}/system"
    excessive_scopes = [
        f"repository:{other_repository}:pull,push",
        "registry:catalog:*",
        f"repository:{get_team_namespace(scenario.team)}/system:*,delete",
    ]
    team_pusher = create_pusher(scenario.teammate, scenario.team, *excessive_scopes)
    manifest_digest = team_pusher.push_image("v1", [b"mine"])["digest"]
    responses = [
        team_pusher.http.get(f"{registry}/v2/{other_repository}/manifests/v1"),
        team_pusher.http.get(f"{registry}/v2/{other_repository}/blobs/{other_blob_digest}"),
        team_pusher.http.post(f"{registry}/v2/{other_repository}/blobs/uploads/"),
        team_pusher.http.post("blobs/uploads/", params={"mount": other_blob_digest, "from": other_repository}),
        team_pusher.http.delete(f"manifests/{manifest_digest}"),
        httpx.get(f"{registry}/v2/{other_repository}/manifests/v1"),
    ]
    assert [response.status_code for response in responses] == [401] * 6
    assert team_pusher.http.get(f"{registry}/v2/_catalog").status_code == 404
    assert team_pusher.http.get(f"blobs/{other_blob_digest}").status_code == 404
    assert team_pusher.http.get("tags/list").json()["tags"] == ["v1"]


def test_token_grants_only_permitted_scopes(scenario, request_token):
    namespace = get_team_namespace(scenario.team)
    invalid_names = [
        f"{namespace}0/a",
        f"{namespace}/../{get_team_namespace(scenario.other_team)}",
        f"{namespace}/A",
        f"a/{namespace}",
        f"{namespace}/\0",
        "",
    ]
    response = request_token(
        scenario.owner,
        f"repository:{namespace}:pull repository:{namespace}:push,*",
        ":",
        *(f"repository:{name}:pull" for name in invalid_names),
    )
    assert decode_grants(response) == {namespace: ["pull", "push"]}
    assert "no-store" in response["Cache-Control"]


@pytest.mark.parametrize(
    "change",
    [
        lambda scenario: scenario.team.memberships.filter(user=scenario.owner).delete(),
        lambda scenario: (Team.objects.update(approved=False), Task.objects.update(restricts_data=True)),
        lambda scenario: Team.objects.update(disqualification="Cheated."),
        lambda scenario: Task.objects.update(published=False),
        lambda scenario: Team.objects.update(created_at=scenario.team.created_at + timedelta(days=1)),
    ],
    ids=["member left", "not approved", "disqualified", "unpublished", "team id reused"],
)
def test_ineligible_user_gets_no_grants(scenario, request_token, change):
    scope = f"repository:{get_team_namespace(scenario.team)}/system:pull,push"
    assert decode_grants(request_token(scenario.owner, scope))
    change(scenario)
    assert decode_grants(request_token(scenario.owner, scope)) == {}


def test_login_requires_email_and_valid_token(scenario, request_token, client):
    token = create_token(scenario.owner, name="docker")
    assert request_token(scenario.owner, email="Owner@Example.org", token=token).status_code == 200
    assert request_token(scenario.other_user, token=token).status_code == 401
    scenario.owner.tokens.all().delete()
    assert "/account/tokens/" in request_token(scenario.owner, token=token).json()["errors"][0]["message"]
    client.force_login(scenario.owner)
    for invalid_value in ["", "Basic", "Basic é", "Basic /w==", "Basic ADoA", "Basic a"]:
        assert client.get("/registry/token", headers={"Authorization": invalid_value}).status_code == 401
    assert Client(enforce_csrf_checks=True).post("/registry/token").status_code == 405


def test_repository_name_is_stable_across_renames(scenario, registry):
    before = get_team_repository(scenario.team)
    Team.objects.filter(pk=scenario.team.pk).update(name="Ünïcode & Co")
    Task.objects.update(slug="_-odd")
    assert (
        get_team_repository(Team.objects.get(pk=scenario.team.pk)) == before != get_team_repository(scenario.other_team)
    )


def test_site_without_registry_issues_no_token(scenario, client):
    assert get_team_repository(scenario.team) is None
    assert client.get("/registry/token").status_code == 404


def test_certificate_excludes_private_key(tmp_path, settings):
    call_command("registry_certificate", tmp_path / "token.pem")
    pem = (tmp_path / "token.pem").read_text()
    assert pem == call_command("registry_certificate")
    assert "PRIVATE" not in pem
    assert (settings.HOME / "secrets/registry-key.pem").stat().st_mode & 0o777 == 0o600


def test_gateway_does_not_forward_to_itself(registry, client, settings):
    settings.REGISTRY_INTERNAL_URL = settings.REGISTRY_URL
    assert "BLINDRUN_REGISTRY_INTERNAL_URL" in client.get("/v2/").json()["errors"][0]["message"]
