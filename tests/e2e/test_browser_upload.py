"""The resumable image upload, in a real browser."""

import hashlib
import random

from playwright.sync_api import expect

from tests.support.bundles import write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import PASSWORD
from tests.support.navigation import click_and_load

SETUP_SCRIPT = """
from pathlib import Path
from tests.support.scenario import create_scenario
owner = create_scenario(Path({bundle!r}), Path({archive!r})).owner
owner.set_password({password!r})
owner.save()
"""
HASH_SCRIPT = """async (sizes) => {
  const { computeSha256 } = await import("/static/blindrun/sha256.js");
  return Promise.all(sizes.map((size) => computeSha256(new Blob([new Uint8Array(size).fill(200)]))));
}"""


def test_interrupted_upload_resumes_after_deadline(production_site, open_page, tmp_path):
    site = production_site
    paths = {
        "bundle": str(write_bundle(tmp_path / "bundle")),
        "archive": str(write_busybox_archive(tmp_path / "small.tar")),
    }
    site.run_python(SETUP_SCRIPT.format(password=PASSWORD, **paths))
    archive = write_busybox_archive(tmp_path / "large.tar", files={"weights": random.Random(0).randbytes(20 << 20)})
    page = open_page(site.url, timezone_id="Asia/Tokyo", locale="en-US")
    sizes = [0, 1, 55, 56, 63, 64, 65, (8 << 20) + 57]
    assert page.evaluate(HASH_SCRIPT, sizes) == [hashlib.sha256(bytes([200]) * size).hexdigest() for size in sizes]

    page.goto("/tasks/yes-no/submit/")
    page.get_by_label("Email").fill("owner@example.org")
    page.get_by_label("Password").fill(PASSWORD)
    click_and_load(page.get_by_role("button", name="Sign in"))
    (tmp_path / "notes.txt").write_text("not an image")
    page.get_by_label("Image archive").set_input_files(tmp_path / "notes.txt")
    page.get_by_label("Command", exact=True).fill("run")
    page.route("**/submit/", lambda route: route.fulfill(status=429, headers={"Retry-After": "1"}))
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_text("too many requests")).to_be_visible()
    page.unroute_all(behavior="wait")
    expect(page.get_by_role("alert")).to_contain_text("docker save")

    page.route(f"**?offset={16 << 20}", lambda route: route.abort())
    page.get_by_label("Image archive").set_input_files(archive)
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_text("Trying again")).to_be_visible()
    site.run_python("from django.utils.timezone import now; Phase.objects.update(closes_at=now())")
    page.goto("/tasks/yes-no/team/")
    page.unroute_all()
    expect(page.locator("time").first).to_contain_text("GMT+9")

    offsets = []
    page.on("request", lambda request: request.method == "PUT" and offsets.append(request.url.rpartition("=")[2]))
    click_and_load(page.get_by_role("row", name="uploading").get_by_role("link"))
    page.get_by_label("Image archive").set_input_files(archive)
    page.get_by_role("button", name="Resume the upload").click()
    expect(page.locator("[data-split=smoke] .status")).to_have_text("queued")
    assert offsets == [str(16 << 20)]
