"""Downloads without a team or an account."""

import pytest

from blindrun.isolation import calls
from blindrun.models import Split, Task
from blindrun.services.tasks.content import update_task
from tests.platform.safety.test_route_permissions import extract_text
from tests.support.bundles import SECRET

PUBLIC_FILES = ("train.zip", "starter-kit.zip", "bundle.zip", "smoke/inputs.zip", "smoke/truth.zip")
TEST_FILES = ("test/inputs.zip", "test/truth.zip")


def download_files(client):
    """Return the text of each file that `client` gets, after checking that the page and the API agree."""
    texts = {}
    for name in (*PUBLIC_FILES, *TEST_FILES):
        responses = [client.get(f"{prefix}/tasks/yes-no/data/{name}") for prefix in ("", "/api")]
        page_text, api_text = (extract_text(response.getvalue()) * response.streaming for response in responses)
        assert page_text == api_text
        if page_text:
            texts[name] = page_text
    return texts


@pytest.fixture
def public_task(scenario):
    update_task(scenario.organiser, scenario.task, public_data=True, data_licence="cc-by-4.0", data_notice="Cite *it*.")
    return scenario.task


def test_data_is_private_by_default(scenario, client):
    assert download_files(client) == {}
    assert client.get("/api/tasks/yes-no/data/train.zip").status_code == 401


@pytest.mark.parametrize("signed_in", [False, True])
def test_split_with_hidden_labels_is_never_public(scenario, public_task, client, signed_in):
    Split.objects.update(inputs_downloadable=True, truth_downloadable=True)
    if signed_in:
        client.force_login(scenario.non_member)
    texts = download_files(client)
    assert tuple(texts) == PUBLIC_FILES
    assert SECRET not in "".join(texts.values())
    assert "DATA_LICENCE.md\n# The licence of the data\n\nCC-BY-4.0" in texts["starter-kit.zip"]
    page = client.get("/tasks/yes-no/data/").text
    assert all(text in page for text in ("spdx.org/licenses/CC-BY-4.0.html", "<em>it</em>", "smoke/inputs.zip"))
    assert "test/inputs.zip" not in page
    client.force_login(scenario.owner)
    assert SECRET in extract_text(client.get("/tasks/yes-no/data/bundle.zip").getvalue())


def test_retired_split_is_public_only_if_shared_and_draft_is_private(public_task, client):
    Split.objects.update(retired=True)
    assert client.get("/tasks/yes-no/data/test/inputs.zip").status_code == 404
    Split.objects.update(inputs_downloadable=True)
    assert tuple(download_files(client)) == (*PUBLIC_FILES, "test/inputs.zip")
    Task.objects.update(published=False)
    assert download_files(client) == {}


def test_only_one_public_bundle_is_packed_at_a_time(scenario, public_task, client, monkeypatch):
    monkeypatch.setattr(calls, "LOCK_TIMEOUT_S", 0)
    with calls.limit_concurrency(f"public-data-{public_task.pk}"):
        assert client.get("/api/tasks/yes-no/data/bundle.zip").status_code == 429
        client.force_login(scenario.owner)
        assert client.get("/api/tasks/yes-no/data/bundle.zip").getvalue().startswith(b"PK")
