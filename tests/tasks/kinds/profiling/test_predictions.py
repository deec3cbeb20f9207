import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score

from blindrun_tasks.comparing import compare
from blindrun_tasks.errors import PredictionError
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.tasks.bundles import load_test_truth
from tests.tasks.pan_files import flip_labels, read_hidden_labels, write_prediction_files, write_release


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pan")
    write_release(directory / "training", {"en": 8, "es": 8})
    write_release(directory / "test", {"en": 40, "es": 20})
    prepare("pan21", directory / "training", directory / "bundle", Options(test=directory / "test"))
    return directory / "bundle"


@pytest.fixture(scope="module")
def truth(bundle):
    return load_test_truth(bundle)


@pytest.fixture(scope="module")
def predictions(bundle):
    """Predictions with 75% accuracy in English and 90% in Spanish: 80% of all authors, but a mean of 82.5%."""
    return flip_labels(read_hidden_labels(bundle), en=10, es=2)


def write_table(path, predictions, header="id,label", row="{id},{label}"):
    rows = (row.format(id=author, lang=lang, label=label) for (lang, author), label in predictions.items())
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *rows]))
    return path


def test_mean_accuracy_weights_languages_equally(truth, predictions, tmp_path):
    [result] = score(truth, write_prediction_files(tmp_path, predictions))
    assert next(iter(result.metrics)) == "mean_accuracy"
    value, low, high = result.metrics["mean_accuracy"]
    assert value == pytest.approx(0.825)
    assert result.metrics["accuracy"].value == pytest.approx(0.8)
    assert 0.68 < low < 0.76 < 0.88 < high < 0.93
    assert result.replicates["mean_accuracy"].mean() == pytest.approx(0.825, abs=0.01)
    assert [result.slices[f"lang={lang}"]["mean_accuracy"].value for lang in ("en", "es")] == [0.75, 0.9]


@settings(max_examples=25)
@given(predicted_labels=st.lists(st.sampled_from("01"), min_size=60, max_size=60))
def test_mean_accuracy_agrees_with_scikit_learn(bundle, truth, predicted_labels):
    gold = read_hidden_labels(bundle)
    predicted = dict(zip(gold, predicted_labels, strict=True))
    pairs = [
        [(gold[author_key], predicted[author_key]) for author_key in gold if author_key[0] == lang]
        for lang in ("en", "es")
    ]
    expected = np.mean([accuracy_score(*zip(*language_pairs, strict=True)) for language_pairs in pairs])
    value, low, high = score(truth, write_table(bundle.parent / "p.csv", predicted))[0].metrics["mean_accuracy"]
    assert value == pytest.approx(expected)
    assert low <= value <= high


def test_mean_accuracy_interval_covers_true_mean(bundle, truth, tmp_path):
    gold, rng, rates = read_hidden_labels(bundle), np.random.default_rng(0), {"en": 0.7, "es": 0.85}
    covered = []
    for _ in range(400):
        predicted = {
            author_key: label if rng.random() < rates[author_key[0]] else 1 - int(label)
            for author_key, label in gold.items()
        }
        _, low, high = score(truth, write_table(tmp_path / "p.csv", predicted))[0].metrics["mean_accuracy"]
        covered.append(low <= 0.775 <= high)
    assert 0.93 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize(
    ("template", "encoding"),
    [
        ('<author id="{id}"\r\n\tlang="{lang}"\r\n\ttype="{label}"\r\n/>\r\n', "utf-8-sig"),
        ("\n  <?xml version='1.0' encoding='utf8'?>\n<author type='{label}.0' id=' {id} '></author>", "utf-8"),
        ('<?xml version="1.0" encoding="UTF-8"?><Author ID="{id}" Lang="{lang}" Type="{label}"/>', "utf-16"),
        ('<!-- café --><authors xmlns="urn:x"><author id="{id}" lang="{lang}" type="{label}"/></authors>', "cp1252"),
    ],
)
def test_score_accepts_xml_variants(truth, predictions, tmp_path, template, encoding):
    [result] = score(truth, write_prediction_files(tmp_path, predictions, template, encoding))
    assert result.metrics["mean_accuracy"].value == pytest.approx(0.825)


