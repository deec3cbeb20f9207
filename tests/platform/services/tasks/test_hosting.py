"""Pushing a bundle with hosting.yaml: the round trip, the merge with the site's changes, and disclosure."""

import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from blindrun.core.errors import DisclosureNotAllowedError, PushConflictError
from blindrun.models import Endpoint, Phase, PushRecord, Task
from blindrun.services.tasks import content, phases
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.downloads import open_permitted_bundle
from blindrun.services.tasks.editions import create_edition
from blindrun.services.tasks.hosting import create_hosted_task
from blindrun.services.tasks.phase_times import format_phase_time, parse_phase_time
from blindrun.services.tasks.site_values import read_site_values
from blindrun_tasks.errors import InputError
from blindrun_tasks.spec.hosting import PhaseSettings, TaskSettings, parse_hosting


class Checkout:
    """A directory with the scenario's bundle."""

    def __init__(self, scenario, directory):
        self.user, self.directory = scenario.organiser, directory

    @property
    def task(self):
        return Task.objects.get(slug="yes-no")

    def pull(self):
        with open_permitted_bundle(self.user, self.task) as root:
            shutil.copytree(root, self.directory, dirs_exist_ok=True)

    def push(self, hosting=None, **options):
        if hosting is not None:
            (self.directory / "hosting.yaml").write_text(yaml.safe_dump(hosting, sort_keys=False))
        return update_from_bundle(self.user, self.task, self.directory, **options)

    def push_quota(self, quota, **options):
        self.push({"phases": {"Test": {"quota": quota}}}, **options)
        return self.task.phases.get().quota


@pytest.fixture
def checkout(scenario, bundle, tmp_path):
    return Checkout(scenario, shutil.copytree(bundle, tmp_path / "bundle"))


def test_sections_cover_every_setting():
    phase_fields = {field.name for field in Phase._meta.fields} - {"id", "task", "name", "published", "publication"}
    assert phase_fields == PhaseSettings.model_fields.keys()
    assert content._SETTING_LABELS.keys() - {"title", "page", "terms"} <= TaskSettings.model_fields.keys()


def test_pull_then_push_changes_nothing_and_recreates_task(scenario, checkout):
    questions = [
        {"key": "country", "label": "Country: yes?", "type": "choice", "choices": ["no", "010"], "required": True}
    ]
    content.update_task(
        checkout.user,
        checkout.task,
        terms="Line\r\n\r\nÉ",
        title="no",
        page="New",
        registration_questions=questions,
        limits={"cpus": 1.5},
    )
    for title in ("Terms", "terms!", "数据"):
        content.save_page(checkout.user, checkout.task, None, title=title, body=f"About {title}")
    scenario.update_phase(
        released=True, daily_quota=2, time_zone="Europe/Rome", closes_at=datetime(2090, 10, 29, 0, 30, 5, 7, UTC)
    )
    values, audit_count = read_site_values(checkout.task), checkout.task.audit_entries.count()

    checkout.pull()
    checkout.push()

    assert read_site_values(checkout.task) == values
    assert checkout.task.audit_entries.count() == audit_count + 1
    assert checkout.task.audit_entries.first().action == "Pushed a bundle."
    copy, _ = create_hosted_task(checkout.user, checkout.directory, slug="copy", allow_disclosure=True)
    differences = {key for key, value in read_site_values(copy).items() if values[key] != value}
    assert differences == {("terms",), ("phases", "Test", "closes_at")}  # line ends, and microseconds
    with open_permitted_bundle(checkout.user, checkout.task, as_participant=True) as root:
        assert not list(root.glob("hosting.*"))


def test_edited_files_add_change_and_delete(checkout):
    (checkout.directory / "pages").mkdir()
    (checkout.directory / "pages/text.md").write_text("Text")
    practice = {"split": "smoke", "time_zone": "UTC", "closes_at": "2090-01-31 23:59"}
    checkout.push(
        {
            "phases": {"Test": {"quota": 3}, "Practice": practice},
            "terms": "pages/text.md",
            "pages": {"FAQ": "pages/text.md"},
        }
    )
    assert list(checkout.task.phases.values_list("name", "quota")) == [("Test", 3), ("Practice", 10)]
    assert (checkout.task.terms, checkout.task.pages.get().body) == ("Text", "Text")

    checkout.push({})
    assert checkout.task.phases.count() == 2
    checkout.push({"phases": {"Test": {}}, "terms": None, "pages": {}})
    assert (checkout.task.phases.get().quota, checkout.task.terms, checkout.task.pages.count()) == (3, "", 0)


