"""Registration, anonymous teams, questions and public data, in a real browser."""

from playwright.sync_api import expect

from blindrun.models import Task
from tests.support.results import create_scored_run, release_phase

TASK = "/tasks/yes-no/"


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def assert_page_fits_viewport(page):
    page.wait_for_load_state()  # after a click, the style sheet may still be loading
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"], page.url


def test_participation_workflow(scenario, visit):
    create_scored_run(scenario)
    release_phase(scenario)
    Task.objects.update(approves_teams=True)
    organiser_page = visit(f"{TASK}organise/participation/new-question/", scenario.organiser)
    organiser_page.get_by_label("Question", exact=True).fill("Which sector are you in?")
    organiser_page.get_by_label("Key").fill("sector")
    organiser_page.get_by_label("Type").select_option("choice")
    click_button(organiser_page, "Save the question")
    expect(organiser_page.get_by_role("alert")).to_contain_text("at least 2")
    organiser_page.get_by_label("Choices").fill("Academia\nIndustry")
    click_button(organiser_page, "Save the question")
    organiser_page.get_by_label("Contact address").fill("task@example.org")
    organiser_page.get_by_label("Teams are anonymous").check()
    organiser_page.get_by_label("Anyone can download").check()
    organiser_page.get_by_label("The data's licence").fill("cc-by-4.0")
    organiser_page.get_by_label("Attribution").fill("Cite the task's overview paper.")
    click_button(organiser_page, "Save")
    expect(organiser_page.get_by_text("cannot be recalled")).to_be_visible()
    assert not Task.objects.get().public_data
    click_button(organiser_page, "Save these settings")
    expect(organiser_page.get_by_label("The data's licence")).to_have_value("CC-BY-4.0")

    member_page = visit(f"{TASK}team/", scenario.non_member, phone=True)
    member_page.get_by_label("Team name").fill("Newcomers")
    member_page.get_by_label("Which sector").select_option("Industry")
    member_page.get_by_label("Your name").fill("Test Member")
    assert_page_fits_viewport(member_page)
    click_button(member_page, "Create the team")
    member_page.wait_for_url("**/submit/")
    organiser_page.goto(f"{TASK}organise/teams/")
    for text in ("Industry", "Test Member"):
        expect(organiser_page.get_by_text(text)).to_be_visible()

    member_page.goto(f"{TASK}questions/new/")
    member_page.get_by_label("Title").fill("May we use <b>external</b> data?")
    member_page.get_by_label("Text").fill(f"Such as this:\n\n    {'lexicon ' * 20}")
    click_button(member_page, "Post the question")
    expect(member_page.get_by_text("Only you and the organisers")).to_be_visible()
    assert_page_fits_viewport(member_page)
    organiser_page.goto(f"{TASK}questions/?show=awaiting")
    organiser_page.get_by_role("link", name="May we use <b>external</b> data?").click()
    organiser_page.get_by_label("Text").fill("Yes, if your paper *names* it.")
    click_button(organiser_page, "Post the reply")
    organiser_page.wait_for_url("**/#post-*")
    click_button(organiser_page, "Publish")
    expect(organiser_page.get_by_text("Saved.")).to_be_visible()

    public_page = visit(f"{TASK}questions/", phone=True)
    expect(public_page.get_by_role("link", name="task@example.org")).to_be_visible()
    public_page.get_by_role("link", name="May we use").click()
    expect(public_page.locator("article").first).to_contain_text("A participant")
    expect(public_page.locator("article em")).to_have_text("names")
    public_page.goto(f"{TASK}leaderboard/")
    expect(public_page.locator("tbody th")).to_contain_text("Team ")
    public_page.goto(f"{TASK}data/")
    expect(public_page.locator("#licence")).to_contain_text("CC-BY-4.0")
    assert_page_fits_viewport(public_page)
    with public_page.expect_download() as download:
        public_page.get_by_role("link", name="Download training data").click()
    assert download.value.path().read_bytes().startswith(b"PK")
