"""The `model` commands, for the weights that a team uploads."""

from pathlib import Path
from typing import Annotated

import typer

from blindrun.cli.options import AsJson, CommandGroup, SlugArgument, create_client, format_table
from blindrun.client.terminal import format_datetime, print_result

app = typer.Typer(
    name="model", help="Upload, list or delete your team's model weights.", no_args_is_help=True, cls=CommandGroup
)
NameArgument = Annotated[str, typer.Argument(help="The model's name, such as my-model or team/my-model.")]


@app.command()
def upload(
    slug: SlugArgument,
    name: NameArgument,
    source: Annotated[
        Path, typer.Argument(exists=True, help="The model's directory, its zip, tar or tar.gz, or a single file.")
    ],
    as_json: AsJson = False,
) -> None:
    """Upload a model for later submissions. Run the same command again to resume an interrupted upload."""
    from blindrun.client.team_models import upload_model

    model = upload_model(create_client(), slug, name, source)
    hint = f'Submit with --model {model.name}, and load it with from_pretrained("{model.name}").'
    print_result(model, f"The model {model.name} is ready. {hint}", as_json=as_json)


@app.command("list")
def list_command(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List your team's models."""
    from blindrun.client.team_models import list_models

    models = list_models(create_client(), slug)
    rows = (
        [model.name, model.status, f"{model.size / 2**20:,.1f}", model.file_count, format_datetime(model.created_at)]
        for model in models
    )
    empty_message = f"No models yet. `blindrun model upload {slug} NAME DIRECTORY` adds one."
    table = format_table(["name", "status", "MB", "files", "uploaded"], rows, empty_message=empty_message)
    rejections = "".join(f"\n{model.name}: {model.rejection}" for model in models if model.rejection)
    print_result({"models": models}, table + rejections, as_json=as_json)


@app.command()
def delete(slug: SlugArgument, name: NameArgument, as_json: AsJson = False) -> None:
    """Delete a model that no stored submission mounts, or an unfinished upload."""
    from blindrun.client.team_models import get_models_path, list_models
    from blindrun.core.model_archives import parse_model_name
    from blindrun_runners.cache.team_models import TEAM_MODEL_PREFIX
    from blindrun_tasks.errors import InputError

    client, short_name = create_client(), parse_model_name(name)
    if (name := TEAM_MODEL_PREFIX + short_name) not in {model.name for model in list_models(client, slug)}:
        raise InputError(f"Your team has no model {name}. `blindrun model list {slug}` shows its models.")
    client.send_action("DELETE", f"{get_models_path(slug)}/{short_name}")
    print_result({"deleted": name}, f"The model {name} is deleted.", as_json=as_json)
