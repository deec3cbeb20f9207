from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from blindrun_runners.cache.hub import fetch_model
from tests.support.hub import COMMIT, FILES, MODEL, run_private_hub


@pytest.fixture
def downloaded_paths(monkeypatch):
    extra_files = {"model.onnx": b"again", "1_Pooling/config.json": b"{}", "2_Dense/pytorch_model.bin": b"a head"}
    with run_private_hub(FILES | extra_files) as (environment, downloads):
        endpoint = environment["HF_ENDPOINT"]
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
        monkeypatch.setattr(
            "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE",
            endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        )
        yield downloads


def test_fetched_model_has_one_weight_format_and_all_subdirectories(downloaded_paths, tmp_path):
    fetch_model(MODEL, COMMIT, tmp_path / "models--some--model")
    snapshot = Path(snapshot_download(MODEL, cache_dir=tmp_path, local_files_only=True))
    files = {path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()}
    assert files == {"config.json", "model.safetensors", "1_Pooling/config.json", "2_Dense/pytorch_model.bin"}


def test_download_can_be_aborted_between_files(downloaded_paths, tmp_path):
    def abort_after_first_file(_):
        if downloaded_paths:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fetch_model(MODEL, COMMIT, tmp_path, on_size=abort_after_first_file)
    assert len(downloaded_paths) == 1
