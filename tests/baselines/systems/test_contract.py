"""The contract that every registered system fulfils, tested with tiny models."""

import random
import re
import subprocess
import sys
from copy import copy
from dataclasses import fields
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_baselines import systems
from blindrun_baselines.classical.features import TOKEN_PATTERN
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems import SYSTEMS, CharNgram, Constant, WordNgram
from blindrun_baselines.texts import Text
from tests.support.graph_systems import mark_if_graph_system
from tests.support.model_servers import MODEL, answer_like_nearest_example, run_recording_server
from tests.support.tiny_models import FILLERS, WORDS

TOPICS = {"fruit": "apple banana cherry", "tool": "hammer wrench drill", "weather": "snow fog thunder"}
WORDS_BY_LABEL = {"kind": WORDS["en"]["0"][:2], "rude": WORDS["en"]["1"][:2], "german": WORDS["de"]["0"][:2]}
FAST_OPTIONS = {
    "char-pca": {"folds": 2},
    "mean-embedding": {"folds": 2},
    "shallow-cnn": {"epochs": 6, "batch_size": 12, "learning_rate": 0.02, "dimensions": 16, "filters": 16},
    "frozen-sequence": {"epochs": 6, "batch_size": 12, "learning_rate": 0.02},
    "dense-embedding": {"epochs": 8, "batch_size": 12, "learning_rate": 0.01, "hidden": 32, "max_tokens": 12},
    "ngram-cnn": {"epochs": 6, "batch_size": 12, "learning_rate": 0.01, "filters": 16},
    "finetune": {"epochs": 6, "batch_size": 12, "learning_rate": 0.005},
    "house": {"epochs": 6, "batch_size": 12, "learning_rate": 0.005},
    "gae": {"encoder_epochs": 30, "threshold": 0.2},
    "hagnn": {"epochs": 30, "features": "tfidf"},
    "user-gcn": {"epochs": 30},
    "keyword-lstm": {"epochs": 6, "batch_size": 12, "learning_rate": 0.02, "keywords": "none"},
    "prompt": {"shots": 5},
    "debias": {"epochs": 6, "batch_size": 12, "learning_rate": 0.005, "strategy": "v3", "positive": "rude"},
}
LEARNING_SYSTEMS = [name for name in SYSTEMS if name != "constant"]
TORCH_FREE_SYSTEMS = {name: {} for name, system in SYSTEMS.items() if not system().needs_torch} | {
    f"cbow {classifier}": {"features": "tfidf", "classifier": classifier}
    for classifier in ("svm", "knn", "naive-bayes")
}
pytestmark = pytest.mark.usefixtures("float32_precision")
parametrize_systems = pytest.mark.parametrize("name", [mark_if_graph_system(name, name) for name in SYSTEMS])


def build_topic_corpus(labels):
    rows = [(f"about {word} {n}", label) for label in labels for word in TOPICS[label].split() for n in range(3)]
    return [text for text, _ in rows], [label for _, label in rows]


