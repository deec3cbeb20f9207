"""Tasks and runners may not import each other, so each has a copy of `write_atomically`."""

import inspect

import pytest

from blindrun_runners import atomic_write
from blindrun_tasks.formats.writers import write_atomically


def test_copies_are_identical():
    assert inspect.getsource(atomic_write.write_atomically) == inspect.getsource(write_atomically)


def test_file_is_replaced_only_when_block_ends(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
        assert temporary_path.parent.stat().st_mode & 0o777 == 0o700
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_failure_keeps_old_file_and_removes_temporary_file(tmp_path):
    def write_and_fail():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("new")
            raise KeyboardInterrupt

    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_missing_parents_are_created(tmp_path):
    with write_atomically(path := tmp_path / "a/b/file") as temporary_path:
        temporary_path.write_text("new")
    assert path.read_text() == "new"


def test_fixed_work_directory_is_emptied_first(tmp_path):
    (tmp_path / "work/result/stale").mkdir(parents=True)
    with write_atomically(tmp_path / "result", work_directory=tmp_path / "work") as directory:
        directory.mkdir()
    assert list(tmp_path.rglob("*")) == [tmp_path / "result"]
