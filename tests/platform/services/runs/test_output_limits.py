"""No change to a task may leave a split whose predictions cannot fit the limits."""

import shutil

import pytest
import yaml

from blindrun.core.errors import RuleViolationError
from blindrun.models import ResourceClass, User
from blindrun.services.runs.resources import offer_resources, save_resource_class
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.content import update_task
from blindrun.services.tasks.creation import create_task
from blindrun.services.tasks.splits import add_test_set
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.pan import format_feed
from blindrun_tasks.scoring import load_truth
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.validation.output_requirements import compute_output_limits
from tests.support.bundles import write_lines
from tests.tasks.pan_files import generate_author_id, read_hidden_labels, write_release


@pytest.fixture(scope="module")
def profiling_bundle(tmp_path_factory):
    """A profiling bundle with 300 hidden authors in two languages, whose output is 302 files and directories."""
    directory = tmp_path_factory.mktemp("profiling")
    write_release(directory / "release", {"en": 200, "es": 200})
    prepare("pan21", directory / "release", directory / "bundle", Options(test_share=0.75))
    assert len(read_hidden_labels(directory / "bundle")) == 300
    return directory / "bundle"


@pytest.fixture
def copy_bundle(profiling_bundle, tmp_path):
    def copy_bundle(name, *, with_test=True, **limits):
        root = shutil.copytree(profiling_bundle, tmp_path / name)
        spec = yaml.safe_load((root / "task.yaml").read_text())
        spec["limits"] |= limits
        if not with_test:
            del spec["splits"]["test"]
        (root / "task.yaml").write_text(yaml.safe_dump(spec))
        return root

    return copy_bundle


@pytest.fixture
def organiser(db):
    ResourceClass.objects.get_or_create(name="standard")
    return User.objects.create_superuser("organiser@example.org")


def test_limit_must_cover_authors_and_language_directories(organiser, copy_bundle):
    with pytest.raises(InputError, match=r"`limits.output_files` is 301, .* at least 302"):
        create_task(organiser, copy_bundle("low", output_files=301))
    assert create_task(organiser, copy_bundle("exact", output_files=302))[0].spec.limits.output_files == 302


def test_default_limit_grows_for_10000_authors(organiser, copy_bundle, tmp_path):
    root, labels = copy_bundle("large"), {generate_author_id(index): str(index % 2) for index in range(10_000)}
    shutil.rmtree(input_directory := root / "splits/test/input")
    (input_directory / "en").mkdir(parents=True)
    for author in labels:
        (input_directory / f"en/{author}.xml").write_text(format_feed("en", [author]))
    truth_lines = ({"id": author, "label": label, "lang": "en"} for author, label in sorted(labels.items()))
    write_lines(root / "splits/test/truth.jsonl", truth_lines)

    task = create_task(organiser, copy_bundle("smoke", with_test=False))[0]
    assert task.spec.limits.output_files == 10_000
    assert "raised to 20,002" in " ".join(add_test_set(organiser, task, root, name="test")[1])
    assert task.spec.limits.output_files == 20_002
    update_from_bundle(organiser, task, tmp_path / "smoke")
    assert task.spec.limits.output_files == 20_002
    with open_bundle(root) as bundle:
        assert compute_output_limits(load_truth(bundle.spec, bundle.split_dir("test"))).output_files == 20_002


def test_limits_below_split_requirements_are_rejected(organiser, profiling_bundle, copy_bundle):
    task = create_task(organiser, profiling_bundle)[0]
    for limits in ({"output_files": 301}, {"memory_mb": 1}):
        with pytest.raises(InputError, match="no system could pass"):
            update_task(organiser, task, limits=limits)
    with pytest.raises(InputError, match="no system could pass"):
        update_from_bundle(organiser, task, copy_bundle("smoke", with_test=False, output_files=301))
    with pytest.raises(RuleViolationError, match="“standard” has 1 MB of memory"):
        save_resource_class(organiser, "standard", memory_mb=1)
    save_resource_class(organiser, "tiny", memory_mb=1)
    with pytest.raises(RuleViolationError, match="“tiny” has 1 MB of memory"):
        offer_resources(organiser, task, classes=[ResourceClass.objects.get(name="tiny")], models=[])
    assert task.resource_classes.count() == 0
    assert ResourceClass.objects.get(name="standard").memory_mb is None
