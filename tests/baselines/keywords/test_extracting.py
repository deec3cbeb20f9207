import networkx as nx
import numpy as np
import pytest
import torch
import transformers
from captum.attr import IntegratedGradients
from scipy.sparse import block_diag, csr_array

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.keywords import attention
from blindrun_baselines.keywords.attention import build_attention_graph, compute_centralities
from blindrun_baselines.keywords.extracting import METHODS, Corpus, Extraction
from blindrun_baselines.keywords.salience import compute_attributions
from blindrun_baselines.keywords.subwords import _align_offsets
from blindrun_baselines.neural.hardware import copy_to_device
from blindrun_baselines.neural.transformer import load_transformer
from blindrun_baselines.studies.keyword_evaluation import RetrievalIndex, compute_overlap
from blindrun_tasks.errors import InputError
from tests.support.tiny_models import WORDS, generate_texts

POSITIVE_WORDS = set(WORDS["en"]["1"])
pytestmark = pytest.mark.usefixtures("float32_precision")


@pytest.fixture(scope="module")
def corpus(tiny_bert, float32_precision):
    settings = Extraction(model=tiny_bert, top=4, epochs=5, learning_rate=0.003, explained=40, steps=8)
    return Corpus(*generate_texts(200), "1", settings)


@pytest.mark.parametrize("method", ["hmrf", "gradients", "tfidf"])
def test_supervised_method_finds_positive_words(corpus, method):
    assert set(corpus.keywords(method)) == POSITIVE_WORDS


def test_attention_finds_most_positive_words(corpus):
    keywords = set(corpus.keywords("attention"))
    assert len(keywords & POSITIVE_WORDS) >= 3
    assert keywords.isdisjoint(WORDS["en"]["0"])


@pytest.mark.parametrize("method", ["tf", "textrank", "rake", "yake"])
def test_unsupervised_method_reads_positive_texts_and_drops_stop_words(corpus, method):
    keywords = corpus.keywords(method)
    words = {word for keyword in keywords for word in keyword.split()}
    assert len(keywords) == 4
    assert words & POSITIVE_WORDS
    assert not words & {*WORDS["en"]["0"], "the", "was"}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("texts", [["", ""], ["@you http://a.b rude \ud83d", "kind"]])
def test_nearly_empty_texts_yield_only_their_words(method, texts, tiny_bert):
    corpus = Corpus(texts, ["1", "0"], "1", Extraction(model=tiny_bert, epochs=1, steps=2))
    if method == "hmrf" and not any(texts):
        with pytest.raises(InputError, match="texts of both classes"):
            corpus.keywords(method)
    else:
        assert set(corpus.keywords(method)) <= {"rude", "kind"}


def test_single_label_is_rejected():
    with pytest.raises(BaselineError, match="and texts without"):
        Corpus(["a", "b"], ["1", "1"], "1")


def test_attention_graph_matches_signed_model_attention(tiny_bert, monkeypatch):
    monkeypatch.setattr(attention, "CHUNK_SIZE", 2)
    model = transformers.AutoModel.from_pretrained(tiny_bert, attn_implementation="eager").eval()
    network = load_transformer(tiny_bert, 2, max_tokens=16)
    texts, signs = ["rude the post vile", "post rude", "kind post kind"], [1, -1, 1]
    words, graph = build_attention_graph(network, texts, [sign > 0 for sign in signs], {"the"})
    expected = np.zeros((4, 4))
    for text, sign, ids in zip(texts, signs, network.tokenise(texts), strict=True):
        summed = model(ids[None], output_attentions=True).attentions[-1][0].sum(0).detach()
        for (i, first), (j, second) in ((a, b) for a in enumerate(text.split(), 1) for b in enumerate(text.split(), 1)):
            if "the" not in (first, second) and first != second:
                expected[words.index(first), words.index(second)] += sign * 0.1 * summed[i, j]
    assert (expected < 0).any()
    np.testing.assert_allclose(graph.toarray(), expected.clip(0), atol=1e-6)