def test_push_keeps_changes_made_on_site(scenario, checkout):
    assert checkout.push_quota(15) == 15
    scenario.update_phase(quota=20)
    content.update_task(checkout.user, checkout.task, title="Edited", page="Edited", limits={"time_s": 99})
    phases.save_phase(checkout.user, checkout.task, name="Added", split=checkout.task.splits.get(name="smoke"))
    values = read_site_values(checkout.task)

    notices = checkout.push()
    assert "title; overview; limits > time_s; phases > Test > quota; phases > Added." in notices[0]
    with pytest.raises(PushConflictError, match="phases > Test > quota"):
        checkout.push_quota(16)
    assert read_site_values(checkout.task) == values
    assert checkout.push_quota(16, overwrite=True) == 16
    assert checkout.task.title != "Edited"


def test_random_edits_never_undo_unseen_change(scenario, checkout):
    """The model: a push applies unless the site changed the value since the checkout last had it."""
    rng, file_quota, site_quota, is_unseen = random.Random(1), 10, 10, False
    for action in rng.choices(["site", "pull", "edit", "push"], k=30):
        if action == "site":
            scenario.update_phase(quota=(site_quota := rng.randrange(100, 10_000)))
            is_unseen = True
        elif action == "pull":
            checkout.pull()
            file_quota, is_unseen = site_quota, False
        else:
            file_quota = rng.randrange(4) if action == "edit" else file_quota
            try:
                checkout.push_quota(file_quota)
            except PushConflictError:
                assert is_unseen
            site_quota = site_quota if is_unseen else file_quota
        assert checkout.task.phases.get().quota == site_quota


def test_task_from_before_push_records_keeps_edited_overview(checkout):
    PushRecord.objects.all().delete()
    (checkout.directory / "README.md").write_text("Second")
    assert "Updated the page." in checkout.push()
    content.update_task(checkout.user, checkout.task, page="Edited")
    PushRecord.objects.all().delete()
    with pytest.raises(PushConflictError, match="overview"):
        checkout.push()


def test_disclosure_needs_confirmation(checkout):
    checkout.push({"settings": {"approves_teams": True, "anonymises_teams": True}})
    for hosting, statement in [
        ({"phases": {"Test": {"released": True}}}, "shows live scores"),
        (
            {"phases": {"Test": {"opens_at": "2090-01-01 00:00"}}, "downloads": {"test": {"inputs": True}}},
            "once its first",
        ),
        ({"phases": {"Test": {"opens_at": None}}}, "inputs of “test” can be downloaded now"),
        ({"downloads": {"test": {"truth": True}}}, "the truth of “test”"),
        ({"settings": {"approves_teams": False}}, "without approval"),
        ({"settings": {"anonymises_teams": False}}, "teams' names"),
        ({"settings": {"public_data": True, "data_licence": "CC0-1.0"}}, "anyone can download"),
    ]:
        values = read_site_values(checkout.task)
        with pytest.raises(DisclosureNotAllowedError, match=statement):
            checkout.push(hosting)
        assert read_site_values(checkout.task) == values
        assert statement in " ".join(checkout.push(allow_disclosure=True))
    checkout.push({"phases": {"Test": {"released": False}}, "downloads": {"test": {"truth": False, "inputs": False}}})
    assert not checkout.task.splits.get(name="test").inputs_downloadable


def test_started_download_is_listed_once_and_can_be_postponed(checkout):
    message = " ".join(checkout.push({"downloads": {"test": {"inputs": True}}}, allow_disclosure=True))
    assert "With this bundle, the inputs of “test” can be downloaded now." in message
    assert "With this bundle" not in " ".join(checkout.push({"phases": {"Test": {"opens_at": "2090-01-01 00:00"}}}))


def test_new_task_discloses_only_what_is_confirmed(checkout):
    hosting = {"phases": {"Final": {"split": "test", "released": True}}, "downloads": {"test": {"inputs": True}}}
    (checkout.directory / "hosting.yaml").write_text(yaml.safe_dump(hosting))
    with pytest.raises(DisclosureNotAllowedError):
        create_hosted_task(checkout.user, checkout.directory, slug="new", published=True)

    task, notices = create_hosted_task(checkout.user, checkout.directory, slug="new")

    assert list(task.phases.values_list("name", "released")) == [("Final", False)]
    assert "hides its scores" in notices[-2]
    assert "inputs of “test” can be downloaded" in notices[-1]


