"""Who can download a task's data, and what each download contains."""

import io
import zipfile

import pytest
from django.utils import timezone

from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.models import Task
from blindrun.services.images.registration import add_image
from blindrun.services.submissions.creation import submit
from blindrun.services.tasks import downloads
from blindrun.services.teams import membership
from blindrun_tasks.bundle import check_bundle, open_bundle
from tests.support.downloads import read_download


def list_zip_members(download):
    return zipfile.ZipFile(io.BytesIO(read_download(download))).namelist()


def test_download_requires_team_approval_and_current_terms(scenario, archive):
    Task.objects.update(terms="Do not pass it on.", approves_teams=True, restricts_data=True)
    task = Task.objects.get()
    with pytest.raises(RuleViolationError, match="Form or join"):
        downloads.open_training_data(scenario.non_member, task)
    with pytest.raises(RuleViolationError, match="Accept the task's terms"):
        membership.create_team(scenario.non_member, task, name="New")
    unapproved_team = membership.create_team(scenario.non_member, task, name="New", accepts_terms=True)
    with pytest.raises(RuleViolationError, match="approved"):
        downloads.open_training_data(scenario.non_member, task)
    with pytest.raises(RuleViolationError, match="not approved"):
        submit(
            scenario.non_member,
            unapproved_team,
            scenario.phase,
            add_image(scenario.non_member, unapproved_team, archive),
            command="run",
        )
    with pytest.raises(RuleViolationError, match="terms have changed"):
        downloads.open_training_data(scenario.owner, task)
    membership.accept_terms(scenario.owner, task)
    assert list_zip_members(downloads.open_training_data(scenario.owner, task)) == ["train.jsonl"]


def test_inputs_and_truth_are_shared_separately_once_phase_opens(scenario):
    split = scenario.phase.split
    for download in (downloads.open_split_inputs, downloads.open_split_truth):
        with pytest.raises(NotFoundError):
            download(scenario.owner, split)
    split.inputs_downloadable = True
    assert list_zip_members(downloads.open_split_inputs(scenario.owner, split)) == ["items.jsonl"]
    with pytest.raises(NotFoundError):
        downloads.open_split_truth(scenario.owner, split)
    scenario.update_phase(opens_at=timezone.now().replace(year=3000, day=1))
    with pytest.raises(NotFoundError):
        downloads.open_split_inputs(scenario.owner, split)


@pytest.mark.parametrize(("role", "splits"), [("owner", ["smoke"]), ("organiser", ["smoke", "test"])])
def test_downloaded_bundle_is_valid_and_has_only_permitted_splits(scenario, tmp_path, role, splits):
    (tmp_path / "bundle.zip").write_bytes(
        read_download(downloads.open_bundle_archive(getattr(scenario, role), scenario.task))
    )
    with open_bundle(tmp_path / "bundle.zip") as bundle:
        check_bundle(bundle)
        assert sorted(path.name for path in (bundle.root / "splits").iterdir()) == splits
