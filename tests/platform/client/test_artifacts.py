import gzip

import pytest

from blindrun.client.artifacts import detect_kind
from blindrun_tasks.errors import InputError
from tests.support.images import build_tar, make_member


def test_kind_is_detected_from_content(tmp_path, archive, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "image": gzip.compress(archive.read_bytes(), 1),
        "system/Dockerfile": b"FROM scratch",
        "output.tar": build_tar([make_member("predictions.csv", "id,label")]),
        "output/P.CSV": b"id,label",
        "bare": b"id,label",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    names = ["image", "system", "system/Dockerfile", "org/name:1", "output.tar", "output", "output/P.CSV", "bare"]
    assert [detect_kind(name, "both", 2**30) for name in names] == ["image"] * 4 + ["predictions"] * 4
    for name, accepts, message in [("typo.csv", "both", "no file"), ("output", "image", "no Dockerfile")]:
        with pytest.raises(InputError, match=message):
            detect_kind(name, accepts, 2**30)


def test_source_file_is_rejected_with_hint(tmp_path):
    (tmp_path / "system.py").write_text("print()")
    with pytest.raises(InputError, match="Submit the directory"):
        detect_kind(str(tmp_path / "system.py"), "image", 1000)