def test_invalid_hosting_file_changes_nothing(scenario, checkout):
    scenario.submit()
    values = read_site_values(checkout.task)
    for hosting, message in [
        ({"terms": "splits/test/truth.jsonl"}, "terms: String should match"),
        ({"pages": {"A": "pages/../README.md"}}, "String should match"),
        ({"pages": {"A": "pages/missing.md"}}, "not a regular file"),
        ({"phases": {"Test": {"published": True}}}, "published: Extra inputs"),
        ({"phases": {"Test": {"closes_at": "soon"}}}, "phase “Test”: Invalid value for `closes_at`"),
        ({"phases": {"Test": {"quota": 1}, "New": {}}}, "phase “New”: Invalid value for `split`"),
        ({"phases": {"Renamed": {"split": "test"}}}, "lacks the phase “Test”. This phase has runs"),
        ({"downloads": {"other": {"inputs": True}}}, "`split`"),
        ({"settings": {"resource_classes": ["huge"]}}, "`resource_classes`"),
    ]:
        with pytest.raises(InputError, match=message):
            checkout.push(hosting)
    assert read_site_values(checkout.task) == values


def test_formatted_time_parses_to_same_second():
    rng = random.Random(0)
    for _ in range(500):
        name, zone = rng.choice(["opens_at", "closes_at"]), rng.choice(["UTC", "Europe/Rome", "Asia/Kathmandu"])
        timestamp = datetime(2030, 10, 27, tzinfo=UTC) + timedelta(
            minutes=rng.randrange(180), seconds=rng.choice([0, 1, 59])
        )
        assert (
            parse_phase_time(name, format_phase_time(name, timestamp, zone), zone).replace(microsecond=0) == timestamp
        )


def test_endpoint_needs_allow_disclosure_and_survives_a_round_trip(checkout):
    Endpoint.objects.create(name="llm", url="https://models.example.org/v1", model="small")
    with pytest.raises(DisclosureNotAllowedError, match=r"models\.example\.org sees the hidden inputs"):
        checkout.push({"endpoints": ["LLM"]})
    assert not checkout.task.endpoints.exists()
    with pytest.raises(InputError, match="There is no endpoint “other”"):
        checkout.push({"endpoints": ["other"]}, allow_disclosure=True)
    checkout.push({"endpoints": ["llm"]}, allow_disclosure=True)
    checkout.pull()
    assert yaml.safe_load((checkout.directory / "hosting.yaml").read_text())["endpoints"] == ["llm"]
    assert not any("endpoint" in line for line in checkout.push())

    for slug, is_allowed in (("first", False), ("second", True)):
        task, notices = create_hosted_task(checkout.user, checkout.directory, slug=slug, allow_disclosure=is_allowed)
        assert task.endpoints.exists() is is_allowed
        assert any("endpoint" in notice for notice in notices)
    checkout.push({"endpoints": []})
    assert not checkout.task.endpoints.exists()


def test_edition_applies_hosting_over_the_copied_settings(checkout, scenario):
    scenario.update_phase(quota=3, free_failures=1)
    content.save_page(checkout.user, checkout.task, None, title="Rules", body="Be fair.")
    hosting = {
        "settings": {"contact_email": "next@example.org"},
        "phases": {"Test": {"quota": 7, "closes_at": "2090-05-31 23:59"}, "Practice": {"split": "smoke"}},
        "downloads": {"test": {"truth": True}},
    }
    (checkout.directory / "hosting.yaml").write_text(yaml.safe_dump(hosting))
    with pytest.raises(DisclosureNotAllowedError, match="the truth of “test” can be downloaded"):
        create_edition(checkout.user, checkout.task, checkout.directory, slug="next")
    assert Task.objects.count() == 1

    task, _ = create_edition(checkout.user, checkout.task, checkout.directory, slug="next", allow_disclosure=True)
    phase = task.phases.get(name="Test")
    assert (phase.quota, phase.free_failures, phase.closes_at.year) == (7, 1, 2090)
    assert (task.contact_email, task.pages.get().title, task.phases.count()) == ("next@example.org", "Rules", 2)
    hosting["phases"]["Test"]["quota"] = 8
    (checkout.directory / "hosting.yaml").write_text(yaml.safe_dump(hosting))
    update_from_bundle(checkout.user, task, checkout.directory)
    assert task.phases.get(name="Test").quota == 8


@pytest.mark.parametrize(("key", "hint"), [("settings", "`key: value` lines"), ("endpoints", "a list such as")])
def test_section_without_a_value_names_what_it_takes(key, hint):
    with pytest.raises(InputError, match=f"{key}: expected {hint}"):
        parse_hosting({key: None})
