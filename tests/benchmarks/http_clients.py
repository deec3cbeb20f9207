"""HTTP clients for the site benchmarks."""

import httpx

CSRF_TOKEN = "a" * 32


def create_http_client(site, user):
    """Return a client with a session and an API token for `user`, or an anonymous one for None.

    Django must be set up.
    """
    from django.test import Client

    from blindrun.services.tokens import create_token

    options = {"base_url": site.url, "timeout": 300, "verify": False}  # plain HTTP needs no CA certificates
    if user is None:
        return httpx.Client(**options)
    session_client = Client()
    session_client.force_login(user)
    return httpx.Client(
        **options,
        cookies={"sessionid": session_client.cookies["sessionid"].value, "csrftoken": CSRF_TOKEN},
        headers={"Authorization": f"Bearer {create_token(user, name='bench')}"},
    )