def generate_three_label_texts(count, seed=0):
    rng, labels = random.Random(seed), [*WORDS_BY_LABEL] * (count // 3)
    posts = [rng.choices(WORDS_BY_LABEL[label], k=3) + rng.choices(FILLERS, k=rng.randint(0, 4)) for label in labels]
    return [" ".join(words) for words in posts], labels


def generate_authors(count, seed):
    """Return `count` author feeds and their labels. The first 130 words are equal, so truncation loses the signal."""
    posts, labels = generate_three_label_texts(3 * count, seed)
    common_prefix = ("the post was so very the reply is my comment",) * 13
    feeds = [(*common_prefix, *posts[index::count]) for index in range(count)]
    return [Text("\n".join(feed), posts=feed) for feed in feeds], labels[:count]


@pytest.fixture(scope="module", autouse=True)
def endpoint():
    with run_recording_server() as server, pytest.MonkeyPatch.context() as patch:
        server.generate = answer_like_nearest_example
        patch.setenv("OPENAI_BASE_URL", server.url)
        patch.setenv("OPENAI_MODEL", MODEL)
        yield


@pytest.fixture(scope="module")
def create_system(tiny_bert):
    def create(name, **options):
        model = {"model": tiny_bert} if "model" in {field.name for field in fields(SYSTEMS[name])} else {}
        return SYSTEMS[name](**model | FAST_OPTIONS.get(name, {}) | options)

    return create


@pytest.fixture(scope="module")
def get_trained_system(create_system):
    return cache(lambda name: create_system(name, seed=7).fit(*generate_three_label_texts(60)))


@pytest.mark.parametrize("name", [mark_if_graph_system(name, name) for name in LEARNING_SYSTEMS])
def test_system_learns_three_labels(name, get_trained_system):
    texts, labels = generate_three_label_texts(30, seed=1)
    assert np.mean(np.array(get_trained_system(name).predict(texts)) == labels) >= 0.85


def test_every_exported_system_is_registered_under_its_own_name():
    exported = {value for value in vars(systems).values() if isinstance(value, type)} - {systems.System}
    assert CharNgram in exported
    assert set(SYSTEMS.values()) == exported
    assert [vars(cls).get("name") for cls in SYSTEMS.values()] == list(SYSTEMS)


@parametrize_systems
def test_same_seed_gives_same_scores(name, create_system, get_trained_system):
    texts, _ = generate_three_label_texts(6, seed=1)
    retrained = create_system(name, seed=7).fit(*generate_three_label_texts(60))
    assert retrained.predict_scores(texts).tolist() == get_trained_system(name).predict_scores(texts).tolist()


@parametrize_systems
def test_saved_system_gives_same_scores(name, get_trained_system, tmp_path):
    texts, _ = generate_three_label_texts(6, seed=1)
    expected = get_trained_system(name).predict_scores(texts)
    get_trained_system(name).save(tmp_path)
    assert SYSTEMS[name].load(tmp_path).predict_scores(texts).tolist() == expected.tolist()


@parametrize_systems
def test_scores_of_observed_text_do_not_depend_on_batch(name, get_trained_system):
    texts = ["the post was so very nasty today " * 4, "kind reply", "", "\ud83d \0"]
    system = copy(get_trained_system(name)).observe(texts)
    batch_scores = system.predict_scores(texts)
    assert np.all((batch_scores >= 0) & (batch_scores <= 1))
    assert system.predict_scores(["kind reply"])[0] == pytest.approx(batch_scores[1], abs=1e-4)
    assert system.predict_scores([]).shape == (0, 3)


@parametrize_systems
@pytest.mark.parametrize("texts", [["", ""], ["kind", "so rude"]])
def test_system_trains_on_two_texts(name, create_system, texts):
    scores = create_system(name).fit(texts, ["kind", "rude"]).predict_scores(["", "kind"])
    assert scores.shape == (2, 2)
    assert np.all((scores >= 0) & (scores <= 1))


@pytest.mark.parametrize(
    "name", [mark_if_graph_system(name, name) for name in LEARNING_SYSTEMS if "profiling" in SYSTEMS[name].kinds]
)
def test_profiling_uses_all_posts_of_author(name, create_system):
    options = {
        "shallow-cnn": {"batch_size": 3, "epochs": 15, "dropout": 0},
        "gae": {"encoder_epochs": 0, "epochs": 60},
    }.get(name, {})
    feeds, labels = generate_authors(6, seed=1)
    assert create_system(name, **options).fit(*generate_authors(9, seed=0)).predict(feeds) == labels


@parametrize_systems
def test_empty_training_set_is_rejected(name):
    with pytest.raises(BaselineError, match="must be non-empty"):
        SYSTEMS[name]().fit([], [])


@pytest.mark.parametrize("name", TORCH_FREE_SYSTEMS)
@settings(max_examples=12)
@given(
    rows=st.lists(st.tuples(st.text(max_size=6), st.sampled_from("abc")), min_size=1, max_size=5),
    test_texts=st.lists(st.text(max_size=6), max_size=3),
)
def test_tiny_training_set_gives_bounded_score_for_each_label(name, rows, test_texts):
    texts, labels = zip(*rows, strict=True)
    scores = SYSTEMS[name.split()[0]](**TORCH_FREE_SYSTEMS[name]).fit(texts, labels).predict_scores(test_texts)
    assert scores.shape == (len(test_texts), len(set(labels)))
    assert np.all((scores >= 0) & (scores <= 1))


def test_registry_imports_no_heavy_library_and_small_systems_import_no_torch():
    assert {"ngram-stack", "char-pca"} <= TORCH_FREE_SYSTEMS.keys()
    program = f"""
import sys
from blindrun_baselines.systems import SYSTEMS
assert not {{"torch", "sklearn", "scipy"}} & sys.modules.keys()
for name, options in {TORCH_FREE_SYSTEMS}.items():
    system = SYSTEMS[name.split()[0]](**options)
    assert not system.needs_torch
    system.fit(["an apple", "a drill"], ["fruit", "tool"]).predict(["apple"])
assert not {{"torch", "transformers", "regex", "tqdm", "polars", "pydantic"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("system", [CharNgram, WordNgram])
@pytest.mark.parametrize("labels", [["tool", "fruit"], ["weather", "fruit", "tool"]])
def test_ngram_system_learns_topics(system, labels):
    model = system().fit(*build_topic_corpus(labels))
    assert model.predict([f"Some {TOPICS[label].upper()}!" for label in labels]) == labels


def test_char_ngram_tolerates_misspelling():
    assert CharNgram().fit(*build_topic_corpus(["fruit", "tool"])).predict(["bananna", "hamer"]) == ["fruit", "tool"]


def test_constant_predicts_majority_label_with_class_frequencies():
    model = Constant().fit(["w", "x", "y", "z"], ["b", "a", "b", "b"])
    assert model.predict(["x"]) == ["b"]
    assert model.predict_scores(["x"]).tolist() == [[0.25, 0.75]]


def test_token_pattern_keeps_vowel_signs_and_splits_emoji():
    assert re.findall(TOKEN_PATTERN, "नमस्ते दुनिया, ok🙂🙂") == ["नमस्ते", "दुनिया", ",", "ok", "🙂", "🙂"]
