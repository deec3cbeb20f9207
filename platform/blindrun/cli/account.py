"""The `login` and `tokens` commands."""

import os
import sys
from typing import Annotated

import typer

from blindrun.cli.options import AsJson, create_client, format_table
from blindrun.client.terminal import format_datetime, print_result, print_status

app = typer.Typer()


@app.command()
def login(
    url: Annotated[str, typer.Argument(help="The site's URL.")],
    token: Annotated[str, typer.Option(help="The API token. Default: prompt, or read standard input.")] = "",
    as_json: AsJson = False,
) -> None:
    """Verify an API token, and store it for the other commands."""
    from urllib.parse import urlsplit

    from blindrun.client import credentials
    from blindrun.client.api_client import ApiClient
    from blindrun.core.schemas.account import AccountOut
    from blindrun.core.urls import normalise_site_url
    from blindrun_runners.transport.http import LOOPBACK_HOSTS

    url = normalise_site_url(url)
    if url.startswith("http://") and urlsplit(url).hostname not in LOOPBACK_HOSTS:
        print_status("This URL does not use HTTPS, so others on the network can read your token.")
    if not token and sys.stdin.isatty():
        token = typer.prompt(f"API token from {url}/account/tokens/", hide_input=True, err=True)
    new_credentials = credentials.Credentials(url, credentials.validate_token(token or sys.stdin.readline()))
    account = ApiClient(new_credentials).get("me", AccountOut)
    credentials.store_credentials(new_credentials)
    if os.environ.get("BLINDRUN_URL") or os.environ.get("BLINDRUN_TOKEN"):
        print_status("While BLINDRUN_URL or BLINDRUN_TOKEN is set, it overrides this login.")
    print_result(
        {"url": url, **account.get_received_json()}, f"Logged in to {url} as {account.email}.", as_json=as_json
    )


@app.command()
def tokens(
    revoke: Annotated[int | None, typer.Option(help="Revoke the token with this ID.", min=1)] = None,
    as_json: AsJson = False,
) -> None:
    """List your API tokens, or revoke one."""
    from blindrun.core.schemas.account import TokenOut

    client = create_client()
    if revoke:
        client.send_action("DELETE", f"tokens/{revoke}")
        print_result({"revoked": revoke}, f"Token {revoke} is revoked.", as_json=as_json)
        return
    api_tokens = client.get_list("tokens", TokenOut)
    rows = ([token.id, token.name, format_datetime(token.last_used_at)] for token in api_tokens)
    print_result(
        {"tokens": api_tokens},
        format_table(["token", "name", "last used"], rows, empty_message="No tokens."),
        as_json=as_json,
    )
