"""Changes on the site that would disclose a hidden split, made through the organiser's pages."""

import json
import shutil
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import Phase, Task
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.creation import create_task
from blindrun.services.tasks.phases import save_phase
from blindrun.services.tasks.splits import add_test_set
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.support.bundles import generate_items
from tests.support.confirmation import post_confirmed
from tests.support.images import write_busybox_archive
from tests.tasks.pan_files import write_release
from tests.tasks.validation.test_evaluator_leaks import generate_rows, write_rows, write_task

REJECTED = "Teams could get a hidden split through"
DATA_PAGE = "/tasks/yes-no/organise/data/"
HIDDEN_TEXTS = "\n".join(row["text"] for row in generate_items("test"))


@pytest.fixture(autouse=True)
def organiser_client(client, scenario):
    client.force_login(scenario.organiser)


def upload_test_set(client, text_template, name="second"):
    """Add the items of the test split again, with new ids. Return the pages after reading and after adding them."""
    table = "text,label,lang\n" + "".join(
        f"{text_template.format(**row)},{row['label']},{row['lang']}\n" for row in generate_items("test")
    )
    file = SimpleUploadedFile("new.csv", table.encode())
    url = client.post(DATA_PAGE, {"source": "table", "file": file}).url
    report = client.post(
        f"{url}read/", {"text_column": "text", "label_columns": "label", "context_columns": "lang"}, follow=True
    )
    return report.text, client.post(url, {"name": name}, follow=True).text


def share_split(client, name, **fields):
    return client.post(f"{DATA_PAGE}{name}/downloads/", fields | {"confirmation": name}, follow=True).text


def rename_test_split(bundle, directory, **settings):
    root = shutil.copytree(bundle, directory / "renamed")
    (root / "splits/test").rename(root / "splits/second")
    spec = json.loads((root / "task.yaml").read_text()) | {"splits": {"smoke": {}, "second": settings}}
    (root / "task.yaml").write_text(json.dumps(spec))
    return root


@pytest.mark.parametrize("field", ["truth", "inputs"])
def test_copy_of_a_shared_split_cannot_be_added(client, scenario, bundle, field):
    share_split(client, "test", **{field: "on"})
    assert REJECTED in upload_test_set(client, "{text}!")[0]
    with pytest.raises(RuleViolationError, match=REJECTED):
        add_test_set(scenario.organiser, scenario.task, bundle, name="second")
    assert not scenario.task.splits.filter(name="second").exists()
    assert "is added" in upload_test_set(client, "another {text}")[1]


def test_split_with_a_hidden_copy_is_shared_only_after_confirmation(client, scenario):
    assert "is added" in upload_test_set(client, "{text}")[1]
    assert "accept_overlap" not in client.get(f"{DATA_PAGE}test/").text
    for field in ("truth", "inputs"):
        page = share_split(client, "test", **{field: "on"})
        assert REJECTED in page
        assert "accept_overlap" in page
    with pytest.raises(RuleViolationError, match=REJECTED):
        save_phase(scenario.organiser, scenario.task, scenario.phase, accepts=Phase.Accepts.BOTH, share_inputs=True)
    scenario.update_phase(closes_at=timezone.now() - timedelta(days=1))
    assert REJECTED in client.post(f"{DATA_PAGE}test/retire/", {"confirmation": "test"}, follow=True).text
    split = scenario.task.splits.get(name="test")
    assert split.truth_downloadable is False
    assert split.inputs_downloadable is False
    assert split.retired is False

    assert "are saved" in share_split(client, "test", inputs="on", accept_overlap="on")
    assert "are saved" in share_split(client, "second", inputs="on")
    assert REJECTED in share_split(client, "second", inputs="on", truth="on")


