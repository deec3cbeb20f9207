"""A request that overlaps another transaction, which commits only once that request waits for its lock."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import uuid4

import pytest
from django.db import connection, transaction

from blindrun.core.errors import RuleViolationError
from blindrun.models import Page, Phase, Split, Task, Team
from blindrun.services.tasks import leak_checks
from blindrun.services.teams.membership import create_team, update_team
from tests.support.live_site import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def count_waiting_transactions():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
        return cursor.fetchone()[0]


def run_overlapping(first, second):
    """Call `first` in a transaction that commits once `second`, in another thread, waits. Return its result."""

    def run_second():
        try:
            return second()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as executor:
        with transaction.atomic():
            first()
            future = executor.submit(run_second)
            wait_until(lambda: future.done() or count_waiting_transactions())
        return future.result()


def test_change_between_validation_and_write_is_a_conflict(scenario, client):
    page = Page.objects.create(task=scenario.task, title="Rules", body="Old")
    phases, teams = Phase.objects.all(), Team.objects.filter(pk=scenario.team.pk)
    limits = {"extra_storage_mb": 1, "extra_worker_hours": 0}
    cases = [
        ("organise/pages/", {"title": "Mine", "page": "Mine"}, Task.objects.all(), {"page": "Theirs"}),
        (f"organise/pages/{page.pk}/", {"title": "Rules", "body": "Mine"}, Page.objects.all(), {"body": "Theirs"}),
        (f"organise/phases/{scenario.phase.pk}/", None, phases, {"released": True}),
        ("organise/data/test/downloads/", {}, Split.objects.filter(name="test"), {"inputs_downloadable": True}),
        (f"organise/teams/{scenario.team.pk}/limits/", limits, teams, {"extra_storage_mb": 9}),
        ("team/settings/", {"name": "Mine"}, teams, {"affiliation": "Theirs"}),
    ]
    for path, fields, records, changes in cases:
        client.force_login(scenario.organiser if path.startswith("organise") else scenario.owner)
        form_page = client.get(url := f"/tasks/yes-no/{path}")
        data = dict(re.findall(r'name="(version-[\w-]+)" value="(\w+)"', form_page.text))
        if fields is None:
            fields = {field.name: field.value() for field in form_page.context["form"] if field.value() is not None}
        response = run_overlapping(partial(records.update, **changes), partial(client.post, url, data | fields))
        assert "changed after you opened this page" in response.text, path
        assert records.values(*changes).get() == changes


@pytest.mark.parametrize("is_rename", [False, True])
def test_concurrent_equivalent_team_names_are_rejected(scenario, is_rename):
    create_first = partial(create_team, scenario.non_member, scenario.task, name="Équipe")
    save_second = (
        partial(update_team, scenario.owner, scenario.team)
        if is_rename
        else partial(create_team, scenario.organiser, scenario.task)
    )
    with pytest.raises(RuleViolationError, match="already has a team"):
        run_overlapping(create_first, partial(save_second, name="e\u0301quipe"))
    assert Team.objects.filter(name__endswith="quipe").count() == 1


def test_forms_compare_their_texts_with_hidden_splits_before_they_lock(scenario, client, monkeypatch):
    def compare_sources(*arguments):
        transaction_states.append(connection.in_atomic_block)
        return original(*arguments)

    original, transaction_states = leak_checks._compare_sources, []
    post = scenario.task.posts.create(author=scenario.owner, title="Old", body="Old")
    monkeypatch.setattr(leak_checks, "_compare_sources", compare_sources)
    client.force_login(scenario.organiser)
    for path, name in (
        ("pages/", "page"),
        ("pages/new/", "body"),
        ("settings/registration/", "terms"),
        ("participation/", "data_notice"),
        (f"posts/{post.pk}/", "body"),
    ):
        fields = {"title": "Title", "approves_teams": "False", name: f"{uuid4()}\r\nSecond line\r\n"}
        assert client.post(f"/tasks/yes-no/organise/{path}", fields).status_code == 302
        assert transaction_states == [False], path
        transaction_states.clear()
