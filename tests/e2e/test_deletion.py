"""Data protection in a browser, with a real worker: containers stop, and its cache and engine lose their copies."""

import json
import os
from pathlib import Path
from uuid import uuid4

from playwright.sync_api import expect

from blindrun_runners.images.load import has_image
from tests.support.bundles import write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import PASSWORD, wait_until

SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.images.registration import add_image
from blindrun.services.workers.administration import issue_worker_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archives[0]!r}))
for user in (scenario.organiser, scenario.teammate):
    user.is_admin = user == scenario.organiser
    user.set_password({password!r})
    user.save()
image = add_image(scenario.owner, scenario.team, Path({archives[1]!r}))
scenario.submit(command="false")
submission = scenario.submit(image, command="sleep 55")
result = [scenario.image.image_id, image.image_id, submission.pk, submission.runs.get().pk, issue_worker_token("real")]
"""


def sign_in(open_page, site, email, **options):
    page = open_page(site.url, **options)
    page.goto("/accounts/login/")
    page.locator("[name=login]").fill(email)
    page.locator("[name=password]").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    return page


def confirm_deletion(page, text):
    page.get_by_label("to confirm").fill(text)
    page.locator("#confirmation button.danger").click()


def save_screenshot(page, name):
    if directory := os.environ.get("TEST_SCREENSHOTS"):
        page.screenshot(path=Path(directory, f"{name}.png"), full_page=True)


def test_deletion_reaches_running_and_offline_workers(production_site, open_page, docker_client, tmp_path):
    site, cache = production_site, tmp_path / "real" / "worker" / "shelf"
    archives = [str(write_busybox_archive(tmp_path / f"{index}.tar", files={"id": uuid4().hex})) for index in range(2)]
    first_image, running_image, submission_id, run_id, token = site.run_python(
        SETUP_SCRIPT.format(bundle=str(write_bundle(tmp_path / "bundle")), archives=archives, password=PASSWORD)
    )
    page = sign_in(open_page, site, "organiser@example.org")
    page.goto("/admin/legal/")
    page.get_by_label("Privacy notice").fill("We keep **backups** for 30 days. <script>alert(1)</script>")
    page.get_by_label("Imprint").fill("Example Institute")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("are saved")).to_be_visible()
    save_screenshot(page, "legal")

    phone = sign_in(
        open_page, site, "teammate@example.org", viewport={"width": 390, "height": 800}, color_scheme="dark"
    )
    phone.goto("/account/")
    save_screenshot(phone, "account")
    with phone.expect_download() as download:
        phone.get_by_role("link", name="Export your data").click()
    assert json.loads(download.value.path().read_text())["records"]["Team"][0]["name"] == "Owners"
    phone.get_by_role("button", name="Delete your account").click()
    save_screenshot(phone, "account-confirmation")
    confirm_deletion(phone, "teammate@example.org")
    expect(phone.get_by_text("The account is deleted.")).to_be_visible()
    phone.get_by_role("link", name="Sign up").click()
    expect(phone.get_by_role("region", name="Privacy notice")).to_contain_text("30 days. <script>")
    save_screenshot(phone, "signup")
    phone.get_by_role("link", name="Imprint").click()
    expect(phone.get_by_text("Example Institute")).to_be_visible()

    def list_running_containers():
        return [container for container in docker_client.api.containers() if container["ImageID"] == running_image]

    with site.run_worker("real", token=token):
        wait_until(list_running_containers)
        page.goto(f"/tasks/yes-no/organise/runs/{run_id}/")
        save_screenshot(page, "run")
        page.get_by_role("button", name="Delete…").click()
        confirm_deletion(page, str(submission_id))
        expect(page.get_by_text(f"Submission {submission_id} is deleted.")).to_be_visible()
        wait_until(lambda: not has_image(docker_client, running_image))
        assert not list_running_containers()
    assert has_image(docker_client, first_image)
    assert sorted(item.name.partition("-")[0] for item in cache.iterdir()) == ["data", "data", "image"]

    page.goto("/tasks/yes-no/organise/settings/")
    page.get_by_role("button", name="Delete the task").click()
    confirm_deletion(page, "yes")
    expect(page.get_by_role("alert")).to_contain_text("expected “yes-no”")
    save_screenshot(page, "task-confirmation")
    confirm_deletion(page, "yes-no")
    expect(page.get_by_text("There are no tasks yet.")).to_be_visible()
    # If the periodic erasure overlaps the request's, it deletes the files, possibly after the response.
    wait_until(lambda: not any((site.home / "files").glob("??/*")))
    with site.run_worker("real", token=token):
        wait_until(lambda: not any(cache.iterdir()))
    assert not has_image(docker_client, first_image)
