"""Creating a task or a test set from uploaded files."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from blindrun.models import Preparation, Task, User
from blindrun.services.sweeper import sweep_overdue_work
from blindrun.storage import blobs
from blindrun_tasks.sources.catalogue import SOURCES
from blindrun_tasks.sources.corpora.sample import prepare_sample
from tests.support.bundles import generate_items
from tests.tasks.pan_files import write_release
from tests.tasks.sources.target_tables import format_csv, generate_rows

COLUMNS = {"text_column": "Tweet", "label_columns": "Class"}
TASK_FIELDS = {"slug": "new", "release": "later"}


def build_table(split, header="Tweet;Class"):
    lines = [header, *(f"{row['text']} more;{row['label']}" for row in generate_items(split))]
    return SimpleUploadedFile(f"{split}.csv", "\r\n".join(lines).encode())


@pytest.fixture
def upload(client, scenario):
    client.force_login(scenario.organiser)
    return lambda file, source="table", page="/new-task/upload/": (
        client.post(page, {"source": source, "file": file}).url
    )


def test_task_is_created_from_table_and_test_set_is_added_later(upload, client):
    url = upload(build_table("train"))
    guesses = client.get(url).context["options_form"].initial
    assert guesses["text_column"] == ("Tweet")
    assert guesses["label_columns"] == ("Class")
    assert "Read 20 rows" in client.post(f"{url}read/", COLUMNS | {"test_share": 0}, follow=True).text
    assert "required" in client.post(url, TASK_FIELDS | {"release": ""}).text
    client.post(url, TASK_FIELDS)
    task = Task.objects.get(slug="new")
    assert task.published is False
    assert task.splits.get().name == ("smoke")
    assert task.phases.count() == (0)

    url = upload(build_table("train"), page="/tasks/new/organise/data/")
    assert "also has 20 texts" in client.post(f"{url}read/", COLUMNS, follow=True).text
    assert "Read the files first" in client.post(url, {"name": "test"}).text
    url = upload(build_table("test", "post;gold"), page="/tasks/new/organise/data/")
    report = client.post(f"{url}read/", COLUMNS | {"text_column": "post", "label_columns": "gold"}, follow=True)
    assert [part[:2] for part in report.context["preparation"].report["counts"]] == [["test", 400]]
    form = client.post(url, {"name": "test"}, follow=True).context["form"]
    assert form["split"].value() == (str(task.splits.get(name="test").pk))
    assert form["released"].value() is None


def test_invalid_option_keeps_uploaded_files_and_names_form_labels(upload, client, settings):
    url = upload(build_table("train"))
    client.post(f"{url}read/", COLUMNS | {"test": build_table("test"), "seed": "many"})
    page = client.post(f"{url}read/", COLUMNS | {"test_share": 0.5}, follow=True).text
    assert "cannot be combined with “Test file”" in page
    assert str(settings.FILE_UPLOAD_TEMP_DIR) not in page
    assert "Read 400 rows" in client.post(f"{url}read/", COLUMNS, follow=True).text
    assert "already a task" in client.post(url, TASK_FIELDS | {"slug": "yes-no"}).text
    directory = Preparation.objects.get().directory
    client.post(url, TASK_FIELDS | {"publish": "yes", "release": "at_once"})
    assert Task.objects.get(slug="new", published=True).phases.get().released
    assert not directory.exists()


def test_upload_is_private_to_uploader_and_expires(upload, client):
    url = upload(build_table("train"))
    client.force_login(User.objects.create_superuser("admin@example.org"))
    assert client.get(url).status_code == (404)
    assert client.post(f"{url}discard/").status_code == (404)
    directory = Preparation.objects.get().directory
    Preparation.objects.update(created_at=timezone.now() - timedelta(days=8))
    sweep_overdue_work()
    assert not directory.exists()


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_has_options_form_and_rejects_invalid_file(upload, client, source, settings):
    url = upload(SimpleUploadedFile("notes.bin", b"\xff\x00 not a corpus"), source)
    form = client.get(url).context["options_form"]
    assert list(form.fields) == list(SOURCES[source].options)
    page = client.post(f"{url}read/", follow=True)
    assert "notice error" in page.text
    assert str(settings.FILE_UPLOAD_TEMP_DIR) not in page.text


def test_pan_test_release_is_added_to_profiling_task(upload, client, tmp_path):
    def build_release(name, **options):
        write_release(tmp_path / name, **options)
        archive = Path(shutil.make_archive(tmp_path / name, "zip", tmp_path / name))
        return lambda: SimpleUploadedFile(archive.name, archive.read_bytes())

    train, test = build_release("train"), build_release("test")
    url = upload(train(), "pan21")
    client.post(f"{url}read/")
    client.post(url, TASK_FIELDS)
    task = Task.objects.get(slug="new")
    assert task.spec.kind == ("profiling")
    assert task.splits.count() == (2)
    url = upload(train(), "pan21", "/tasks/new/organise/data/")
    assert "leak check passed" in client.post(f"{url}read/", {"test": test()}, follow=True).text
    client.post(url, {"name": "official"})
    assert task.splits.count() == 3


def test_resources_option_accepts_upload_and_ignores_server_path(upload, client, tmp_path):
    (tmp_path / "files/lexicon").mkdir(parents=True)
    (tmp_path / "files/lexicon/de.txt").write_text("grob\n")
    (tmp_path / "secret.txt").write_text("secret\n")
    url = upload(build_table("train"))
    with Path(shutil.make_archive(tmp_path / "any", "zip", tmp_path / "files")).open("rb") as archive:
        client.post(f"{url}read/", COLUMNS | {"resources": archive})
    client.post(f"{url}read/", COLUMNS | {"resources": str(tmp_path / "secret.txt"), "test_share": 0})
    client.post(url, TASK_FIELDS)
    with blobs.open_unzipped(Task.objects.get(slug="new").splits.get().revision.train) as train:
        assert [path.relative_to(train).as_posix() for path in train.rglob("*.txt")] == ["resources/lexicon/de.txt"]


def test_cp1252_test_set_is_read_with_encoding_option(upload, client):
    url = upload(build_table("train"))
    client.post(f"{url}read/", COLUMNS | {"test_share": 0})
    client.post(url, TASK_FIELDS, follow=True)
    content = build_table("test").read().decode() + "\r\nsüß;maybe"
    url = upload(SimpleUploadedFile("test (2).csv", content.encode("cp1252")), page="/tasks/new/organise/data/")
    assert "set “Encoding”" in client.get(url).text
    defaults = {"text_column": "text", "label_columns": "label", "encoding": "cp1252"}
    page = client.post(f"{url}read/", defaults, follow=True)
    assert "can be read now" in page.text
    assert [page.context["options_form"].initial[name] for name in ("text_column", "encoding")] == ["Tweet", "cp1252"]
    options = COLUMNS | {"encoding": "cp1252"}
    assert "to “Label map” to rename a label" in client.post(f"{url}read/", options, follow=True).text
    notices = (
        client.post(f"{url}read/", options | {"label_map": "maybe="}, follow=True)
        .context["preparation"]
        .report["notices"]
    )
    assert notices[0] == "Read 401 rows from 'test (2).csv'."


def test_corrected_truth_is_read_with_encoding_option(client, scenario):
    def post_truth(**fields):
        lines = ["id;label;note", *(f"{row['id']};yes;geprüft" for row in generate_items("test"))]
        file = SimpleUploadedFile("truth.csv", "\r\n".join(lines).encode("cp1252"))
        page = "/tasks/yes-no/organise/data/test/truth/"
        return client.post(page, {"file": file, **fields}, follow=True).text

    client.force_login(scenario.organiser)
    assert "set “Encoding”" in post_truth()
    assert "labels changed" in post_truth(encoding="cp1252")


def test_fractions_need_a_threshold_and_the_split_column_is_kept(upload, client):
    lines = [f"remark {index};{index * 7 % 10 / 10};{'test' if index < 10 else 'train'}" for index in range(40)]
    url = upload(SimpleUploadedFile("votes.csv", "\n".join(["Tweet;Class;split", *lines]).encode()))
    assert "set “Threshold” to a value" in client.post(f"{url}read/", COLUMNS, follow=True).text
    report = client.post(f"{url}read/", COLUMNS | {"threshold": 0.5}, follow=True).context["preparation"].report
    assert report["counts"][:2] == [["train", 30, [["0", 15], ["1", 15]]], ["test", 10, [["0", 5], ["1", 5]]]]


def test_lists_of_labels_are_rejected_by_name(upload, client):
    lines = (f'{{"Tweet": "remark {index}", "labels": [0, {index % 3}]}}\n' for index in range(20))
    url = upload(SimpleUploadedFile("lists.jsonl", "".join(lines).encode()))
    assert (
        "several labels in a cell"
        in client.post(f"{url}read/", COLUMNS | {"label_columns": "labels"}, follow=True).text
    )


def test_bias_form_has_min_class_size(upload, client, tmp_path):
    prepare_sample(tmp_path / "sample.zip")
    url = upload(SimpleUploadedFile("sample.zip", (tmp_path / "sample.zip").read_bytes()), source="bias")
    options = {"keywords": SimpleUploadedFile("k.txt", b"potato"), "min_class_size": 10}
    page = client.post(f"{url}read/", options, follow=True).text
    assert "lower “Min class size”" in page
    client.post(f"{url}read/", {"min_class_size": 0})
    assert Preparation.objects.get().report["counts"]


def test_error_renders_option_label_and_keeps_flag_typed_by_user(upload, client):
    page = client.post(upload(build_table("train")) + "read/", COLUMNS | {"positive": "--map"}, follow=True)
    assert "“Positive” &#x27;--map&#x27;" in page.text


def test_mixed_task_with_context_is_created_and_gets_a_further_test_set(upload, client):
    def build_upload(seed):
        return SimpleUploadedFile("posts.csv", format_csv(generate_rows(60, seed)).encode())

    labels = ["rude", "insult", "threat", "spans", "rater_1", "rater_2", "rater_3", "severity"]
    columns = {"text_column": "text", "label_columns": labels, "context_columns": "parent"}
    kinds = "rude=classification\nspans=spans\nrater*=soft\nseverity=regression"
    url = upload(build_upload(0))
    page = client.post(f"{url}read/", columns | {"kind": "multilabel", "column_kinds": kinds}, follow=True)
    assert "The leak check passed" in page.text
    assert page.context["options_form"]["kind"].value() == "multilabel"
    assert page.context["options_form"]["column_kinds"].value() == kinds
    client.post(url, TASK_FIELDS)
    task = Task.objects.get(slug="new")
    assert task.spec.kinds == ["classification", "multilabel", "spans", "soft", "regression"]

    url = upload(build_upload(1), page="/tasks/new/organise/data/")
    assert client.get(url).context["options_form"].initial["context_columns"] == ["parent"]
    page = client.post(f"{url}read/", columns | {"context_columns": []}, follow=True)
    assert "which this test set lacks" in page.text
    assert not page.context["preparation"].report
    page = client.post(f"{url}read/", columns, follow=True)
    assert "which this test set lacks" not in page.text
    assert [part[1] for part in page.context["preparation"].report["counts"]] == [60] * 5
    client.post(url, {"name": "second"})
    assert task.splits.filter(name="second").exists()
