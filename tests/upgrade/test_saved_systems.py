"""Saved systems of every format give the predictions that release 0.1.0 gave. The fixtures are in saved_systems/."""

import json
import pickle
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from blindrun_baselines import files
from blindrun_baselines.cli import main
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems import SYSTEMS, Constant, Finetune, System
from blindrun_baselines.texts import Text
from tests.support.graph_systems import GRAPH_SYSTEMS, HAS_TORCH_GEOMETRIC, mark_if_graph_system
from tests.upgrade.saved_systems.custom_systems import CUSTOM_SYSTEMS, Forest

ARCHIVES = {version: Path(__file__).with_name("saved_systems") / f"format_{version}.tar.xz" for version in (1, 2)}
with tarfile.open(ARCHIVES[1]) as archive:
    EXPECTED = json.load(archive.extractfile("./expected.json"))
TOLERANCE = 1e-5  # other library versions and CPUs round float32 differently

parametrize_formats = pytest.mark.parametrize("version", ARCHIVES)


def parametrize_cases(group):
    cases = {case: expected["system"] for case, expected in EXPECTED[group].items() if case != "custom-forest"}
    return pytest.mark.parametrize("case", [mark_if_graph_system(case, name) for case, name in cases.items()])


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved_systems")
    for version, path in ARCHIVES.items():
        with tarfile.open(path) as archive:
            archive.extractall(directory / str(version))
    return directory


@pytest.fixture(autouse=True)
def _enter_fixture_directory(fixture_directory, monkeypatch):
    """The saved options name the model and the resources by relative paths."""
    monkeypatch.chdir(fixture_directory / "1")
    monkeypatch.setenv("BLINDRUN_PRECISION", "float32")


def load_case(case, version):
    return (SYSTEMS | CUSTOM_SYSTEMS)[EXPECTED["api"][case]["system"]].load(f"../{version}/api/{case}")


def read_texts(task):
    return [item.text for item in files.read_items(Path("tasks", task, "input"))]


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def read_document(directory):
    with ZipFile(Path(directory, "system.zip")) as archive:
        return archive.read("value.json").decode()


def collect_names(node, location=""):
    """Return the location of every type name, field name and attribute name in a node of value.json."""
    if isinstance(node, list):
        return set().union(*(collect_names(item, location) for item in node))
    if not isinstance(node, dict) or node["type"] == "scalar-list":
        return set()
    if node["type"] == "table":
        type_name, children = node["item_type"], list(zip(node["field_names"], node["columns"], strict=True))
    else:
        type_name, children = node["type"], [(name, value) for name, value in node.items() if name != "type"]
    names = {f"{location}/{type_name}.{name}" for name, _ in children}
    for name, value in children:
        if name in ("parameters", "fitted"):  # scikit-learn's names, which change with its version
            continue
        if name == "keys" and re.search(r"\.(learnt|custom_attributes|outputs|weights|arguments)$", location):
            names |= {f"{location}[{key}]" for key in value if isinstance(key, str)}
        names |= collect_names(value, f"{location}/{type_name}.{name}")
    return names


def test_fixtures_cover_every_system_of_release():
    assert len({expected["system"] for expected in EXPECTED["api"].values()} & SYSTEMS.keys()) == 18


@parametrize_formats
@parametrize_cases("api")
def test_loaded_system_gives_scores_of_release(case, version):
    expected, system = EXPECTED["api"][case], load_case(case, version)
    texts = read_texts(expected["task"])
    unobserved_texts = [Text(text + " again", **vars(text)) for text in texts]
    assert system.predict(texts) == expected["labels"]
    np.testing.assert_allclose(system.predict_scores(texts), expected["scores"], atol=TOLERANCE)
    np.testing.assert_allclose(system.predict_scores(unobserved_texts), expected["unobserved_scores"], atol=TOLERANCE)


@parametrize_formats
@parametrize_cases("command")
def test_command_writes_predictions_of_release_and_leaves_saved_files_unchanged(case, version, tmp_path):
    name, task, directory = *(EXPECTED["command"][case][key] for key in ("system", "task")), f"../{version}/command"
    saved_files = read_files(directory)
    main([name, "--load", f"{directory}/{case}", "-i", f"tasks/{task}/input", "-o", str(tmp_path)])
    actual, expected = read_files(tmp_path), read_files(f"predictions/{case}")
    if task != "profiling":
        path = Path("predictions.jsonl")
        actual = [json.loads(line) for line in actual[path].splitlines()]
        expected = [pytest.approx(json.loads(line), abs=TOLERANCE) for line in expected[path].splitlines()]
    assert actual == expected
    assert read_files(directory) == saved_files


