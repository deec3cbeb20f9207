import json
import shutil
from pathlib import Path

import pytest
import yaml

import blindrun_baselines
from blindrun_baselines.cli import main
from blindrun_baselines.data.lexicons import read_lexicon
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.keywords.matching import has_keyword
from blindrun_tasks.precomputed import check_reference_results
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.baselines import methods
from blindrun_tasks.sources.baselines.selection import SAMPLE_SCHEDULE
from blindrun_tasks.sources.catalogue import prepare
from blindrun_tasks.sources.demo import get_demo_writers
from blindrun_tasks.sources.writers.feeds import build_profiling_draft, create_author
from blindrun_tasks.spec import SMALL_BASELINES, read_spec
from tests.tasks.bundles import read_lines, write_lines

VARIANTS = ["zs", "fs", "ss", "ss-hl", "mu", "mmu", "mu-ss", "ma", "mma", "ma-ss", "zs-mlm"]
EXPECTED_NAMES = {
    "sample": [*(f"distilmbert-{variant}" for variant in VARIANTS), "gae", "hagnn", "house"],
    "sample-profiling": ["ngram-stack", "char-pca", "shallow-cnn", "mean-embedding"],
    "sample-bias": ["debias-original", "debias-v1", "debias-v2", "debias-v3"],
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    for slug, write in get_demo_writers(None).items():
        write(directory / slug)
    return directory


def read_baselines(root):
    return {baseline.name: baseline for baseline in read_spec(root / "task.yaml").baselines}


def list_debias_cases(root, keywords_name, pool_name):
    """Return the (label, has a keyword) pairs that occur in the pool."""
    lines = read_lines(root / "train" / pool_name)
    flags = has_keyword(json.loads((root / "train" / keywords_name).read_text()), [line["text"] for line in lines])
    return {(line["label"], bool(flag)) for line, flag in zip(lines, flags, strict=True)}


@pytest.mark.parametrize("slug", EXPECTED_NAMES)
def test_sample_baselines_are_valid_described_and_marked_as_other_data(samples, capsys, slug):
    with open_bundle(samples / slug) as bundle:
        assert check_reference_results(bundle) == []
    assert [baseline.name for baseline in bundle.spec.baselines] == [*SMALL_BASELINES, *EXPECTED_NAMES[slug]]
    languages = {line["lang"] for line in read_lines(samples / slug / "splits/test/truth.jsonl")}
    for baseline in bundle.spec.baselines:
        main([*baseline.build_arguments(bundle.spec.positives), "--needs"])
        assert bundle.spec.kind in json.loads(capsys.readouterr().out)["kinds"]
        assert len(baseline.description) > 100
        assert "{" not in baseline.description
        assert baseline.citation or baseline.system in ("constant", "house")
        assert baseline.published or baseline.system in (*SMALL_BASELINES, "ngram-stack")
        for figure in baseline.published:
            assert figure.other_data
            assert "other data than this task's" in figure.protocol
            assert set(figure.slices) <= {f"lang={lang}" for lang in languages}


def test_sample_variants_share_options_that_their_protocol_describes(samples):
    baselines = read_baselines(samples / "sample")
    for variant in VARIANTS:
        baseline = baselines[f"distilmbert-{variant}"]
        assert baseline.options == baselines["distilmbert-zs"].options | SAMPLE_SCHEDULE.options | {"variant": variant}
        assert SAMPLE_SCHEDULE.description in baseline.published[0].protocol


def test_published_figures_equal_those_of_experiment_file():
    path = Path(blindrun_baselines.__file__).with_name("experiments") / "few-shot.yaml"
    figures = yaml.safe_load(path.read_text())["experiments"][0]["published"]
    assert set(figures) == set(VARIANTS)
    for variant, expected in figures.items():
        assert dict(zip(methods.XHATE_LANGUAGES[:-1], methods.XHATE_FIGURES[variant][1], strict=False)) == expected


def test_sample_has_lexicon_for_each_language_and_texts_for_each_strategy(samples):
    assert all(read_lexicon(samples / "sample/train/resources/hurtlex", lang) for lang in ("en", "de", "es"))
    assert list_debias_cases(samples / "sample-bias", "keywords.json", "dev.jsonl") >= {("1", False), ("0", True)}


@pytest.mark.parametrize(("column", "expected"), [("target", "subgroup_names.json"), ("platform", None)])
def test_subgroup_names_are_debiasing_keywords_only_if_texts_contain_them(tmp_path, column, expected):
    rows = (
        {
            "text": f"text {index} about {['cats', 'old dogs', 'them'][index % 3]}",
            "label": index % 2,
            "target": ["cats", "old dogs", "cats"][index % 3],
            "platform": ["forum", "chat"][index % 5 == 0],
        }
        for index in range(300)
    )
    options = Options(positive=("1",), slices=(column,), public_labels=True)
    prepare("table", write_lines(tmp_path / "texts.jsonl", rows), tmp_path / "plain", options)
    prepare("bias", tmp_path / "plain", root := tmp_path / "bias", Options(column=column, min_class_size=0))
    assert read_baselines(root)["debias-v2"].options.get("keywords") == expected
    names = [json.loads(path.read_text()) for path in root.glob("train/resources/*")]
    assert names == ([["cats", "old dogs"]] if expected else [])


@pytest.mark.parametrize(("post_count", "expected"), [(200, False), (199, True)])
def test_only_corpus_of_pan_dimensions_is_papers_data(post_count, expected):
    train, test = (
        [create_author(["post"] * post_count, "0", lang) for lang in ("en", "es")] * count for count in (200, 100)
    )
    baselines = build_profiling_draft("Title", "", train, test, Options()).spec.baselines
    assert {figure.other_data for baseline in baselines for figure in baseline.published} == {expected}


def test_xhate_figures_are_means_of_its_languages_and_ss_hl_needs_lexicon(data_directory, tmp_path):
    get_demo_writers(data_directory)["xhate999"](tmp_path / "full")
    baselines = read_baselines(tmp_path / "full")
    [figure] = baselines["distilmbert-mma"].published
    assert (figure.metric, round(figure.value, 3), len(figure.slices), figure.other_data) == ("f1", 0.755, 6, False)
    assert all(text in figure.protocol for text in ("83,014", "11,260 English texts (none from Wul)", "two CPU cores"))
    shutil.copytree(data_directory / "xhate999", tmp_path / "data/xhate999")
    get_demo_writers(tmp_path / "data")["xhate999"](tmp_path / "plain")
    assert baselines.keys() - read_baselines(tmp_path / "plain").keys() == {"distilmbert-ss-hl"}


def test_hatecheck_has_texts_for_each_strategy(data_directory, tmp_path):
    get_demo_writers(data_directory)["hatecheck-bias"](root := tmp_path / "bundle")
    cases = list_debias_cases(root, f"resources/{read_baselines(root)['debias-v1'].options['keywords']}", "train.jsonl")
    assert len(cases) == 4
