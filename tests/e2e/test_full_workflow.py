"""The full workflow from task creation to the leaderboard, in a real browser, on PostgreSQL, Redis and Docker."""

from playwright.sync_api import expect

from blindrun_tasks.bundle import pack_bundle
from tests.support.bundles import GOOD_COMMAND, SECRET, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import PASSWORD


def authenticate(page, label, email):
    """Follow the link `label` ("Sign in" or "Sign up"), and submit its form for `email`."""
    page.get_by_role("link", name=label).first.click()
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name=label).click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def locate_status(page, split):
    return page.locator(f"[data-split={split}] .status")


def test_uploaded_image_reaches_leaderboard(production_site, open_page, tmp_path):
    site = production_site
    pack_bundle(write_bundle(tmp_path / "bundle"), tmp_path / "bundle.zip")
    organiser_page = open_page(site.url)
    authenticate(organiser_page, "Sign in", site.add_organiser())
    organiser_page.get_by_role("link", name="Create a task").click()
    organiser_page.get_by_label("Bundle", exact=True).set_input_files(tmp_path / "bundle.zip")
    organiser_page.get_by_label("Show them immediately").check()
    organiser_page.get_by_role("button", name="Create and publish").click()
    expect(organiser_page.get_by_role("heading", name="Yes or no")).to_be_visible()

    owner_page = open_page(site.url)
    authenticate(owner_page, "Sign up", "owner@example.org")
    owner_page.get_by_role("link", name="Yes or no").click()
    owner_page.get_by_role("link", name="Submit").click()
    owner_page.get_by_label("Team name").fill("Owners")
    owner_page.get_by_role("button", name="Create the team").click()
    owner_page.get_by_label("Image archive").set_input_files(write_busybox_archive(tmp_path / "image.tar"))
    owner_page.get_by_label("Command").fill(f"cat $inputDataset/items.jsonl; {GOOD_COMMAND}")
    owner_page.get_by_role("button", name="Submit").click()
    expect(locate_status(owner_page, "smoke")).to_have_text("queued")

    owner_page.evaluate("window.neverReloaded = true")
    with site.run_worker("one"):
        expect(owner_page.locator("[data-split=hidden]")).to_contain_text("when the organisers approve your team")
        organiser_page.goto("/tasks/yes-or-no/organise/")
        organiser_page.get_by_role("link", name="1 team waiting for approval").click()
        organiser_page.get_by_role("button", name="Approve").click()
        expect(locate_status(owner_page, "hidden")).to_have_text("finished")
        assert owner_page.evaluate("window.neverReloaded")
        expect(owner_page.get_by_label("Log")).to_contain_text("smoke-19")
        assert SECRET not in owner_page.content()
        organiser_page.goto(owner_page.url)
        expect(organiser_page.locator("[data-split=hidden] .log")).to_contain_text(SECRET)

        for command, expected_status, expected_text in [
            ("echo oh no; exit 3", "crashed", "oh no"),
            ("true", "invalid output", "predictions.jsonl"),
            ("""echo '{"id": "typo", "label": "no"}' > $outputDir/predictions.jsonl""", "invalid output", "typo"),
        ]:
            owner_page.get_by_role("link", name="Submit", exact=True).click()
            owner_page.get_by_label("uploaded before").select_option(index=1)
            owner_page.get_by_label("Command").fill(command)
            owner_page.get_by_role("button", name="Submit").click()
            expect(locate_status(owner_page, "smoke")).to_have_text(expected_status)
            expect(owner_page.locator("[data-split=smoke]")).to_contain_text(expected_text)

    anonymous_page = open_page(site.url)
    anonymous_page.get_by_role("link", name="Leaderboard").click()
    expect(anonymous_page.locator(".leaderboard tbody tr")).to_have_count(1)
    expect(anonymous_page.locator(".leaderboard tbody tr")).to_contain_text("Owners")
    expect(anonymous_page.locator(".leaderboard tbody tr")).to_contain_text("0.90")
