import json

import numpy as np
import pytest
import torch
import transformers

from blindrun_baselines.cli import main
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems import Debias, KeywordLstm
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.support.tiny_models import generate_texts
from tests.tasks.bundles import load_test_truth, write_lines

TEXTS = ["rude post", "vile reply", "kind post", "warm reply"]
LABELS = ["1", "1", "0", "0"]


@pytest.fixture
def train_directory(tmp_path):
    (tmp_path / "resources").mkdir()
    (tmp_path / "keywords.json").write_text(json.dumps(["post"]))
    return tmp_path


def create_debias(model, train_directory, **options):
    return Debias(**{"model": model, "train": str(train_directory), "epochs": 1} | options)


@pytest.mark.parametrize(
    ("strategy", "expected"), [("original", []), ("v1", ["vile reply"]), ("v2", ["kind post"]), ("v3", TEXTS)]
)
def test_strategy_selects_texts_by_task_keywords(strategy, expected, tiny_bert, train_directory):
    assert sorted(
        create_debias(tiny_bert, train_directory, strategy=strategy).fit(TEXTS, LABELS).fitted_texts_
    ) == sorted(expected)


def test_pool_accepts_dev_set_and_empty_selection_is_rejected(tiny_bert, train_directory):
    write_lines(
        train_directory / "dev.jsonl", [{"text": "cruel thread", "label": "1"}, {"text": "gentle thread", "label": "0"}]
    )
    assert create_debias(tiny_bert, train_directory, pool="dev.jsonl").fit(TEXTS, LABELS).fitted_texts_ == [
        "cruel thread"
    ]
    with pytest.raises(BaselineError, match="no negative text with a keyword"):
        create_debias(tiny_bert, train_directory, pool="dev.jsonl", strategy="v2").fit(TEXTS, LABELS)


def test_v1_raises_and_v2_lowers_scores_of_original(tiny_bert, train_directory):
    texts, labels = generate_texts(40)
    scores = {
        (strategy, learning_rate): create_debias(
            tiny_bert, train_directory, strategy=strategy, fit_learning_rate=learning_rate
        )
        .fit(texts, labels)
        .predict_scores(texts)[:, 1]
        for strategy, learning_rate in (("original", 1e-3), ("v1", 1e-3), ("v2", 1e-3), ("v3", 1e-12))
    }
    assert (scores["v2", 1e-3] < scores["original", 1e-3]).all()
    assert (scores["v1", 1e-3] > scores["original", 1e-3]).all()
    assert scores["v3", 1e-12] == pytest.approx(scores["original", 1e-3], abs=1e-3)


@pytest.mark.parametrize("family", ["tiny_bert", "tiny_roberta"])
def test_pretrained_classifier_keeps_its_predictions(family, request, train_directory, monkeypatch):
    monkeypatch.setenv("BLINDRUN_PRECISION", "float32")
    base_model = request.getfixturevalue(family)
    with pytest.raises(BaselineError, match="not a trained classifier"):
        create_debias(base_model, train_directory, epochs=0).fit(TEXTS, LABELS)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base_model).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(base_model)
    for component in (model, tokenizer):
        component.save_pretrained(train_directory / "model")
    system = create_debias(
        str(train_directory / "model"), train_directory, epochs=0, strategy="original", positive="hate"
    )
    expected = model(tokenizer(TEXTS, return_tensors="pt")["input_ids"]).logits.softmax(-1).detach().numpy()
    scores = system.fit(TEXTS, ["hate", "hate", "other", "other"]).predict_scores(TEXTS)
    np.testing.assert_allclose(scores, expected[:, ::-1], atol=1e-5)


def test_ambiguous_positive_label_is_rejected(tiny_bert, train_directory):
    with pytest.raises(BaselineError, match="positive=LABEL"):
        create_debias(tiny_bert, train_directory).fit(TEXTS, ["a", "a", "b", "b"])


def test_keyword_similarity_is_one_even_for_keyword_unseen_in_training(train_directory):
    (train_directory / "resources/custom.txt").write_text("rude\nunseen\n")
    system = KeywordLstm(keywords="custom.txt", resources=str(train_directory / "resources"), epochs=1).fit(
        *generate_texts(20)
    )
    words, mask = system._build_inputs(["so rude", "an unseen one", "another unknown"]).get_batch(np.arange(3))
    with torch.no_grad():
        similarities = system.network_.compute_similarities(system.network_.embedding(words.cpu()), mask.cpu())
    assert (similarities > 0.999).tolist() == [[True, False], [False, True], [False, False]]


def test_keywords_none_adds_no_features():
    system = KeywordLstm(keywords="none", epochs=1).fit(*generate_texts(20))
    assert system.network_.output.in_features == system.hidden


def test_debias_uses_positive_label_of_each_track(tiny_bert, tmp_path):
    texts, labels = generate_texts(120, lang="de")
    rows = (
        {"text": f"{text} und die der", "hate": ["none", "hate"][int(y)], "tone": ["aggr", "calm"][int(y)]}
        for text, y in zip(texts, labels, strict=True)
    )
    options = Options(label_columns=("hate", "tone"), positive=("hate", "aggr"), public_labels=True)
    prepare("table", write_lines(tmp_path / "texts.jsonl", rows), tmp_path / "plain", options)
    (tmp_path / "words.txt").write_text("post\n")
    prepare(
        "bias",
        tmp_path / "plain",
        bias := tmp_path / "bias",
        Options(keywords=tmp_path / "words.txt", min_class_size=0),
    )
    spec = load_test_truth(bias).spec
    assert spec.positives == "hate,aggr"
    assert "multilingual" in spec.baselines[-1].options["model"]
    directory_flags = ["--train", bias / "train", "-i", bias / "splits/test/input", "-o", tmp_path / "out"]
    settings = [f"model={tiny_bert}", "positive=hate,aggr", "learning_rate=0.005", "epochs=5", "resources=."]
    main(["debias", *map(str, directory_flags), "--set", *settings])
    hate_result, tone_result = score(load_test_truth(bias), tmp_path / "out")
    assert hate_result.metrics["bias_auc"].value > 0.9
    assert tone_result.metrics["bias_auc"].value > 0.9
