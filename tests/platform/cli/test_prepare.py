"""The `prepare` commands, run in a subprocess."""

import subprocess
import sys

from blindrun_tasks.bundle import open_bundle


def run_prepare(directory, command_line):
    command = [sys.executable, "-m", "blindrun", "prepare", *command_line.split()]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_prepare_table_writes_zip_and_prints_report(tmp_path):
    rows = "".join(f"größe {index};{'HOF' if index % 2 else 'NOT'};de\n" for index in range(50))
    (tmp_path / "posts.csv").write_text(f"Export\nTweet;Task 1;Lang\n{rows}", encoding="cp1252")
    process = run_prepare(
        tmp_path, "table posts.csv --text tweet --label task_1 --positive hof --slice lang --encoding cp1252 -o b.zip"
    )
    assert process.returncode == 0, process.stderr
    assert "10 items  (HOF: 5, NOT: 5)" in process.stdout
    assert "skipped 1 row above the header" in process.stdout
    with open_bundle(tmp_path / "b.zip") as bundle:
        assert bundle.spec.title == "posts"
        assert bundle.spec.positive == "HOF"
        assert bundle.spec.slices == ["lang"]
        assert "größe" in (bundle.train_dir / "train.jsonl").read_text(encoding="utf-8")


def test_invalid_corpus_prints_one_error_and_writes_no_bundle(tmp_path):
    process = run_prepare(tmp_path, "xhate999 . -o b")
    assert process.returncode == 1
    assert process.stdout == ""
    assert len(process.stderr.splitlines()) == 1
    assert "--download" in process.stderr
    assert not list(tmp_path.iterdir())
