"""The `question` commands: reading, asking, replying and moderating."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from blindrun.cli.options import AsJson, CommandGroup, SlugArgument, create_task_client, format_table
from blindrun.client.terminal import format_datetime, print_result

if TYPE_CHECKING:
    from blindrun.core.schemas.questions import QuestionOut, QuestionSummaryOut

app = typer.Typer(
    name="question", help="Ask a task's organisers, or read their answers.", no_args_is_help=True, cls=CommandGroup
)
TEXT_HELP = "The text, in Markdown. A dash reads it from standard input."
QuestionId = Annotated[int, typer.Argument(metavar="QUESTION", help="The question's ID.")]
PostId = Annotated[int, typer.Argument(metavar="POST", help="The ID of a question or a reply.")]
TextArgument = Annotated[str, typer.Argument(help=TEXT_HELP)]


@app.command("list")
def list_questions(
    slug: SlugArgument,
    search: Annotated[str, typer.Option(help="Only questions that have this text, or a reply with it.")] = "",
    awaiting: Annotated[bool, typer.Option("--awaiting", help="Only questions that await a reply.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the published questions and your own. Organisers get all."""
    from blindrun.core.schemas.questions import QuestionSummaryOut

    client, path = create_task_client(slug)
    questions = client.get_all(f"{path}/questions", QuestionSummaryOut, search=search, awaiting=awaiting)
    rows = (
        [
            question.id,
            format_datetime(question.created_at),
            question.reply_count,
            _format_status(question),
            question.title,
        ]
        for question in questions
    )
    text = format_table(["question", "asked", "replies", "status", "title"], rows, empty_message="No question matches.")
    print_result({"questions": questions}, text, as_json=as_json)


@app.command("show")
def show_question(slug: SlugArgument, question_id: QuestionId, as_json: AsJson = False) -> None:
    """Show a question with its replies."""
    from blindrun.core.schemas.questions import QuestionOut

    client, path = create_task_client(slug)
    _print_question(client.get(f"{path}/questions/{question_id}", QuestionOut), as_json)


@app.command("ask")
def ask_question(
    slug: SlugArgument,
    title: Annotated[str, typer.Argument(help="The question in one line.")],
    text: TextArgument,
    private: Annotated[bool, typer.Option("--private", help="The organisers cannot publish it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Ask a question. Others see it, without your name, if the organisers publish it."""
    from blindrun.core.schemas.questions import QuestionIn, QuestionOut

    client, path = create_task_client(slug)
    body = QuestionIn.model_construct(title=title, body=_read_text(text), private=private)
    _print_question(client.send_request("POST", f"{path}/questions", QuestionOut, body), as_json)


@app.command("reply")
def reply_to_question(slug: SlugArgument, question_id: QuestionId, text: TextArgument, as_json: AsJson = False) -> None:
    """Reply to a question."""
    from blindrun.core.schemas.questions import QuestionOut, ReplyIn

    client, path = create_task_client(slug)
    body = ReplyIn.model_construct(body=_read_text(text))
    _print_question(client.send_request("POST", f"{path}/questions/{question_id}/replies", QuestionOut, body), as_json)


@app.command("delete")
def delete_post(slug: SlugArgument, post_id: PostId, as_json: AsJson = False) -> None:
    """Delete a reply, or a question with its replies."""
    client, path = create_task_client(slug)
    client.send_action("DELETE", f"{path}/posts/{post_id}")
    print_result({"deleted": post_id}, f"Deleted post {post_id}.", as_json=as_json)


@app.command("subscribe")
def set_subscription(
    slug: SlugArgument,
    level: Annotated[
        Literal["all", "own", "none"], typer.Argument(help="All posts, those in questions that you posted in, or none.")
    ] = "all",
    as_json: AsJson = False,
) -> None:
    """Choose which questions and replies you get by e-mail."""
    from blindrun.core.schemas.questions import SubscriptionIn, SubscriptionOut

    client, path = create_task_client(slug)
    response = client.send_request("PUT", f"{path}/question-subscription", SubscriptionOut, SubscriptionIn(level=level))
    print_result(response, f"E-mails about questions in {slug}: {response.level}.", as_json=as_json)


@app.command("moderate")
def moderate_post(
    slug: SlugArgument,
    post_id: PostId,
    publish: Annotated[bool | None, typer.Option("--publish/--unpublish", help="Show it to everyone, or not.")] = None,
    close: Annotated[bool | None, typer.Option("--close/--reopen", help="Reject or accept further replies.")] = None,
    title: Annotated[str | None, typer.Option(help="A question's new title.")] = None,
    text: Annotated[str | None, typer.Option(help=TEXT_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Publish, close or edit a post (organisers only)."""
    from blindrun.core.schemas.questions import PostChangesIn, QuestionOut

    client, path = create_task_client(slug)
    body = PostChangesIn.model_construct(title=title, body=text and _read_text(text), published=publish, closed=close)
    _print_question(client.send_request("PATCH", f"{path}/posts/{post_id}", QuestionOut, body), as_json)


@app.command("block")
def block_author(
    slug: SlugArgument,
    email: Annotated[str, typer.Argument(help="The author's e-mail address. Without it, nothing changes.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Let the account post again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop an account from posting, and list the blocked accounts (organisers only)."""
    from blindrun.core.schemas.questions import AuthorBlockIn, BlockedAuthorsOut

    client, path = create_task_client(slug)
    body = AuthorBlockIn.model_construct(email=email, blocked=not undo) if email else None
    response = client.send_request("POST" if body else "GET", f"{path}/blocked-authors", BlockedAuthorsOut, body)
    print_result(response, f"Blocked accounts: {', '.join(response.emails) or 'none'}", as_json=as_json)


def _read_text(argument: str) -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if argument == "-" else argument


def _format_status(question: QuestionSummaryOut) -> str:
    visibility = "private" if question.private else "published" if question.published else "not published"
    return visibility + ", closed" * question.closed + ", awaits a reply" * question.awaits_reply


def _print_question(question: QuestionOut, as_json: bool) -> None:
    sections = [f"Question {question.id}: {question.title} ({_format_status(question)})\n{question.url}"]
    for post in question.posts:
        notes = ", not published" * (not post.published) + ", edited" * bool(post.edited_at)
        quoted_body = "\n".join(f"  {line}" for line in post.body.splitlines())
        sections.append(f"Post {post.id}: {post.author}, {format_datetime(post.created_at)}{notes}\n{quoted_body}")
    print_result(question, "\n\n".join(sections), as_json=as_json)
