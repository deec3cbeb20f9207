"""Every organiser or admin service rejects other users before it writes a row, takes a lock or stores a file."""

import inspect
import pkgutil
import re
import shutil
import uuid
from annotationlib import Format
from contextlib import contextmanager
from datetime import datetime
from importlib import import_module
from pathlib import Path

import pytest
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.test.utils import CaptureQueriesContext

from blindrun import services
from blindrun.export import jobs, snapshot
from blindrun.models import (
    Announcement,
    Page,
    Phase,
    Post,
    ResourceClass,
    ResultsVersion,
    Run,
    Split,
    SplitRevision,
    Submission,
    Task,
    Team,
    User,
)
from blindrun.services import audit, tokens
from blindrun.services.code.uploads import register_build, store_code
from blindrun.services.images import registration, uploads
from blindrun.services.moderation import decisions
from blindrun.services.moderation.submissions import disqualify_submission
from blindrun.services.questions import posting
from blindrun.services.submissions import details, final_selection, preview, publication
from blindrun.services.submissions.creation import cancel_submission, submit
from blindrun.services.tasks import downloads
from blindrun.services.tasks.creation import create_task
from blindrun.services.tasks.data_versions import DataChange
from blindrun.services.tasks.site_values import Values
from blindrun.services.team_models.management import delete_model
from blindrun.services.team_models.uploads import add_model, receive_bytes, register_model
from blindrun.services.teams import membership
from blindrun.services.usage import deletion
from blindrun_tasks.spec import BaselineSpec, TaskSpec
from blindrun_tasks.spec.hosting import Hosting

# Any other public function whose first parameter is `user` is tested, so a new service is covered by default.
PARTICIPANT_MODULES = {deletion, downloads, final_selection, membership, preview, registration, tokens, uploads}
PARTICIPANT_MODULES |= {posting}
PARTICIPANT_SERVICES = {
    details.update_details,
    publication.publish_system,
    publication.withdraw_system,
    add_model,
    delete_model,
    receive_bytes,
    register_model,
    register_build,
    store_code,
    cancel_submission,
    submit,
}
HELPER_MODULES = {audit, decisions}  # a service calls these after its own check
READ_ONLY_SQL = re.compile(r"(SELECT|SAVEPOINT|RELEASE|ROLLBACK)\b(?!.* FOR (NO KEY )?UPDATE)", re.DOTALL)


def find_organiser_services():
    modules = [import_module(info.name) for info in pkgutil.walk_packages(services.__path__, f"{services.__name__}.")]
    return [
        function
        for module in [*modules, jobs, snapshot]
        if module not in PARTICIPANT_MODULES | HELPER_MODULES
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_") and function not in PARTICIPANT_SERVICES
        if list(inspect.signature(function, annotation_format=Format.STRING).parameters)[:1] == ["user"]
    ]


@pytest.fixture
def arguments_by_type(scenario, bundle, tmp_path):
    """An argument for each parameter type of the services. All records belong to the scenario's task."""
    new_bundle = shutil.copytree(bundle, tmp_path / "bundle")
    (new_bundle / "train" / "nonce.txt").write_text(uuid.uuid4().hex)  # or its blobs would already be stored
    submission = scenario.submit()
    page = Page.objects.create(task=scenario.task, title="Rules", body="Text")
    return {
        Announcement: Announcement.objects.create(task=scenario.task, title="News", body="Text"),
        BaselineSpec: BaselineSpec(name="constant", system="constant"),
        Page: page,
        Page | None: page,
        Hosting: Hosting(),
        Path: new_bundle,
        Phase: scenario.phase,
        Post: scenario.task.posts.create(title="Question", body="Text"),
        ResultsVersion: scenario.phase.results_versions.create(number=1, authors=[]),
        Run: submission.runs.get(),
        Split: scenario.phase.split,
        SplitRevision: scenario.phase.split.revision,
        Submission: submission,
        Task: scenario.task,
        Task | None: scenario.task,
        TaskSpec: scenario.task.spec,
        DataChange: None,
        Team: scenario.team,
        User: scenario.teammate,
        Values: {},
        bool: True,
        datetime | None: None,
        int: 1,
        list[ResourceClass]: [],
        list[str]: [],
        str: "extra",
    }


def call_service(service, user, arguments_by_type):
    """Call `service` as `user`, with an argument for each of its other required parameters."""
    arguments = {
        parameter.name: arguments_by_type[parameter.annotation]
        for parameter in list(inspect.signature(service).parameters.values())[1:]
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
    }
    service(user, **arguments)


@contextmanager
def record_writes():
    """Yield two lists, which receive the block's writing or locking queries and its new files when it ends."""
    queries, files = [], []
    existing_files = set(Path(settings.HOME).rglob("*"))
    with CaptureQueriesContext(connection) as captured:
        yield queries, files
    queries += [query["sql"] for query in captured if not READ_ONLY_SQL.match(query["sql"])]
    files += set(Path(settings.HOME).rglob("*")) - existing_files


@pytest.mark.parametrize("service", find_organiser_services(), ids=lambda service: service.__name__)
def test_service_rejects_non_organiser_before_any_write(scenario, arguments_by_type, service):
    other_task = Task.objects.create(slug="other", title="Other", spec_data=scenario.task.spec_data)
    other_task.organisers.add(scenario.non_member)
    for user in (scenario.owner, scenario.non_member):
        with record_writes() as (queries, files), pytest.raises(PermissionDenied):
            call_service(service, user, arguments_by_type)
        assert queries == []
        assert files == []


def test_discovery_finds_plain_and_decorated_services():
    assert {create_task, disqualify_submission} <= set(find_organiser_services())


def test_record_writes_detects_rows_and_files_of_permitted_call(scenario, arguments_by_type):
    with record_writes() as (queries, files):
        create_task(scenario.organiser, arguments_by_type[Path], slug="second")
    assert any(query.startswith("INSERT") for query in queries)
    assert any(path.is_file() for path in files)


def test_record_writes_detects_row_lock(scenario):
    with record_writes() as (queries, _):
        membership.lock_team(scenario.team.pk)
    assert len(queries) == 1
