"""An organiser creates, tests and corrects a task from spreadsheets, in a real browser."""

from playwright.sync_api import expect

from tests.e2e.test_full_workflow import authenticate
from tests.support.bundles import SECRET, format_predictions, generate_items
from tests.support.live_site import Site, wait_until


def test_task_is_created_tested_and_corrected_in_browser(open_page, tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    def write_table(split):
        return write_file(
            f"{split}.csv",
            "ID;Tweet;Class\n" + "".join("{id};{text};{label}\n".format(**row) for row in generate_items(split)),
        )

    with Site(tmp_path, docker_host="") as site:
        page = open_page(site.url)

        def click(role, name):
            page.get_by_role(role, name=name, exact=True).first.click()

        authenticate(page, "Sign in", site.add_organiser())
        click("link", "Create a task")
        page.get_by_label("File", exact=True).set_input_files(write_table("train"))
        click("button", "Upload")
        page.get_by_label("Test share").fill("0")
        click("button", "Read and check")
        page.get_by_label("Keep them hidden").check()
        click("button", "Create as a draft")

        click("link", "Organise")
        click("link", "Add a test set")
        page.get_by_label("File", exact=True).set_input_files(write_table("test"))
        click("button", "Upload")
        first_text = page.get_by_text(f"{SECRET} 0", exact=False)
        expect(first_text).to_be_hidden()
        page.get_by_text("Show the first rows").click()
        expect(first_text).to_be_visible()
        click("button", "Read and check")
        expect(page.get_by_text("The leak check passed")).to_be_visible()
        click("button", "Add the test set")

        page.get_by_label("Name").fill("Evaluation")
        page.get_by_label("Deadline").fill("2099-05-31T23:59")
        page.get_by_label("Accepts").select_option("predictions")
        page.get_by_label("Let teams download").check()
        page.get_by_label("Keep them hidden").check()
        click("button", "Save the phase")
        expect(page.get_by_text("2099-05-31 23:59:59 Anywhere on Earth")).to_be_visible()
        click("button", "Publish the task")

        click("link", "Try it as a participant")
        page.get_by_label("Team name").fill("Trial")
        click("button", "Create the team")
        page.locator("input[name=predictions]").set_input_files(
            write_file("predictions.jsonl", format_predictions("test"))
        )
        page.get_by_role("button", name="Submit").click()
        expect(page.locator("[data-split=hidden] .status")).to_have_text("finished")

        click("link", "Organise")
        click("link", "test")
        page.get_by_label("Corrected truth").set_input_files(
            write_file("truth.jsonl", format_predictions("test", error_count=100))
        )
        click("button", "Preview the changes")
        click("button", "Replace and rescore")
        expect(page.get_by_role("status")).to_contain_text("100 labels changed. Rescoring")
        click("link", "Runs")
        click("link", "Submission 1")
        wait_until(lambda: page.reload() and "0.7500" in page.content())
        click("link", "Audit log")
        expect(page.locator(".item-list li").first).to_contain_text("Replaced the truth")
