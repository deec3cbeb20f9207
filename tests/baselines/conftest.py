import json
from functools import cache

import pytest

from tests.support.synthetic_tasks import create_community_bundle, create_keyword_bundle
from tests.support.tiny_models import save_tiny_model


@pytest.fixture
def task_directory(tmp_path):
    """A directory with training files and items.

    Only the shots contain "Hammer", and dev.jsonl contradicts the rest.
    """
    files = {
        "train.jsonl": [{"text": "an apple", "label": "fruit"}, {"text": "a drill", "label": "tool"}],
        "shots.jsonl": [{"text": "der Hammer", "label": "tool"}, {"text": "die Birne", "label": "fruit"}],
        "dev.jsonl": [{"text": "apple", "label": "tool"}] * 9,
        "items.jsonl": [{"id": "a", "text": "apple"}, {"id": "b", "text": "Hammer"}],
    }
    for name, records in files.items():
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return tmp_path


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def tiny_roberta(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("roberta"), "xlm-roberta")


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("gpt2"), "gpt2")


@pytest.fixture(scope="session")
def get_tiny_model(tmp_path_factory):
    """A function that returns the directory of a tiny model of a family."""
    return cache(lambda family, **options: save_tiny_model(tmp_path_factory.mktemp(family), family, **options))


@pytest.fixture(scope="session")
def keyword_bundle(tmp_path_factory):
    return create_keyword_bundle(tmp_path_factory.mktemp("keywords"))


@pytest.fixture(scope="session")
def community_bundle(tmp_path_factory):
    return create_community_bundle(tmp_path_factory.mktemp("communities"))


@pytest.fixture(scope="module")
def float32_precision():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BLINDRUN_PRECISION", "float32")
        yield
