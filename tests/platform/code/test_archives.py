"""Which files are submitted from a directory, a zip or a commit."""

import json
import stat
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun.client.artifacts import detect_kind
from blindrun.client.code import open_code
from blindrun.code.archives import MARKER, REMOVED_LIST, CodeFiles, normalise_code_zip, write_code_zip
from blindrun_tasks.errors import InputError
from tests.support.package_index import build_zip, write_files

PROJECT = {
    "main.py": "print(1)",
    "model/weights.bin": "1",
    "model/.gitignore": "*.tmp\n",
    ".gitignore": "*.bin\n/data/\n",
    ".blindrunignore": "!model/weights.bin\n!.env\nnotes.md\n",
    ".dockerignore": "bundle\n",
    "model/bundle": "only the top-level one is ignored",
}
IGNORED = dict.fromkeys(
    [".env", ".git/config", "any-name/pyvenv.cfg", "any-name/lib/x.py", "__pycache__/main.pyc", "data/train.csv"], "x"
) | dict.fromkeys(["other.bin", "model/a.tmp", "notes.md", "bundle/task.yaml"], "x")


def read_code(source, git_ref="", max_bytes=10_000):
    with open_code(str(source), git_ref, max_bytes=max_bytes) as code:
        return {name: path.read_text() for name, path in code.files.items()}, code.git_commit


def run_git(directory, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=directory, text=True).strip()


def test_directory_and_its_zip_omit_the_same_files(tmp_path):
    assert read_code(write_files(tmp_path / "project", PROJECT | IGNORED)) == (PROJECT, "")
    members = {f"project/{name}": content for name, content in (PROJECT | IGNORED).items()}
    (tmp_path / "code.zip").write_bytes(build_zip(members | {"__MACOSX/project/._main.py": "x"}))
    assert read_code(tmp_path / "code.zip") == (PROJECT, "")


def test_rules_of_enclosing_repository_apply_unless_they_ignore_the_directory(tmp_path):
    write_files(tmp_path, {".git/info/exclude": "*.log", ".gitignore": "*.key\n/scratch"})
    files = {"main.py": "", "a.key": "", "a.log": ""}
    assert read_code(write_files(tmp_path / "system", files))[0] == {"main.py": ""}
    assert read_code(write_files(tmp_path / "scratch/system", files))[0] == files


def test_link_is_copied_only_if_it_stays_in_the_directory(tmp_path):
    project = write_files(tmp_path / "project", {"main.py": "1"})
    (project / "alias.py").symlink_to("main.py")
    assert read_code(project)[0] == {"alias.py": "1", "main.py": "1"}
    (project / "outside").symlink_to(write_files(tmp_path, {"private": "x"}) / "private")
    with pytest.raises(InputError, match=r"outside.* link"):
        read_code(project)


def test_size_error_names_the_largest_file(tmp_path):
    with pytest.raises(InputError, match=r"limit is 100\..*large\.bin"):
        read_code(write_files(tmp_path, {"main.py": "1", "large.bin": "x" * 100}), max_bytes=100)


def create_link_member():
    member = zipfile.ZipInfo("link")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_zip({"../main.py": ""}), "outside the archive"),
        (build_zip({"/main.py": ""}), "outside the archive"),
        (build_zip({create_link_member(): "main.py"}), "is a link"),
        (build_zip({"main.py": "0" * 1_000_000}), "more than 10,000 bytes"),
        (build_zip({f"{index}.py": "" for index in range(10_002)}), "files"),
        (build_zip({"a": "", "a/b.py": ""}), "twice"),
        (build_zip({".wh.main.py": ""}), "cannot be stored"),
        (build_zip({}), "no files"),
        (build_zip({"main.py": ""})[:-10], "not a complete zip"),
        (b"print(1)", "must be a zip"),
    ],
    ids=range(10),
)
def test_invalid_zip_is_rejected(tmp_path, content, message):
    (tmp_path / "code.zip").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_code(tmp_path / "code.zip")


