"""Uploaded models for the standard scenario."""

from blindrun.services.team_models.uploads import add_model
from blindrun.storage import blobs
from tests.support.images import build_tar, make_member

MODEL_FILES = {"config.json": "{}", "weights/model.safetensors": "weights"}


def build_model_archive(files=MODEL_FILES):
    return build_tar(make_member(name, content) for name, content in files.items())


def add_test_model(scenario, name="tuned", files=MODEL_FILES):
    """Upload `files` (content by path) as the model `name` of the scenario's team, and return it."""
    with blobs.create_scratch_directory() as directory:
        (directory / "model.tar").write_bytes(build_model_archive(files))
        return add_model(scenario.owner, scenario.team, name, directory / "model.tar")
