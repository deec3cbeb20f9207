"""Questions and replies: visibility, moderation, limits and e-mails."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from blindrun.core.errors import RuleViolationError
from blindrun.models import Mail, Post, Task
from blindrun.services.questions import notifications, posting
from blindrun.services.questions.moderation import block_author, moderate_post
from blindrun.services.questions.posting import ask_question, delete_post, reply_to_question, set_subscription
from tests.support import bundles
from tests.support.api import create_api_client

API_PATH = "tasks/yes-no"
HIDDEN_TEXTS = "\n".join(item["text"] for item in bundles.generate_items("test"))


def pop_recipients():
    recipients = sorted(mail.recipient.partition("@")[0] for mail in Mail.objects.all())
    Mail.objects.all().delete()
    return recipients


def get_posts(client, question):
    response = client.get(f"/api/{API_PATH}/questions/{question.pk}")
    return [(post["author"], post["body"]) for post in response.json().get("posts", [])]


def test_post_is_visible_and_mailed_only_after_publication(scenario, client):
    organiser, task = scenario.organiser, scenario.task
    set_subscription(scenario.non_member, task, level="all")
    question = ask_question(scenario.owner, task, title="=?utf-8?q?x?=\nBcc: https://a.example", body="Question")
    assert Mail.objects.get().subject == f"[Blindrun] New question {question.pk} in yes-no"
    assert pop_recipients() == ["organiser"]
    reply_to_question(organiser, question, body="Answer")
    assert "> Answer" in Mail.objects.get().body
    assert pop_recipients() == ["owner"]
    follow_up = reply_to_question(scenario.owner, question, body="Follow-up")
    assert pop_recipients() == ["organiser"]
    other_client = create_api_client(scenario.other_user)
    assert get_posts(other_client, question) == client.get(f"/api/{API_PATH}/questions").json() == []
    assert (
        other_client.send_json("post", f"{API_PATH}/questions/{question.pk}/replies", {"body": "x"}).status_code == 404
    )
    assert get_posts(create_api_client(organiser), question)[0] == ("owner@example.org (Owners)", "Question")

    moderate_post(organiser, question, published=True)
    assert pop_recipients() == ["non_member"]
    assert get_posts(client, question) == [("A participant", "Question"), ("The organisers", "Answer")]
    assert client.get(f"/api/{API_PATH}/questions?search=follow").json() == []
    (summary,) = client.get(f"/api/{API_PATH}/questions?search=answer").json()
    assert (summary["reply_count"], summary["awaits_reply"]) == (1, False)
    assert len(create_api_client(organiser).get(f"/api/{API_PATH}/questions?awaiting=true").json()) == 1
    moderate_post(organiser, follow_up, body="Edited", published=True)
    assert get_posts(client, question)[-1] == ("The question's author", "Edited")
    assert pop_recipients() == ["non_member"]
    set_subscription(scenario.owner, task, level="none")
    reply_to_question(organiser, question, body="Second answer")
    assert pop_recipients() == ["non_member"]
    moderate_post(organiser, question, published=False)
    assert get_posts(client, question) == []


def test_private_question_cannot_be_published_and_draft_mails_no_participant(scenario):
    question = ask_question(scenario.owner, scenario.task, title="Title", body="Text", private=True)
    with pytest.raises(RuleViolationError, match="private"):
        moderate_post(scenario.organiser, question, published=True)
    pop_recipients()
    scenario.task.published = False
    scenario.task.save()
    reply_to_question(scenario.organiser, Post.objects.get(), body="Answer")
    assert pop_recipients() == []


def test_closed_blocked_and_disabled_reject_participants(scenario):
    organiser, owner, task = scenario.organiser, scenario.owner, scenario.task
    question = ask_question(owner, task, title="Title", body="Text")
    moderate_post(organiser, question, closed=True)
    with pytest.raises(RuleViolationError, match="closed"):
        reply_to_question(owner, question, body="Reply")
    block_author(organiser, task, email="Owner@example.org")
    with pytest.raises(RuleViolationError, match="blocked"):
        ask_question(owner, task, title="Second", body="Text")
    with pytest.raises(RuleViolationError, match="has posted"):
        block_author(organiser, task, email=scenario.other_user.email)
    block_author(organiser, task, email=owner.email, blocked=False)
    ask_question(owner, task, title="Second", body="Text")
    Task.objects.update(accepts_questions=False)
    with pytest.raises(RuleViolationError, match="accept no questions"):
        ask_question(owner, Task.objects.get(), title="Third", body="Text")
    assert task.audit_entries.filter(action=f"Closed question {question.pk}.").exists()


@pytest.mark.parametrize(
    ("title", "body"), [(" ", "Text"), ("x" * 151, "Text"), ("Title", "\n"), ("Title", "x" * 5001)]
)
def test_text_outside_size_limits_is_rejected(scenario, title, body):
    response = create_api_client(scenario.owner).send_json(
        "post", f"{API_PATH}/questions", {"title": title, "body": body}
    )
    assert (response.status_code, "expected 1 to" in response.text, Post.objects.count()) == (400, True, 0)


def test_rate_limit_counts_deleted_posts_and_not_repeated_requests(scenario, monkeypatch):
    monkeypatch.setattr(notifications, "MAX_NOTIFIED_POSTS_PER_DAY", 3)
    for index in range(posting.MAX_POSTS_PER_DAY):
        question = ask_question(scenario.owner, scenario.task, title=str(index), body="Text\0")
        assert ask_question(scenario.owner, scenario.task, title=str(index), body="Text\0") == question
        delete_post(scenario.owner, question)
    with pytest.raises(RuleViolationError, match="at most 20"):
        ask_question(scenario.owner, scenario.task, title="Title", body="Text")
    assert pop_recipients() == ["organiser"] * 3
    assert set(Post.objects.values_list("title", "body")) == {("", "")}


def test_reply_limit_and_deletion_permissions(scenario, monkeypatch):
    monkeypatch.setattr(posting, "MAX_REPLIES", 1)
    question = scenario.task.posts.create(author=scenario.owner, title="Title", body="Text", status="published")
    reply = reply_to_question(scenario.other_user, question, body="Reply")
    with pytest.raises(RuleViolationError, match="at most 1 replies"):
        reply_to_question(scenario.owner, question, body="Second")

    def send_delete(user, post):
        return create_api_client(user).delete(f"/api/{API_PATH}/posts/{post.pk}").status_code

    assert [send_delete(scenario.owner, post) for post in (question, reply)] == [403, 404]
    assert send_delete(scenario.organiser, question) == 204
    assert set(Post.objects.values_list("body", "status")) == {("", "deleted")}


def test_hidden_texts_are_rejected_only_in_an_organisers_action(scenario):
    text = HIDDEN_TEXTS[:5000]
    question = ask_question(scenario.owner, scenario.task, title="Title", body=text)
    with pytest.raises(RuleViolationError, match="split"):
        moderate_post(scenario.organiser, question, published=True)
    with pytest.raises(RuleViolationError, match="split"):
        reply_to_question(scenario.organiser, question, body=text)
    assert list(Post.objects.values_list("status", flat=True)) == ["unpublished"]


def test_pages_have_constant_query_count(scenario, client):
    client.force_login(scenario.organiser)
    question = scenario.task.posts.create(author=scenario.owner, title="Title", body="Text")
    query_counts = []
    for author in (scenario.owner, scenario.other_user):
        scenario.task.posts.create(author=author, title="Title", body="Text")
        scenario.task.posts.create(author=author, question=question, body="Text")
        with CaptureQueriesContext(connection) as queries:
            assert client.get("/tasks/yes-no/questions/").status_code == 200
            assert client.get(question.get_absolute_url()).status_code == 200
        query_counts.append(len(queries))
    assert query_counts[0] == query_counts[1]