def test_centralities_match_networkx_and_handle_disconnected_graph():
    weights = np.random.default_rng(0).uniform(-0.5, 1, (12, 12)).clip(0) * (1 - np.eye(12))
    graph = nx.from_numpy_array(weights, create_using=nx.DiGraph)
    expected = {
        "eigenvector": nx.eigenvector_centrality_numpy(graph.reverse(), weight="weight"),
        "degree": nx.degree_centrality(graph),
        "in-degree": nx.in_degree_centrality(graph),
        "out-degree": nx.out_degree_centrality(graph),
    }
    for measure, values in expected.items():
        assert compute_centralities(csr_array(weights), measure) == pytest.approx(
            [values[n] for n in range(12)], abs=1e-6
        )
    disconnected = compute_centralities(
        csr_array(block_diag([csr_array(weights), [[0, 0.1], [0.1, 0]]])), "eigenvector"
    )
    assert disconnected == pytest.approx([*expected["eigenvector"].values(), 0, 0], abs=1e-6)


def test_attributions_sum_to_change_in_probability(corpus):
    network = corpus.classifier.network
    [tokens] = network.tokenise(["the post was rude"])
    padding_tokens = torch.tensor([tokens[0], *[network.tokenizer.pad_token_id] * 4, tokens[-1]])
    with_text, with_padding = network([tokens, padding_tokens], np.arange(2)).softmax(-1)[:, 1].tolist()
    [attributions] = compute_attributions(network, [tokens], 1, step_count=200)
    assert attributions.sum() == pytest.approx(with_text - with_padding, abs=0.01)
    assert attributions.argmax() == 4


def test_attributions_match_captum(corpus):
    network = corpus.classifier.network
    tokens = network.tokenise(["so kind", "the post was very rude", "a vile reply"])
    explainer = IntegratedGradients(lambda batch: network(list(batch), np.arange(len(batch))).softmax(-1))
    for ids, attributions in zip(tokens, compute_attributions(network, tokens, 1, step_count=50), strict=True):
        padding_ids = torch.tensor([ids[0], *[network.tokenizer.pad_token_id] * (len(ids) - 2), ids[-1]])
        states, baseline = network.embed_tokens(copy_to_device(torch.stack([ids, padding_ids]))).split(1)
        expected = explainer.attribute(states, baseline, 1, n_steps=50)[0].sum(-1)
        assert attributions == pytest.approx(expected.tolist(), abs=1e-5)


def test_subwords_align_with_words_but_not_mentions():
    offsets = [(0, 0), (0, 2), (2, 7), (7, 8), (9, 10), (10, 13), (13, 17), (0, 0)]
    assert _align_offsets("Unkinds, @bob you", offsets) == [("unkinds", [1, 2]), ("you", [6])]


def test_retrieval_ranks_by_bm25_and_counts_unfilled_ranks_as_misses():
    texts = ["vile one two three four", "vile rude", "nothing here", "rude or not rude", ""]
    retrieval = RetrievalIndex(texts, [True, True, True, False, False])
    assert retrieval.retrieve_indices(["Vile", "rude", "absent"], 9).tolist() == [1, 3, 0]
    scores = retrieval.evaluate_keywords(["vile", "rude"], 4)
    assert scores["P@4"] == pytest.approx(2 / 4)
    assert scores["F@4"] == pytest.approx(2 * (2 / 4 * 2 / 3) / (2 / 4 + 2 / 3))
    assert scores["positives with a keyword"] == pytest.approx(2 / 3)
    assert scores["others with a keyword"] == pytest.approx(1 / 2)
    assert retrieval.evaluate_keywords([], 4)["P@4"] == 0


def test_overlap_is_fraction_of_first_set():
    assert compute_overlap(["a", "b", "c", "d"], {"a", "z"}) == 0.25
    assert compute_overlap([], {"a"}) == 0


def test_rake_breaks_ties_by_frequency():
    corpus = Corpus(["big bad wolf", "sly old fox", "the sly old fox", "kind"], ["1", "1", "1", "0"], "1")
    assert list(corpus.keywords("rake")) == ["sly old fox", "big bad wolf"]
