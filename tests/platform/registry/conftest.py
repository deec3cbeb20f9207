import base64

import httpx
import pytest

from blindrun.registry.names import get_team_namespace
from blindrun.registry.signing import get_certificate_pem
from blindrun.services.tokens import create_token
from tests.support.registry import RegistryPusher, run_private_registry


@pytest.fixture(scope="session")
def site_registry():
    with run_private_registry(realm="http://127.0.0.1/registry/token", certificate=get_certificate_pem()) as url:
        yield url


@pytest.fixture
def registry(site_registry, settings):
    settings.REGISTRY_URL, settings.REGISTRY_INTERNAL_URL = (
        site_registry.replace("127.0.0.1", "localhost"),
        site_registry,
    )
    return settings.REGISTRY_URL


@pytest.fixture
def request_token(client, registry, scenario):
    """A function that returns the token endpoint's response for a user and scopes."""

    def request_token(user, *scopes, email=None, token=None):
        login = f"{email or user.email}:{token or create_token(user, name='docker')}"
        authorization = f"Basic {base64.b64encode(login.encode()).decode()}"
        return client.get("/registry/token", {"scope": scopes}, headers={"Authorization": authorization})

    return request_token


@pytest.fixture
def gateway(client):
    """An httpx transport that sends requests to the site, which forwards them to the real registry."""

    def handle_request(request):
        path, content_type = request.url.raw_path.decode(), request.headers.get("Content-Type", "")
        headers = {name: request.headers[name] for name in ("Accept", "Authorization") if name in request.headers}
        response = client.generic(request.method, path, request.read(), content_type, headers=headers)
        return httpx.Response(response.status_code, headers=dict(response.headers), content=response.getvalue())

    return httpx.MockTransport(handle_request)


@pytest.fixture
def create_pusher(request_token, registry, gateway):
    def create_pusher(user, team, *extra_scopes):
        name = f"{get_team_namespace(team)}/system"
        return RegistryPusher(
            registry, name, request_token(user, f"repository:{name}:pull,push", *extra_scopes).json()["token"], gateway
        )

    return create_pusher


@pytest.fixture
def team_pusher(create_pusher, scenario):
    return create_pusher(scenario.owner, scenario.team)


@pytest.fixture
def other_team_pusher(create_pusher, scenario):
    return create_pusher(scenario.other_user, scenario.other_team)