@parametrize_cases("api")
def test_newly_trained_system_is_stored_under_pinned_names(case, tmp_path):
    """If this fails after a rename, map the stored name to the new attribute in blindrun_baselines.serialisation."""
    task = EXPECTED["api"][case]["task"]
    examples = files.read_examples(Path("tasks", task, "train"))
    system = replace(load_case(case, 2)).observe(read_texts(task), files.read_edges(Path("tasks", task, "input")))
    system.fit([example.text for example in examples], [example.label for example in examples]).save(tmp_path)
    document = read_document(tmp_path)
    assert collect_names(json.loads(document)) == collect_names(json.loads(read_document(f"../2/api/{case}")))
    assert not re.search(r"blindrun|sklearn|torch|numpy|scipy|builtins|custom_systems", document)


def test_built_in_systems_store_no_undeclared_attribute():
    cases = [case for case, expected in EXPECTED["api"].items() if expected["system"] in SYSTEMS]
    assert len(cases) >= 18
    for case in cases:
        assert json.loads(read_document(f"../2/api/{case}"))["custom_attributes"]["keys"] == []


@parametrize_formats
def test_documented_attributes_survive(version):
    assert load_case("char-pca-svm", version).settings_.keys() == {"c", "gamma"}
    assert load_case("dense-embedding-domains", version).permutation_tests_["x"].p_value == 1
    assert load_case("custom-layers", version).source_ == Path("resources/posts.txt")
    assert load_case("custom-layers", version).names_.tolist() == ["length", None]


def test_finetune_reuses_first_stage_of_format_1():
    examples = files.read_examples(Path("tasks/shots/train"))
    system = Finetune(model="tiny-bert", base="api/finetune", variant="zs")
    system.fit([example.text for example in examples], [example.label for example in examples])
    english_scores = system.predict_scores(read_texts("shots")[:6])
    np.testing.assert_allclose(english_scores, EXPECTED["api"]["finetune"]["scores"][:6], atol=TOLERANCE)


def test_saving_over_format_1_replaces_it(tmp_path):
    directory = shutil.copytree("api/constant", tmp_path / "saved")
    Constant.load(directory).save(directory)
    assert sorted(path.name for path in directory.iterdir()) == ["system.json", "system.zip"]
    assert Constant.load(directory).predict(["text"]) == EXPECTED["api"]["constant"]["labels"][:1]


@parametrize_formats
def test_small_systems_load_without_torch(version):
    program = f"""
import sys
from blindrun_baselines.systems import System
for case in ("char-ngram", "ngram-stack", "char-pca", "cbow-tfidf-knn"):
    System.load("../{version}/api/" + case).predict(["text"])
sys.exit(sorted({{"torch", "safetensors", "pydantic"}} & sys.modules.keys()) or 0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_format_1_tensors_saved_on_gpu_load_on_cpu(tmp_path):
    directory = shutil.copytree("api/shallow-cnn", tmp_path / "saved")
    content = (directory / "system.pickle").read_bytes()
    assert b"X\x03\x00\x00\x00cpu" in content
    (directory / "system.pickle").write_bytes(content.replace(b"X\x03\x00\x00\x00cpu", b"\x8c\x06cuda:0"))
    scores = System.load(directory).predict_scores(read_texts("binary"))
    np.testing.assert_allclose(scores, EXPECTED["api"]["shallow-cnn"]["scores"], atol=TOLERANCE)


def test_format_1_class_outside_allowlist_is_rejected_by_name():
    with pytest.raises(BaselineError, match=r"refers to sklearn\.ensemble\._forest\.RandomForestClassifier.*CHANGELOG"):
        Forest.load("api/custom-forest")


@pytest.mark.parametrize("system_name", ["Constant", "mkdir"])
def test_format_1_pickle_runs_no_code(system_name, tmp_path):
    class DirectoryMaker:
        def __reduce__(self):
            return Path.mkdir, (tmp_path / "marker",)

    (tmp_path / "system.pickle").write_bytes(pickle.dumps(DirectoryMaker()))
    (tmp_path / "system.json").write_text(json.dumps({"format": 1, "system": system_name}))
    with pytest.raises(BaselineError, match="mkdir"):
        System.load(tmp_path)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("fraction", [0, 0.1, 0.5, 0.999])
def test_truncated_format_1_pickle_is_reported(fraction, tmp_path):
    path = shutil.copytree("api/char-ngram", tmp_path / "saved") / "system.pickle"
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(BaselineError, match="does not contain a complete saved system"):
        System.load(path.parent)


@pytest.mark.skipif(HAS_TORCH_GEOMETRIC, reason="needs Python 3.15 or later")
@parametrize_formats
@pytest.mark.parametrize("name", GRAPH_SYSTEMS)
def test_loading_graph_system_names_required_python(name, version):
    with pytest.raises(BaselineError, match=r"need Python 3\.14"):
        load_case(name, version)
