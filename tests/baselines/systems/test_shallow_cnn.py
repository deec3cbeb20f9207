import pytest

from blindrun_baselines.systems import ShallowCnn
from tests.support.tiny_models import generate_texts


@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_default_network_shape_and_sensitivity_to_word_order(pooling):
    system = ShallowCnn(pooling=pooling, epochs=20, dropout=0).fit(["dog bites man", "man bites dog"], ["dull", "news"])
    assert [tuple(weight.shape) for weight in system.network_.parameters()][:2] == [(5, 100), (64, 100, 3)]
    assert system.predict(["Man bites dog", "Dog bites man"]) == ["news", "dull"]


def test_early_stopping_prevents_overfitting():
    texts, _ = generate_texts(120)
    labels = ["a", "a", "b", "b"] * 30
    options = {"epochs": 15, "dropout": 0, "learning_rate": 0.02, "dimensions": 16, "pooling": "max"}
    stopped, last = (ShallowCnn(held_out=fraction, **options).fit(texts, labels) for fraction in (0.3, 0))
    assert stopped.predict_scores(texts).max(axis=1).mean() < 0.7 < last.predict_scores(texts).max(axis=1).mean()
