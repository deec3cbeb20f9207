"""The `organise page` and `organise announcement` commands."""

from pathlib import Path
from typing import Annotated

import typer

from blindrun.cli.options import AsJson, SlugArgument, create_task_client, format_table
from blindrun.cli.organise.options import create_group, create_organiser_client, read_text_file
from blindrun.client.terminal import format_datetime, print_result
from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.errors import InputError

app = typer.Typer()
app.add_typer(pages_app := create_group("page", "List, save or delete additional pages."))
app.add_typer(announcements_app := create_group("announcement", "List, post or withdraw announcements."))
TitleArgument = Annotated[str, typer.Argument(help="Its title.")]
FileArgument = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A Markdown file with its text.")]


@pages_app.command("list")
def list_pages(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List the pages. --json includes their texts."""
    from blindrun.core.schemas.organiser import PageOut

    client, path = create_organiser_client(slug)
    pages = client.get_list(f"{path}/pages", PageOut)
    rows = ([page.title, f"{len(page.body):,}"] for page in pages)
    print_result(
        {"pages": pages}, format_table(["page", "characters"], rows, empty_message="No pages."), as_json=as_json
    )


@pages_app.command("save")
def save_page(slug: SlugArgument, title: TitleArgument, file: FileArgument, as_json: AsJson = False) -> None:
    """Add a page, or replace the one with this title."""
    from blindrun.core.schemas.organiser import PageIn, PageOut

    client, path = create_organiser_client(slug)
    page_ids = [page.id for page in client.get_list(f"{path}/pages", PageOut) if page.title == title.strip()]
    method, page_path = ("PUT", f"{path}/pages/{page_ids[0]}") if page_ids else ("POST", f"{path}/pages")
    body = PageIn.model_construct(title=title, body=read_text_file(file))
    print_result(client.send_request(method, page_path, PageOut, body), "The page is saved.", as_json=as_json)


@pages_app.command("delete")
def delete_page(slug: SlugArgument, title: TitleArgument, as_json: AsJson = False) -> None:
    """Delete a page."""
    from blindrun.core.schemas.organiser import PageOut

    client, path = create_organiser_client(slug)
    page_ids = {page.title: page.id for page in client.get_list(f"{path}/pages", PageOut)}
    if title not in page_ids:
        raise InputError(f"There is no page {quote_value(title)}. Pages: {format_examples(page_ids, 10) or 'none'}.")
    client.send_action("DELETE", f"{path}/pages/{page_ids[title]}")
    print_result({"deleted": title}, "The page is deleted.", as_json=as_json)


@announcements_app.command("list")
def list_announcements(slug: SlugArgument, as_json: AsJson = False) -> None:
    """List the announcements with their IDs."""
    from blindrun.core.schemas.tasks import AnnouncementOut

    client, path = create_task_client(slug)
    announcements = client.get_all(f"{path}/announcements", AnnouncementOut)
    rows = ([post.id, format_datetime(post.created_at), post.title] for post in announcements)
    table = format_table(["ID", "posted", "title"], rows, empty_message="No announcements.")
    print_result({"announcements": announcements}, table, as_json=as_json)


@announcements_app.command("post")
def post_announcement(slug: SlugArgument, title: TitleArgument, file: FileArgument, as_json: AsJson = False) -> None:
    """Post an announcement, and e-mail it to the participants."""
    from blindrun.core.schemas.organiser import AnnouncementIn, PostedAnnouncementOut

    client, path = create_organiser_client(slug)
    body = AnnouncementIn.model_construct(title=title, body=read_text_file(file))
    result = client.send_request("POST", f"{path}/announcements", PostedAnnouncementOut, body)
    print_result(
        result, f"Posted, and mailed to {format_count(result.recipient_count, 'participant')}.", as_json=as_json
    )


@announcements_app.command("withdraw")
def withdraw_announcement(
    slug: SlugArgument, announcement_id: Annotated[int, typer.Argument(metavar="ID", min=1)], as_json: AsJson = False
) -> None:
    """Withdraw an announcement."""
    client, path = create_organiser_client(slug)
    client.send_action("DELETE", f"{path}/announcements/{announcement_id}")
    print_result({"withdrawn": announcement_id}, "The announcement is withdrawn.", as_json=as_json)
