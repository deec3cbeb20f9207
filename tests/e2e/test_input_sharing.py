"""Every page shows whether teams can really download a split's inputs, and the phase form changes it."""

import httpx
from playwright.sync_api import expect

from tests.support.bundles import write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import PASSWORD, Site

ORGANISER_PATH = "/tasks/yes-no/organise/"
SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
scenario.organiser.set_password({password!r})
scenario.organiser.save()
scenario.task.splits.create(name="other", revision=scenario.task.splits.get(name="smoke").revision)
result = scenario.phase.pk, create_token(scenario.owner, name="test")
"""


def test_phase_form_shows_and_sets_input_sharing(tmp_path, docker_host, open_page):
    paths = {
        "bundle": str(write_bundle(tmp_path / "bundle")),
        "archive": str(write_busybox_archive(tmp_path / "image.tar")),
    }
    with Site(tmp_path, docker_host, WEB_PROCESSES=1) as site:
        phase_id, token = site.run_python(SETUP_SCRIPT.format(password=PASSWORD, **paths))
        page = open_page(site.url)
        page.goto("/accounts/login/")
        page.get_by_label("Email").fill("organiser@example.org")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Sign out").wait_for()
        checkbox = page.get_by_label("Let teams download")

        def save_phase(expected_message):
            page.get_by_role("button", name="Save the phase").click()
            expect(page.get_by_text(expected_message)).to_be_visible()

        def assert_sharing(is_shared):
            url = f"{site.url}/api/tasks/yes-no/data/test/inputs.zip"
            assert httpx.get(url, headers={"Authorization": f"Bearer {token}"}, timeout=60).is_success == is_shared
            page.goto("/tasks/yes-no/data/")
            expect(page.get_by_role("link", name="inputs.zip")).to_have_count(1 + is_shared)
            page.goto(f"{ORGANISER_PATH}data/test/")
            expect(page.get_by_label("Teams can download the inputs")).to_be_checked(checked=is_shared)
            page.goto(f"{ORGANISER_PATH}phases/{phase_id}/")
            expect(checkbox).to_be_checked(checked=is_shared)

        assert_sharing(False)
        page.get_by_label("Accepts").select_option("both")
        checkbox.check()
        save_phase("is saved")
        assert_sharing(True)

        checkbox.uncheck()
        save_phase("teams need the inputs")
        assert_sharing(True)

        page.goto(f"{ORGANISER_PATH}phases/new/")
        for label, is_shared in [("other", False), ("test", True), ("other", False)]:
            page.get_by_label("Test set", exact=True).select_option(label=label)
            expect(checkbox).to_be_checked(checked=is_shared)

        page.goto(f"{ORGANISER_PATH}phases/{phase_id}/")
        page.get_by_label("Accepts").select_option("image")
        checkbox.uncheck()
        save_phase("is saved")
        assert_sharing(False)
