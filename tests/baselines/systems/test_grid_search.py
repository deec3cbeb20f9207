import numpy as np
import pytest

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems import CharPca, MeanEmbedding
from blindrun_baselines.texts import Text
from tests.support.tiny_models import generate_texts


@pytest.mark.parametrize(
    ("lang", "options", "expected"),
    [("en", {}, (3, 20)), ("es", {}, (6, 50)), ("", {}, (3, 20)), ("es", {"n": 2, "dimensions": 7}, (2, 7))],
)
def test_char_pca_defaults_depend_on_language(lang, options, expected):
    texts, labels = generate_texts(60)
    system = CharPca(folds=2, **options).fit([Text(text, lang=lang) for text in texts], labels)
    vectors = system.vectorise(texts)
    assert {len(ngram) for ngram in system.ngrams_.vectorizer.vocabulary_} == {expected[0]}
    assert vectors.shape[1] == expected[1]
    ngrams = system.ngrams_.transform(texts).toarray()
    top_eigenvalues = np.linalg.eigvalsh(np.cov(ngrams.T))[::-1][: expected[1]]
    assert np.cov(vectors.T) == pytest.approx(np.diag(top_eigenvalues), abs=1e-8)


@pytest.mark.parametrize("classifier", ["svm", "logistic"])
def test_author_vector_is_mean_of_post_vectors(tiny_bert, classifier):
    system = MeanEmbedding(model=tiny_bert, classifier=classifier, folds=2).fit(*generate_texts(12))
    posts = ("so very kind", "rude", "the post was nasty today")
    author_vector, *post_vectors = system.vectorise([Text("\n".join(posts), posts=posts), *posts])
    assert author_vector == pytest.approx(np.mean(post_vectors, axis=0), abs=1e-5)
    assert "c" in system.settings_


@pytest.mark.parametrize("model", ["tiny_bert", "tiny_roberta"])
def test_adaptation_adds_placeholder_tokens_learns_posts_and_is_saved(model, request, tmp_path):
    import torch

    from blindrun_baselines.neural.adaptation import load_with_placeholder_tokens

    model = request.getfixturevalue(model)
    posts = "".join(f"@user{n} lovely http://example.org/{n} #tag{n}\r\n\r\n" for n in range(16))
    (tmp_path / "posts.txt").write_text(posts, encoding="utf-8-sig")
    options = {"adapt": "posts.txt", "adapt_epochs": 12, "adapt_batch_size": 8, "adapt_learning_rate": 0.01}
    system = MeanEmbedding(model=model, resources=str(tmp_path), folds=2, **options).fit(*generate_texts(12))

    adapted, original = system.adapted_encoder_.load_network(), load_with_placeholder_tokens(model, 128)
    (ids,) = adapted.tokenise(["#USER# lovely #URL# #HASHTAG#"])
    assert adapted.tokenizer.convert_ids_to_tokens(ids)[1:-1] == ["#USER#", "lovely", "#URL#", "#HASHTAG#"]
    prediction_mask = torch.arange(len(ids)) == 3
    masked_ids = [ids.masked_fill(prediction_mask, adapted.tokenizer.mask_token_id)]
    with torch.no_grad():
        before, after = (
            network.compute_masked_lm_logits(masked_ids, [0], [prediction_mask]).softmax(1)[0, ids[3]]
            for network in (original, adapted)
        )
    assert after > 2 * before

    raw, pan = system.vectorise(["@someone is rude #today", "#USER# is rude #HASHTAG#"])
    assert raw.tolist() == pan.tolist()
    system.save(tmp_path / "saved")
    (tmp_path / "posts.txt").unlink()
    loaded = MeanEmbedding.load(tmp_path / "saved")
    assert loaded.predict_scores(["so kind"]).tolist() == system.predict_scores(["so kind"]).tolist()


@pytest.mark.parametrize(("name", "content"), [("posts.csv", "0,17,a post\n"), ("posts.txt", "\n \n")])
def test_invalid_adaptation_file_is_rejected(tiny_bert, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(BaselineError, match="a post on each line"):
        MeanEmbedding(model=tiny_bert, resources=str(tmp_path), adapt=name).fit(*generate_texts(4))
