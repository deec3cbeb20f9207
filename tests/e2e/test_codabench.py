"""An organiser imports a Codabench competition in a browser, its program scores in a container, and jobs export it."""

import zipfile

import httpx
from playwright.sync_api import expect

from blindrun.services.images.baseline_images import ImageSize
from tests.e2e.test_full_workflow import authenticate
from tests.support.competitions import build_zip, format_truth, write_competition
from tests.support.live_site import Site, wait_until

TEAM_SCRIPT = """
from blindrun.services.teams.membership import create_team
from blindrun.services.tokens import create_token
user = User.objects.create_user("member@example.org")
Team.objects.filter(pk=create_team(user, Task.objects.get(), name="Owls", accepts_terms=True).pk).update(approved=True)
result = create_token(user, name="test")
"""


def test_competition_is_imported_scored_and_exported(open_page, tmp_path, docker_host, baseline_archive):
    with Site(tmp_path, docker_host) as site:
        (site.home / ImageSize.SMALL.file_name).symlink_to(baseline_archive)
        page = open_page(site.url)

        def click(role, name):
            page.get_by_role(role, name=name, exact=True).first.click()

        authenticate(page, "Sign in", site.add_organiser())
        click("link", "Create a task")
        page.get_by_label("Format").select_option("codabench")
        page.get_by_label("File", exact=True).set_input_files(write_competition(tmp_path / "competition.zip"))
        click("button", "Upload")
        click("button", "Read and check")
        expect(page.get_by_text("Not carried over: the computed column 'mean'.")).to_be_visible()
        page.screenshot(path=tmp_path / "report.png", full_page=True)
        page.get_by_label("Show them immediately").check()
        click("button", "Create as a draft")
        expect(page.get_by_text("the inputs of “development” can be downloaded now")).to_be_visible()
        click("link", "Evaluation")
        expect(page.get_by_role("link", name="defined here")).to_be_visible()
        token = site.run_python(f"Task.objects.update(published=True)\n{TEAM_SCRIPT}")

        api = httpx.Client(
            base_url=f"{site.url}/api/tasks/bird-calls/", headers={"Authorization": f"Bearer {token}"}, timeout=60
        )
        with api, site.run_worker("judge", "--evaluator"):
            names = ("development/inputs", "development/truth", "test/inputs", "test/truth")
            assert [api.get(f"data/{name}.zip").status_code for name in names] == [200, 404, 404, 404]
            answers = build_zip({"answers.csv": format_truth("dev").replace(",owl", ",wren", 4)})
            api.post("predictions?filename=answers.zip", content=answers).raise_for_status()
            wait_until(lambda: api.get("leaderboard").json()["rows"])
            assert api.get("leaderboard").json()["rows"][0]["metrics"]["accuracy"]["value"] == 0.9

        page.goto("/tasks/bird-calls/organise/export/")
        click("button", "Create a results snapshot")
        page.set_viewport_size({"width": 390, "height": 800})
        page.emulate_media(color_scheme="dark")
        page.screenshot(path=tmp_path / "pending.png", full_page=True)
        expect(page.get_by_role("link", name="Download", exact=True)).to_be_visible()
        click("button", "Build predictions.zip")
        with page.expect_download(timeout=60_000) as download:
            click("link", "Download all predictions")
        assert "runs.csv" in zipfile.ZipFile(download.value.path()).namelist()
