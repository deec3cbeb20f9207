"""The submit page, the submission page, downloads and task creation from a bundle."""

import io
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from blindrun.models import Image, Submission, Task
from blindrun_tasks.bundle import pack_bundle
from tests.support.bundles import SECRET, write_bundle
from tests.support.images import write_busybox_archive

SUBMIT_URL = "/tasks/yes-no/submit/"


def build_upload(content, name="file"):
    return SimpleUploadedFile(name, content)


def test_migrations_are_up_to_date(db):
    output = io.StringIO()
    call_command("makemigrations", check=True, dry_run=True, stdout=output)
    assert "No changes" in output.getvalue()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content, tmp_path: b"just some text", "docker save"),
        (lambda content, tmp_path: content[: len(content) // 2], "truncated"),
        (
            lambda content, tmp_path: write_busybox_archive(tmp_path / "a", architecture="s390x").read_bytes(),
            "--platform",
        ),
    ],
)
def test_invalid_archive_shows_hint_and_keeps_form_input(client, scenario, archive, tmp_path, corrupt, message):
    client.force_login(scenario.owner)
    page = client.post(
        SUBMIT_URL, {"archive": build_upload(corrupt(archive.read_bytes(), tmp_path)), "command": "my command"}
    )
    assert message in str(page.context["image_form"].errors)
    assert "my command" in page.text
    assert not Submission.objects.exists()


def test_rejected_submission_preselects_uploaded_image(client, scenario, tmp_path):
    client.force_login(scenario.owner)
    new_archive = write_busybox_archive(tmp_path / "new.tar", files={"new": "file"})
    page = client.post(SUBMIT_URL, {"archive": build_upload(new_archive.read_bytes())})
    image = Image.objects.latest("id")
    assert "a command is required" in page.text
    assert f'value="{image.pk}" selected' in page.text
    client.post(SUBMIT_URL, {"image": image.pk, "command": "run"})
    assert Submission.objects.get().image == image


def test_upload_over_limit_returns_413(client, scenario, settings):
    settings.MAX_IMAGE_BYTES = 3 << 20
    client.force_login(scenario.owner)
    page = client.post(SUBMIT_URL, {"archive": build_upload(bytes(4 << 20))})
    assert page.status_code == (413)
    assert "the limit is 3 MB" in page.text
    assert client.post("/accounts/login/", {"login": build_upload(bytes(3 << 20))}).status_code == 413


def test_task_creation_requires_approval_and_escapes_html(client, scenario, tmp_path):
    directory = write_bundle(tmp_path / "bundle", title="<script>alert(1)</script>")
    (directory / "README.md").write_text("<script>alert(2)</script> [link](javascript:alert(3))")
    pack_bundle(directory, tmp_path / "bundle.zip")

    def post_bundle(user):
        client.force_login(user)
        form = {"bundle": build_upload((tmp_path / "bundle.zip").read_bytes()), "slug": "new", "release": "later"}
        return client.post("/new-task/", form, follow=True)

    assert post_bundle(scenario.owner).status_code == 403
    page = post_bundle(scenario.organiser)
    assert "&lt;script&gt;alert(2)" in page.text
    assert "<script>alert" not in page.text
    assert 'href="javascript' not in page.text
    assert "already a task" in post_bundle(scenario.organiser).text
    assert Task.objects.count() == 2


def test_invalid_bundle_is_rejected(client, scenario):
    client.force_login(scenario.organiser)
    page = client.post("/new-task/", {"bundle": build_upload(b"id,text\n"), "release": "later"})
    assert "bundle" in str(page.context["form"].non_field_errors())
    assert Task.objects.count() == 1


def test_submission_page_is_visible_to_team_and_organisers_only(client, scenario):
    url = scenario.submit().get_absolute_url()
    scenario.process_submission(log=SECRET)
    responses = {}
    for role in ("owner", "teammate", "organiser", "other_user", "non_member"):
        client.force_login(getattr(scenario, role))
        page = client.get(url)
        responses[role] = (page.status_code, SECRET in page.text)
    assert responses == {
        "owner": (200, False),
        "teammate": (200, False),
        "organiser": (200, True),
        "other_user": (404, False),
        "non_member": (404, False),
    }


def test_training_download_contains_only_training_data(client, scenario):
    client.force_login(scenario.owner)
    download = zipfile.ZipFile(io.BytesIO(client.get("/tasks/yes-no/data/train.zip").getvalue()))
    assert download.namelist() == ["train.jsonl"]


def test_polling_request_gets_only_the_runs_partial(client, scenario):
    client.force_login(scenario.owner)
    url = scenario.submit().get_absolute_url()
    partial = client.get(url, headers={"Blindrun-Fragment": "runs"}).text.strip()
    assert partial.startswith(f'<div id="runs" data-poll-url="{url}"')
    assert partial.endswith("</div>")
    assert 'name="csrfmiddlewaretoken"' in partial
    assert partial.partition("<form")[0] in client.get(url).text
