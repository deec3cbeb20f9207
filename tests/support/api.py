"""A Django test client for the JSON API."""

from django.test import Client

from blindrun.services.tokens import create_token


class ApiClient(Client):
    def send_json(self, method, path, body=None):
        return getattr(self, method)(f"/api/{path}", body or {}, content_type="application/json")


def create_api_client(user):
    """Return an API client that authenticates with a new bearer token of `user`."""
    return ApiClient(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {create_token(user, name='test')}"})
