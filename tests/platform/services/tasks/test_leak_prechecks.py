"""The leak check takes seconds on a large split, so it must not run while a transaction blocks other writers."""

from collections import OrderedDict

import pytest
from django.db import connection

from blindrun.core.errors import RuleViolationError
from blindrun.services.questions.moderation import moderate_post
from blindrun.services.questions.posting import ask_question, reply_to_question
from blindrun.services.tasks import content, leak_checks, splits
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.data_release import release_training_data
from blindrun.services.tasks.settings import update_settings
from tests.support import bundles


@pytest.fixture
def transaction_depths(scenario, monkeypatch):
    """The number of open transactions, besides the test's own, at each comparison with hidden data."""
    depths, test_depth, run_isolated = [], len(connection.atomic_blocks), leak_checks.run_isolated

    def record_depth(*arguments, **options):
        depths.append(len(connection.atomic_blocks) - test_depth)
        return run_isolated(*arguments, **options)

    monkeypatch.setattr(leak_checks, "run_isolated", record_depth)
    monkeypatch.setattr(leak_checks, "_passed_comparisons", OrderedDict())
    return depths


def write_other_bundle(root):
    """Write a bundle whose test set has other ids and texts than the scenario's."""
    for path in (bundles.write_bundle(root) / "splits/test").rglob("*.jsonl"):
        path.write_text(path.read_text().replace(bundles.SECRET, "other"))
    return root


def test_leak_check_runs_once_per_change_outside_transaction(scenario, transaction_depths, tmp_path):
    organiser, task = scenario.organiser, scenario.task
    question = ask_question(scenario.owner, task, title="External data", body="May we use it?")
    pushed = bundles.write_bundle(tmp_path / "pushed")
    (pushed / "README.md").write_text("Another overview.")
    (corrections := tmp_path / "fix.csv").write_text("id,label,text\nnew,yes,a further training text\n")
    (truth := tmp_path / "truth.jsonl").write_text(
        bundles.format_predictions("test", error_count=1).replace(bundles.SECRET, "other")
    )
    other_bundle = write_other_bundle(tmp_path / "other")
    changes = {
        "push": lambda: update_from_bundle(organiser, task, pushed),
        "announcement": lambda: content.post_announcement(organiser, task, title="News", body="A later deadline."),
        "page": lambda: content.save_page(organiser, task, None, title="Dates", body="Papers are due in May."),
        "settings": lambda: update_settings(organiser, task, terms="Cite the task."),
        "reply": lambda: reply_to_question(organiser, question, body="Yes, if you name it."),
        "publication": lambda: moderate_post(organiser, question, published=True),
        "release": lambda: release_training_data(organiser, task, corrections, name="fix.csv", note="One more."),
        "test set": lambda: splits.add_test_set(organiser, task, other_bundle, name="second"),
        "sharing": lambda: splits.share_split(organiser, task.splits.get(name="second"), inputs=True, truth=True),
        "shared truth": lambda: splits.replace_truth(organiser, task.splits.get(name="second"), truth),
    }

    for name, apply_change in changes.items():
        transaction_depths.clear()
        apply_change()
        assert transaction_depths == [0], name


def test_passed_text_is_compared_again_with_later_split(scenario, transaction_depths, tmp_path):
    body = "\n".join(item["text"].replace(bundles.SECRET, "other") for item in bundles.generate_items("test"))
    page = content.save_page(scenario.organiser, scenario.task, None, title="Examples", body=body)
    other_bundle = write_other_bundle(tmp_path / "other")

    with pytest.raises(RuleViolationError, match="the page “Examples”"):
        splits.add_test_set(scenario.organiser, scenario.task, other_bundle, name="second")
    content.delete_page(scenario.organiser, page)
    splits.add_test_set(scenario.organiser, scenario.task, other_bundle, name="second")
    with pytest.raises(RuleViolationError, match="the page “Examples”"):
        content.save_page(scenario.organiser, scenario.task, None, title="Examples", body=body)
