import json
import os
import shutil

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.bundle import check_bundle, open_bundle, pack_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.precomputed import InputDigests, Manifest, list_precomputed
from blindrun_tasks.scoring import load_truth, score
from tests.tasks.bundles import generate_truth, write_lines, write_manual_bundle

BASELINE = {"name": "mine", "system": "char-ngram", "options": {"seed": "3"}}
MANIFEST_PATH = "baselines/mine/test/manifest.json"


@pytest.fixture
def root(tmp_path):
    """A bundle with perfect predictions of the baseline `mine`, which read the resource `lexicon`."""
    root = write_manual_bundle(tmp_path / "task", generate_truth(), positive="1", baselines=["constant", BASELINE])
    write_lines(root / "train/resources/lexicon/en.jsonl", ["word"])
    write_lines(root / "baselines/mine/test/output/predictions.jsonl", generate_truth())
    digests = InputDigests(root / "train", root / "splits/test/input")
    manifest = {
        "system": "char-ngram",
        "options": {"seed": "3", "positive": "1"},
        "command": "blindrun-baseline char-ngram",
        "seed": 3,
        "hardware": "CPU",
        "cpu_s": 1,
        "wall_s": 2,
        "input_digest": digests.data_digest,
        "resources": {"lexicon": digests.compute_resource_digest("lexicon")},
    }
    (root / MANIFEST_PATH).write_text(json.dumps(manifest))
    return root


def get_mismatches(path):
    with open_bundle(path) as bundle:
        return [predictions.mismatch for predictions in list_precomputed(bundle)]


def get_warnings(path):
    with open_bundle(path) as bundle:
        return " ".join(check_bundle(bundle))


def update_spec(root, **fields):
    (root / "task.yaml").write_text(yaml.safe_dump(yaml.safe_load((root / "task.yaml").read_text()) | fields))


def test_predictions_are_current_and_scorable_in_zip(root, tmp_path):
    pack_bundle(root, tmp_path / "task.zip")
    with open_bundle(tmp_path / "task.zip") as bundle:
        [predictions] = list_precomputed(bundle)
        assert (predictions.baseline.name, predictions.split, predictions.is_current) == ("mine", "test", True)
        assert score(load_truth(bundle.spec, bundle.split_dir("test")), predictions.output_directory)
    assert "precomputed" not in get_warnings(root).lower()


def test_unread_files_do_not_invalidate_predictions(root):
    os.utime(root / "train/train.jsonl", (0, 0))
    for name in ("train/.DS_Store", "train/resources/vectors.txt", "splits/smoke/input/items.jsonl", "README.md"):
        (root / name).write_text("changed")
    update_spec(root, baselines=[BASELINE | {"description": "New."}])
    assert get_mismatches(root) == [None]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("train/train.jsonl", "other training data"),
        ("train/shots.jsonl", "other training data"),
        ("splits/test/input/items.jsonl", "or inputs"),
        ("train/resources/lexicon/en.jsonl", "resources 'lexicon'"),
        ("train/resources/lexicon/de.jsonl", "resources 'lexicon'"),
    ],
)
def test_changed_input_makes_predictions_stale(root, name, expected):
    with (root / name).open("a") as file:
        file.write("\n")
    assert expected in get_mismatches(root)[0]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"positive": "0"}, "options 'positive'"),
        ({"baselines": [BASELINE | {"options": {}}]}, "options 'seed'"),
        ({"baselines": [BASELINE | {"system": "word-ngram"}]}, "the baseline's is word-ngram"),
    ],
)
def test_changed_baseline_is_reported(root, fields, expected):
    update_spec(root, **fields)
    assert expected in get_mismatches(root)[0]
    assert expected in get_warnings(root)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"format": 2}, "format"),
        ({"input_digest": "abc"}, "input_digest"),
        ({"cpu_s": -1}, "cpu_s"),
        ({"wall_s": float("nan")}, "wall_s"),
        ({"hardware": "a\0b"}, "hardware"),
        ({"resources": {"../../splits": "0" * 64}}, "resources"),
        ({"unknown": 1}, "unknown"),
        ({"command": "x" * 100_000}, "larger than"),
    ],
)
def test_invalid_manifest_is_rejected(root, fields, expected):
    (root / MANIFEST_PATH).write_text(json.dumps(json.loads((root / MANIFEST_PATH).read_text()) | fields))
    with pytest.raises(InputError, match=f"{MANIFEST_PATH}.*{expected}"):
        get_warnings(root)


def test_corrupt_manifest_raises_only_input_error(root):
    content = (root / MANIFEST_PATH).read_bytes()

    @settings(max_examples=40, derandomize=True, deadline=None)
    @given(st.integers(0, len(content) - 2), st.binary(max_size=3))
    def check_truncation(length, suffix):
        (root / MANIFEST_PATH).write_bytes(content[:length] + suffix + b"[")
        with pytest.raises(InputError, match=MANIFEST_PATH):
            get_mismatches(root)

    assert Manifest.model_validate_json(content).seed == 3
    check_truncation()


def test_manifest_without_predictions_is_rejected(root):
    shutil.rmtree(root / "baselines/mine/test/output")
    with pytest.raises(InputError, match="no predictions in output/"):
        get_mismatches(root)


def test_unrelated_files_in_baselines_directory_are_only_reported(root):
    write_lines(root / "baselines/other/code/manifest.json", ["not a manifest"])
    assert get_mismatches(root) == [None]
    assert "Nothing will use 'baselines/other/code/manifest.json'" in get_warnings(root)


def test_published_figure_without_matching_score_is_reported(root):
    figure = {"metric": "f1", "value": 0.5, "source": "Table 1"}
    update_spec(
        root, baselines=[BASELINE | {"published": [figure, figure | {"metric": "f2"}, figure | {"track": "b"}]}]
    )
    warnings = get_warnings(root)
    assert warnings.count("A published figure") == 2
    assert "its metric is 'f2'" in warnings
    assert "no track 'b'" in warnings
