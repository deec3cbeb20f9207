"""The `endpoint` commands, for admins and organisers."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson, CommandGroup, SlugArgument, create_client, create_task_client, format_table
from blindrun.client.terminal import print_result, strip_control_characters
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun.core.schemas.endpoints import EndpointOut

app = typer.Typer(
    name="endpoint", help="Register model endpoints, or offer them in a task.", no_args_is_help=True, cls=CommandGroup
)
NameArgument = Annotated[str, typer.Argument(help="The name that teams pass to --endpoint.")]


@app.command("list")
def list_endpoints(as_json: AsJson = False) -> None:
    """For admins: list the site's endpoints."""
    from blindrun.core.schemas.endpoints import EndpointOut

    endpoints = create_client().get_list("endpoints", EndpointOut)
    print_result({"endpoints": endpoints}, _format_endpoints(endpoints), as_json=as_json)


@app.command("set")
def save_endpoint(
    name: NameArgument,
    url: Annotated[str | None, typer.Option(help="The base URL, such as https://models.example.org/v1.")] = None,
    model: Annotated[str | None, typer.Option(help="The model's name on that server.")] = None,
    key: Annotated[
        bool | None,
        typer.Option("--key/--no-key", help="Prompt for the API key or read it from standard input, or remove it."),
    ] = None,
    description: Annotated[str | None, typer.Option(help="For organisers and teams: who operates it.")] = None,
    cache_isolation: Annotated[
        str | None, typer.Option(help="prefix (any server), cache_salt (vLLM), cache_prompt (llama.cpp) or none.")
    ] = None,
    token_budget: Annotated[int | None, typer.Option(help="The tokens of a hidden run or a training stage.")] = None,
    smoke_token_budget: Annotated[int | None, typer.Option(help="The tokens of a smoke run.")] = None,
    default_max_tokens: Annotated[int | None, typer.Option(help="The output limit of a call that sets none.")] = None,
    max_concurrent_calls: Annotated[int | None, typer.Option(help="One run's calls at a time.")] = None,
    max_concurrent_runs: Annotated[int | None, typer.Option(help="Runs at a time, on all workers.")] = None,
    as_json: AsJson = False,
) -> None:
    """For admins: register an OpenAI-compatible endpoint, or change the given options of one."""
    from blindrun.core.schemas.endpoints import EndpointIn, EndpointOut

    body = EndpointIn.model_construct(
        url=url,
        model=model,
        api_key=None if key is None else _read_key() if key else "",
        description=description,
        cache_isolation=cache_isolation,
        token_budget=token_budget,
        smoke_token_budget=smoke_token_budget,
        default_max_tokens=default_max_tokens,
        max_concurrent_calls=max_concurrent_calls,
        max_concurrent_runs=max_concurrent_runs,
    )
    endpoint = create_client().send_request("PUT", _get_endpoint_path(name), EndpointOut, body)
    print_result(endpoint, _format_endpoints([endpoint]), as_json=as_json)


@app.command("delete")
def delete_endpoint(name: NameArgument, as_json: AsJson = False) -> None:
    """For admins: delete an endpoint and its key."""
    create_client().send_action("DELETE", _get_endpoint_path(name))
    print_result({"deleted": name}, f"The endpoint {name} is deleted.", as_json=as_json)


@app.command("offer")
def offer_endpoints(
    slug: SlugArgument,
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", help="Endpoints to add to the task.")] = None,
    withdraw: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Stop offering one. Repeatable.")] = None,
    accept_disclosure: Annotated[
        bool, typer.Option("--accept-disclosure", help="Accept that their operators see the hidden inputs.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """For organisers: list the endpoints that a task can offer, and add or withdraw some."""
    from blindrun.core.schemas.endpoints import EndpointOffersIn, EndpointOffersOut

    client, path = create_task_client(slug)
    offers = client.get(f"{path}/endpoints", EndpointOffersOut)
    if names or withdraw:
        offered_names = {offer.name for offer in offers.endpoints if offer.offered}
        if unknown := set(withdraw or ()) - {offer.name for offer in offers.endpoints}:
            raise InputError(f"There is no endpoint {min(unknown)}. `blindrun endpoint offer {slug}` lists them.")
        if added := set(names or ()) - offered_names:
            hosts = ", ".join(sorted({offer.host for offer in offers.endpoints if offer.name in added}))
            if hosts and not accept_disclosure:
                raise InputError(f"Whoever operates {hosts} will see the hidden inputs. Add --accept-disclosure.")
        selected_names = sorted((offered_names | added) - set(withdraw or ()))
        body = EndpointOffersIn.model_construct(names=selected_names, accepts_disclosure=accept_disclosure)
        offers = client.send_request("PUT", f"{path}/endpoints", EndpointOffersOut, body)
    rows = (
        [offer.name, offer.model, offer.host, "offered" * offer.offered, offer.description]
        for offer in offers.endpoints
    )
    header, empty_message = ["endpoint", "model", "host", "", ""], "The site's admin has registered no endpoint."
    print_result(offers, format_table(header, rows, empty_message=empty_message), as_json=as_json)


def _read_key() -> str:
    """Return the key from a prompt or from standard input. As an argument, other users of the machine could see it."""
    api_key = typer.prompt("API key", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not api_key.strip():
        raise InputError("--key expects the API key on standard input; got none.")
    return str(api_key)


def _get_endpoint_path(name: str) -> str:
    from urllib.parse import quote

    return f"endpoints/{quote(name, safe='', errors='replace').replace('.', '%2E')}"


def _format_endpoints(endpoints: list[EndpointOut]) -> str:
    rows = (
        [item.name, item.model, item.url, "set" if item.has_key else "none", item.cache_isolation, item.token_budget]
        for item in endpoints
    )
    header = ["endpoint", "model", "URL", "key", "cache isolation", "tokens a run"]
    outages = (f"\n{item.name}: {strip_control_characters(item.outage)}" for item in endpoints if item.outage)
    return format_table(header, rows, empty_message="The site has no endpoints.") + "".join(outages)
