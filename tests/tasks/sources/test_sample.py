import shutil

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from blindrun_baselines.cli import main
from blindrun_baselines.files import read_items
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.demo import get_demo_writers
from blindrun_tasks.spec import SMALL_BASELINES
from tests.tasks.bundles import load_test_truth, read_lines, write_lines


def test_sample_is_marked_synthetic_and_is_partly_learnable(tmp_path):
    root = tmp_path / "b"
    assert get_demo_writers(None)["sample"](root).notices == []
    truth = load_test_truth(root)
    assert "invented" in truth.spec.title
    assert "synthetic" in (root / "README.md").read_text()

    train = read_lines(root / "train/train.jsonl") + read_lines(root / "train/shots.jsonl")
    items = read_lines(root / "splits/test/input/items.jsonl")
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model.fit([line["text"] for line in train], [line["label"] for line in train])
    labels = model.predict([item["text"] for item in items])
    predictions = write_lines(tmp_path / "p", [item | {"label": y} for item, y in zip(items, labels, strict=True)])
    _, low, high = score(truth, predictions)[0].metrics["macro_f1"]
    assert 0.5 < low < high < 0.95


@pytest.mark.parametrize(("slug", "metric"), [("sample-profiling", "mean_accuracy"), ("sample-bias", "bias_auc")])
def test_profiling_and_bias_samples_are_marked_synthetic_and_rank_baselines(tmp_path, slug, metric):
    get_demo_writers(None)[slug](root := tmp_path / "b")
    truth = load_test_truth(root)
    assert "invented" in truth.spec.title
    assert "synthetic" in (root / "README.md").read_text()
    values = {}
    for name in SMALL_BASELINES:
        path_flags = ["--train", root / "train", "-i", root / "splits/test/input", "-o", tmp_path / name]
        main([name, "--set", f"positive={truth.spec.positive}", *map(str, path_flags)])
        values[name] = score(truth, tmp_path / name)[0].metrics[metric].value
    assert truth.spec.tracks[0].metrics[0] == metric
    assert values.pop("constant") == pytest.approx(0.5, abs=0.02)
    assert all(0.6 < value < 1 for value in values.values())


def test_demo_hosts_available_corpora(data_directory, tmp_path):
    assert list(get_demo_writers(data_directory)) == ["xhate999", "composed-spreaders", "hate-bias", "hatecheck-bias"]
    for name in ("tweeteval", "hatecheck"):
        shutil.make_archive(tmp_path / name, "zip", data_directory / name)
    kinds = []
    for slug, write in get_demo_writers(tmp_path).items():
        write(tmp_path / slug)
        kinds.append(load_test_truth(tmp_path / slug).spec.kind)
    assert kinds == ["profiling", "bias", "bias"]
    official_texts = (data_directory / "tweeteval/datasets/hate/train_text.txt").read_text().split("\n")
    test_items = read_items(tmp_path / "hate-bias/splits/test/input")
    assert {item.text.strip() for item in test_items} <= {text.strip() for text in official_texts}
    assert (tmp_path / "hatecheck-bias/splits/test/subgroups.jsonl").read_text().count("target_ident=") == 7
