import shutil

import pytest

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.sources.writers import resources
from blindrun_tasks.sources.writers.feeds import build_profiling_draft, create_author, write_feeds

ROWS = [f"comment number {n} is {'kind' if n % 2 else 'rude'} indeed,{n % 2}" for n in range(200)]


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    (path := tmp_path / "corpus/data.csv").write_text("\n".join(["text,label", *ROWS]))
    return path


@pytest.fixture
def lexicon(tmp_path):
    (tmp_path / "lexicon/de/.git").mkdir(parents=True)
    for name in ("de/words.txt", "de/.git/config", ".env"):
        (tmp_path / "lexicon" / name).write_text("rude\n")
    return tmp_path / "lexicon"


def list_resources(bundle):
    with open_bundle(bundle) as opened:
        directory = opened.train_dir / "resources"
        return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if not path.is_dir())


def test_resources_are_copied_without_hidden_files_or_links_and_a_bias_task_keeps_them(corpus, lexicon, tmp_path):
    (lexicon / "link.csv").symlink_to(corpus)
    (lexicon / "directory").symlink_to(corpus.parent)
    (vectors := tmp_path / "vectors.vec").write_text("rude 1 0\n")
    (tmp_path / "keywords.txt").write_text("comment\n")
    prepare("table", corpus, tmp_path / "a.zip", Options(resources=(lexicon, lexicon), positive=("1",)))
    assert list_resources(tmp_path / "a.zip") == ["lexicon/de/words.txt"]
    prepare(
        "bias", tmp_path / "a.zip", tmp_path / "b", Options(keywords=tmp_path / "keywords.txt", resources=(vectors,))
    )
    assert list_resources(tmp_path / "b") == ["lexicon/de/words.txt", "vectors.vec"]


def test_profiling_bundle_includes_resources(lexicon, tmp_path):
    authors = [create_author([f"post {n}"], str(n % 2), "en") for n in range(8)]
    for number, author in enumerate(authors):
        author.group = str(number)
    write_feeds(build_profiling_draft("Title", "", authors, [], Options(resources=(lexicon,))), tmp_path / "bundle")
    assert list_resources(tmp_path / "bundle") == ["lexicon/de/words.txt"]


@pytest.mark.parametrize("public_labels", [False, True])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("directory", "contains the task's input data"),
        ("copy", "is a copy of"),
        ("converted", "texts of the split 'test'"),
    ],
)
def test_corpus_is_rejected_as_resource(corpus, lexicon, tmp_path, mistake, message, public_labels):
    if mistake == "copy":
        shutil.copy(corpus, lexicon / "more.bin")
    elif mistake == "converted":
        (lexicon / "more.tsv").write_text("\n".join(ROWS).replace(",", "\t"))
    options = Options(resources=(corpus.parent if mistake == "directory" else lexicon,), public_labels=public_labels)
    with pytest.raises(InputError, match=message):
        prepare("table", corpus, tmp_path / "bundle", options)
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("names", "output", "message"),
    [
        (["missing"], "bundle", "does not exist"),
        (["lexicon/.env"], "bundle", "no file to copy"),
        (["lexicon/de", "DE"], "bundle", "Two resources"),
        (["lexicon"], "lexicon/bundle", "inside the resource"),
        (["DE", "lexicon"], "bundle", "would exceed it"),
    ],
)
def test_invalid_resource_is_rejected(corpus, lexicon, tmp_path, monkeypatch, names, output, message):
    monkeypatch.setattr(resources, "MAX_BUNDLE_BYTES", 100_000)
    (tmp_path / "DE").write_text("word\n" * 20_000)
    with pytest.raises(InputError, match=message):
        prepare("table", corpus, tmp_path / output, Options(resources=tuple(tmp_path / name for name in names)))