def test_score_is_independent_of_packaging(truth, predictions, tmp_path):
    directory = write_prediction_files(tmp_path / "packed/run", predictions)
    expected = score(truth, directory)[0].as_json()
    for index, path in enumerate(sorted(directory.glob("*/*.xml"))):
        path.rename(directory / f"{index}.XML")
    (directory / "log.txt").write_text("done")
    (directory / "._0.xml").write_bytes(b"\0\5")
    (tmp_path / "packed/__MACOSX").mkdir()
    (tmp_path / "packed/__MACOSX/0.xml").write_bytes(b"\0\5")
    (tmp_path / "nameless").write_text(f"<all>{''.join(path.read_text() for path in directory.glob('*.XML'))}</all>")
    for lang in ("en", "es"):
        write_table(
            tmp_path / f"each/{lang}.csv",
            {author_key: label for author_key, label in predictions.items() if author_key[0] == lang},
        )
    uploads = [
        directory,
        shutil.make_archive(tmp_path / "run", "zip", tmp_path / "packed"),
        tmp_path / "nameless",
        tmp_path / "each",
        write_table(tmp_path / "a.csv", predictions),
        write_table(tmp_path / "b.csv", predictions, "Type;Lang;Author ID", "{label}.0;{lang};{id}"),
        write_table(tmp_path / "c.jsonl", predictions, "", '{{"id": "{id}", "label": {label}}}'),
    ]
    for upload in uploads:
        assert score(truth, upload)[0].as_json() == expected, upload


def test_single_language_submission_has_slice_score_and_no_rank(truth, predictions, tmp_path):
    spanish = write_prediction_files(
        tmp_path / "es-only", {author_key: label for author_key, label in predictions.items() if author_key[0] == "es"}
    )
    both = write_prediction_files(tmp_path / "both", predictions)
    [result] = score(truth, spanish)
    assert result.slices == {"lang=es": score(truth, both)[0].slices["lang=es"]}
    assert result.metrics["mean_accuracy"] == (None, None, None)
    assert {interval.value for interval in result.metrics.values()} == {None}
    assert result.sizes[""].item_count == 60
    assert np.sum(result.confusion["counts"]) == 20
    assert result.replicates == {}
    comparison = compare(truth, [both, spanish])
    assert [run.rank for run in comparison.entries] == [1, None]
    assert comparison.pairs[0].mcnemar[:4] == (18, 0, 0, 2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("copy", '<author id="{id}" lang="en" type="{label}"/>', "1 repeated id"),
        ("copy", '<author id="{id}" lang="en" type="{other}"/>', "1 repeated id"),
        ("{id}", '<a><author id="{id}" type="0"/><author id="{id}" type="1"/></a>', "1 repeated id"),
        ("{id}", "<nothing/>", "Language en: .*1 missing id"),
        ("more", '<author id="nobody" type="0"/>', "1 unknown id .'nobody'"),
        ("{id}", '<author id="{id}" lang="en" type="0|1"/>', "unknown label .* in 1 prediction .'en/"),
        ("{id}", '<author id="{id}" lang="en"/>', "no type attribute"),
        ("{id}", '<author id="{id}" lang="es" type="0"/>', "not the author's"),
        ("{id}", '<author id="{id}" lang="fr" type="0"/>', "unknown language"),
        ("{id}", '<author id="{id}" lang="en" type=0>', "not well-formed"),
        ("{id}", "", "not well-formed"),
        ("{id}", '<!DOCTYPE a [<!ENTITY x "0">]><author id="{id}" type="&x;"/>', "declares XML entities"),
        pytest.param("{id}", "<a>" * 10**6, "Write only the predictions", id="huge"),
    ],
)
def test_score_rejects_invalid_xml_predictions(truth, predictions, tmp_path, name, content, message):
    (_, author), label = next(item for item in predictions.items() if item[0][0] == "en")
    write_prediction_files(tmp_path, predictions)
    values = {"id": author, "label": label, "other": 1 - int(label)}
    (tmp_path / "en" / f"{name.format(**values)}.xml").write_text(content.format(**values))
    with pytest.raises(PredictionError, match=message):
        score(truth, tmp_path)


def test_xml_and_a_table_together_must_agree(bundle, truth, predictions, tmp_path):
    write_table(write_prediction_files(tmp_path, predictions) / "predictions.csv", predictions)
    assert score(truth, tmp_path)[0].metrics["accuracy"].value == 0.8
    write_table(tmp_path / "predictions.csv", read_hidden_labels(bundle))
    with pytest.raises(PredictionError, match="differ"):
        score(truth, tmp_path)


def test_empty_output_error_describes_pan_format(truth, tmp_path):
    with pytest.raises(PredictionError, match=r"no predictions\. Write <author"):
        score(truth, tmp_path)