def test_push_cannot_add_a_copy_of_a_shared_or_hidden_split(client, scenario, bundle, tmp_path):
    with pytest.raises(RuleViolationError, match="through the split “second” and its truth"):
        update_from_bundle(
            scenario.organiser, scenario.task, rename_test_split(bundle, tmp_path / "a", public_labels=True)
        )
    share_split(client, "test", truth="on")
    with pytest.raises(RuleViolationError, match="through the split “test” and its truth"):
        update_from_bundle(scenario.organiser, scenario.task, rename_test_split(bundle, tmp_path / "b"))
    assert scenario.task.splits.count() == 2


def test_further_input_file_of_a_shared_split_is_searched(client, scenario, bundle, tmp_path):
    root = rename_test_split(bundle, tmp_path)
    items = root / "splits/second/input/items.jsonl"
    items.write_text(items.read_text().replace('"text": "', '"text": "another '))
    add_test_set(scenario.organiser, scenario.task, root, name="second")
    assert "are saved" in share_split(client, "second", inputs="on")
    (items.parent / "context.txt").write_text(HIDDEN_TEXTS)
    with pytest.raises(RuleViolationError, match=r"'second/context.txt' also has 400 texts"):
        update_from_bundle(scenario.organiser, scenario.task, root)


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        ("organise_pages", {"page": HIDDEN_TEXTS}),
        ("organise_new_page", {"body": HIDDEN_TEXTS}),
        ("organise_announcements", {"body": HIDDEN_TEXTS}),
    ],
)
def test_pages_cannot_quote_a_hidden_split(client, scenario, route, fields):
    assert REJECTED in post_confirmed(client, reverse(route, args=["yes-no"]), {"title": "Examples", **fields}).text
    task = Task.objects.get()
    assert task.page == (scenario.task.page)
    assert task.pages.count() == (0)
    assert task.announcements.count() == (0)


def test_profiling_copy_of_a_shared_split_cannot_be_added(client, scenario, tmp_path):
    write_release(tmp_path / "release")
    prepare("pan21", tmp_path / "release", tmp_path / "bundle", Options())
    task = create_task(scenario.organiser, tmp_path / "bundle", slug="authors")[0]
    client.post("/tasks/authors/organise/data/test/downloads/", {"truth": "on", "confirmation": "test"})
    with pytest.raises(RuleViolationError, match=r"also has \d+ texts"):
        add_test_set(scenario.organiser, task, tmp_path / "bundle", name="second")


def test_evaluator_task_is_checked_on_upload_and_on_sharing(client, scenario, tmp_path):
    def upload_bundle():
        with (tmp_path / shutil.make_archive(tmp_path / "bundle", "zip", root)).open("rb") as file:
            return client.post("/new-task/", {"bundle": file, "slug": "own", "release": "later"}, follow=True).text

    hidden_rows = write_task(root := tmp_path / "task")
    write_busybox_archive(root / "evaluator/image.tar")
    leak = write_rows(root / "train/all.xlsx", hidden_rows, ("text", "label"))
    assert "also has 60 texts" in upload_bundle()
    leak.unlink()
    write_rows(root / "evaluator/program/gold.csv", hidden_rows, ("id", "label"))
    assert "is a draft" in upload_bundle()
    task = Task.objects.get(slug="own")

    fields = {"approves_teams": True, "shares_evaluator": "on"}
    page = client.post("/tasks/own/organise/settings/registration/", fields).text
    assert f"{REJECTED} the shared evaluator" in page
    with write_rows(tmp_path / "gold.tsv", hidden_rows, ("id", "label")).open("rb") as file:
        page = client.post("/tasks/own/organise/data/smoke/truth/", {"file": file}).text
    assert f"{REJECTED} the split “smoke”" in page

    client.post("/tasks/own/organise/data/test/downloads/", {"truth": "on", "confirmation": "test"})
    with pytest.raises(RuleViolationError, match=REJECTED):
        add_test_set(scenario.organiser, task, root, name="second")
    write_rows(root / "splits/test/input/items.jsonl", generate_rows("second"), ("id", "text", "prompt"))
    write_rows(root / "splits/test/truth/gold.tsv", generate_rows("second"), ("id", "label"))
    assert add_test_set(scenario.organiser, task, root, name="second")[0].name == "second"
