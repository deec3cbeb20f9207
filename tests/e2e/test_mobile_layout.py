"""Page layout and touch target sizes on a mobile viewport."""

from tests.support.bundles import write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import PASSWORD, Site

VIEWPORT_WIDTH_PX = 360
SETUP_SCRIPT = """
from pathlib import Path
from tests.support import results
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
scenario.owner.set_password({password!r})
scenario.owner.save()
result = [
    results.create_scored_run(scenario, name="unbroken" * 10).pk,
    results.create_scored_run(scenario, as_other_team=True, error_count=9).pk,
]
results.release_phase(scenario, retired=True)
"""
TOUCH_TARGETS = "button:not(.copy), .button, select, .tabs a, .segmented-control a, header.site a"
FIND_SMALL_TARGETS = "nodes => nodes.filter(e => e.offsetHeight && e.offsetHeight < 44).map(e => e.outerHTML)"


def test_pages_fit_mobile_viewport(tmp_path, docker_host, open_page):
    paths = {
        "bundle": str(write_bundle(tmp_path / "bundle")),
        "archive": str(write_busybox_archive(tmp_path / "image.tar")),
    }
    with Site(tmp_path, docker_host) as site:
        first_run_id, second_run_id = site.run_python(SETUP_SCRIPT.format(password=PASSWORD, **paths))
        page = open_page(site.url, viewport={"width": VIEWPORT_WIDTH_PX, "height": 740}, has_touch=True, is_mobile=True)
        page.goto("/tasks/yes-no/leaderboard/")
        assert page.get_by_role("link", name="Sign up").get_attribute("href").endswith("/tasks/yes-no/leaderboard/")
        page.get_by_role("link", name="Sign in").tap()
        page.get_by_label("Email").fill("owner@example.org")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").tap()
        page.get_by_role("button", name="Sign out").wait_for()
        selectors_in_viewport = {
            "/": "main",
            "/account/tokens/": "pre",
            "/tasks/yes-no/team/": "table.runs",
            "/tasks/yes-no/leaderboard/": "thead .plot",
            "/tasks/yes-no/leaderboard/progress/": ".chart:visible",
            f"/runs/{first_run_id}/": ".statistics",
            f"/runs/{first_run_id}/compare/?with={second_run_id}": "thead th:last-child",
        }
        for path, selector in selectors_in_viewport.items():
            page.goto(path)
            box = page.locator(selector).first.bounding_box()
            assert box["x"] + box["width"] <= VIEWPORT_WIDTH_PX, path
            assert page.evaluate("document.documentElement.scrollWidth") == VIEWPORT_WIDTH_PX, path
            assert page.locator(TOUCH_TARGETS).evaluate_all(FIND_SMALL_TARGETS) == [], path
