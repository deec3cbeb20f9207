import numpy as np
import pytest

from blindrun_baselines.reuse import reusing
from blindrun_baselines.systems import Cbow, NgramCnn
from tests.support.tiny_models import WORDS, generate_texts


def test_gpt2_with_four_grams_learns_four_labels(tiny_gpt2):
    labels = WORDS["en"]["1"] * 3
    texts = [f"{'so ' * (n // 4)}{word} {word}" for n, word in enumerate(labels)]
    system = NgramCnn(model=tiny_gpt2, four_grams=True, filters=8, dropout=0, epochs=25, learning_rate=0.01).fit(
        texts, labels
    )
    assert [branch.kernel_size for branch in system.network_.branches] == [(2,), (3,), (4,)]
    assert system.predict([f"RT @someone: {text} https://example.org" for text in texts]) == labels


@pytest.mark.parametrize(("balanced", "expected_score"), [(True, 0.5), (False, 0.1)])
def test_class_weights_raise_score_of_rare_label(tiny_bert, balanced, expected_score):
    system = NgramCnn(model=tiny_bert, balanced=balanced, filters=4, dropout=0, epochs=60, learning_rate=0.01)
    system.fit(["the post", "a reply", "my comment"] * 10, ["common"] * 27 + ["rare"] * 3)
    assert system.predict_scores(["the post"])[0, 1] == pytest.approx(expected_score, abs=0.08)


def test_ngram_cnn_trains_on_single_token_batches(tiny_gpt2):
    system = NgramCnn(model=tiny_gpt2, batch_size=1, epochs=5, learning_rate=0.001, dropout=0).fit(
        ["kind", "rude"], ["0", "1"]
    )
    assert system.predict(["kind", "rude"]) == ["0", "1"]


@pytest.mark.parametrize("features", ["embedding", "tfidf"])
@pytest.mark.parametrize("classifier", ["svm", "knn", "naive-bayes", "network"])
def test_cbow_learns_with_each_feature_and_classifier(tiny_bert, features, classifier):
    system = Cbow(model=tiny_bert, features=features, classifier=classifier, epochs=12, dropout=0).fit(
        *generate_texts(80)
    )
    texts, labels = generate_texts(30, seed=1)
    assert np.mean(np.array(system.predict(texts)) == labels) >= 0.75
    assert system.needs_torch == (features == "embedding" or classifier == "network")
    if classifier == "network":
        assert [len(weight) for weight in system.network_.parameters()][::2] == [128, 128, 256, 512, 2]


def test_both_systems_share_one_encoding(tiny_bert, tmp_path):
    from blindrun_baselines.neural.encoder import Encoder

    link = tmp_path / "model"
    link.symlink_to(tiny_bert)
    texts, labels = generate_texts(6)
    with reusing():
        NgramCnn(model=str(link), epochs=2).fit(texts, labels)
        link.unlink()
        states = Encoder(tiny_bert).encode_tokens(texts[:1])[0]  # also evicts the linked model from the cache
        vectors = Cbow(model=str(link)).fit(texts, labels).vectorise(texts[:1])
    assert vectors[0] == pytest.approx(states.mean(0).numpy(), abs=1e-5)
