import pytest

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems import DenseEmbedding
from blindrun_baselines.texts import Text

FAST_OPTIONS = {"epochs": 10, "learning_rate": 0.01, "hidden": 16, "max_tokens": 4, "dropout": 0, "held_out": 0}


def generate_posts(domain, count, **labels):
    return [(Text(f"{word} n{n}", domain=domain), label) for n in range(count) for word, label in labels.items()]


def fit_system(rows, **options):
    return DenseEmbedding(**FAST_OPTIONS | options).fit(*zip(*rows, strict=True))


@pytest.mark.parametrize(
    ("training", "expected"), [("in-domain", ["1", "0"]), ("cross-domain", ["0", "1"]), ("merged", ["1", "1"])]
)
def test_training_condition_selects_training_domains(training, expected):
    rows = generate_posts("forum", 12, sick="1", well="0") + generate_posts("chat", 4, sick="0", well="1")
    test_texts = [Text("sick n5", domain="forum"), Text("sick n5", domain="chat")]
    assert fit_system(rows, training=training).predict(test_texts) == expected


def test_domain_without_training_texts_is_rejected():
    rows = generate_posts("forum", 3, sick="1", well="0")
    cross_domain_system = fit_system(rows, training="cross-domain")
    assert cross_domain_system.predict([Text("sick n0", domain="chat")]) == ["1"]
    with pytest.raises(BaselineError, match="the domain 'forum'"):
        cross_domain_system.predict([Text("sick", domain="forum")])
    with pytest.raises(BaselineError, match="the domain 'chat'"):
        fit_system(rows, training="in-domain").predict([Text("sick", domain="chat")])
    with pytest.raises(BaselineError, match="needs a domain"):
        fit_system(generate_posts("", 3, sick="1", well="0"), training="in-domain")


def test_rare_words_truncated_words_and_links_are_ignored():
    system = fit_system(generate_posts("", 5, sick="1", well="0"), words=2)
    plain, noisy, truncated, rare = system.predict_scores(
        ["sick x x x", "RT https://example.org SICK, x x x", "sick x x x well", "sick n1 n2 n3"]
    ).round(5)
    assert plain.tolist() == noisy.tolist() == truncated.tolist() == rare.tolist()
    assert system.predict(["sick x", "well x"]) == ["1", "0"]


def test_permutation_test_is_significant_only_if_labels_transfer(capsys):
    rows = generate_posts("forum", 30, sick="1", well="0") + generate_posts("chat", 30, sick="0", well="1")
    in_domain_tests = fit_system(rows, training="in-domain", permutations=99).permutation_tests_
    assert {name: test.macro_f1 for name, test in in_domain_tests.items()} == {"chat": 1, "forum": 1}
    assert {name: test.p_value for name, test in in_domain_tests.items()} == {"chat": 0.01, "forum": 0.01}
    assert sum(test.items for test in in_domain_tests.values()) == pytest.approx(36, abs=4)
    assert "of 'forum'; p = 0.01" in capsys.readouterr().err
    cross_domain_tests = fit_system(rows, training="cross-domain", permutations=99).permutation_tests_
    assert [test.p_value for test in cross_domain_tests.values()] == [1, 1]