def test_commit_has_committed_files_only(tmp_path):
    committed = {"src/main.py": "1", "src/forced.bin": "2", "src/.gitignore": "*.bin"}
    repository = write_files(tmp_path / "repository", committed)
    for arguments in ("init -q", "add -f .", "commit -qm first", "tag -a v1 -m v1"):
        run_git(repository, *arguments.split())
    commit = run_git(repository, "rev-parse", "HEAD")
    write_files(repository, {"src/main.py": "uncommitted", "untracked.py": ""})
    assert read_code(repository, "v1") == read_code(repository.as_uri(), "v1") == (committed, commit)
    assert read_code(repository / "src", "HEAD") == ({name[4:]: text for name, text in committed.items()}, commit)
    for source, git_ref, message in [
        (repository, "v2", "no commit"),
        (repository, "--all", "a tag"),
        ("x", "v1", "URL"),
    ]:
        with pytest.raises(InputError, match=message):
            read_code(source, git_ref)
    run_git(repository, "update-index", "--add", "--cacheinfo", f"160000,{commit},library")
    run_git(repository, "commit", "-qm", "second")
    with pytest.raises(InputError, match=r"submodule.*library"):
        read_code(repository, "HEAD")


def is_tree(files):
    return not any(other.startswith(f"{name}/") for name in files for other in files)


NAMES = st.sampled_from(["a", "a/b.py", "a/c/d", "é.py", "main.py"])
TREES = st.dictionaries(NAMES, st.sampled_from(["", "1", "2"]), min_size=1).filter(is_tree)


@settings(max_examples=30)
@given(TREES, TREES)
def test_delta_gives_the_same_archive_as_a_complete_upload(old_files, new_files):
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)

        def write_zip(name, files, removed_names=()):
            directory = write_files(root / name, files)
            code = CodeFiles({name: directory / name for name in files})
            write_code_zip(code, root / f"{name}.zip", removed_names=removed_names)
            return root / f"{name}.zip"

        changes = dict(new_files.items() - old_files.items())
        delta = write_zip("delta", changes, sorted(old_files.keys() - new_files.keys()))
        normalise_code_zip(delta, root / "result.zip", max_bytes=1000, base=write_zip("old", old_files))
        assert (root / "result.zip").read_bytes() == write_zip("new", new_files).read_bytes()


@pytest.mark.parametrize("files", [{REMOVED_LIST: "{"}, {REMOVED_LIST: json.dumps([[]])}, {"main.py/a": ""}])
def test_delta_that_does_not_fit_its_base_is_rejected(tmp_path, files):
    write_files(tmp_path, {"base": build_zip({"main.py": ""}), "delta": build_zip(files, comment=MARKER.encode())})
    with pytest.raises(InputError, match="does not fit"):
        normalise_code_zip(tmp_path / "delta", tmp_path / "result", max_bytes=1000, base=tmp_path / "base")


@pytest.mark.parametrize(
    ("names", "accepts", "has_docker", "expected"),
    [
        ("system.py requirements.txt tracks.json", "both", True, "code"),
        ("src/system.py", "image", True, "code"),
        ("system.py predictions.csv", "image", True, "code"),
        ("system.py predictions.csv", "both", True, "predictions"),
        ("predictions.csv .venv/pyvenv.cfg .venv/x.py", "both", True, "predictions"),
        ("system.py answers.npz", "both", True, "predictions"),
        ("system.py answers", "predictions", True, "predictions"),
        ("system.py Dockerfile", "both", True, "image"),
        ("system.py Dockerfile", "both", False, "code"),
    ],
)
def test_kind_of_directory(tmp_path, monkeypatch, names, accepts, has_docker, expected):
    monkeypatch.setattr("shutil.which", lambda name: name if has_docker else None)
    assert detect_kind(str(write_files(tmp_path, dict.fromkeys(names.split(), ""))), accepts, 1000) == expected
