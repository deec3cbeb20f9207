import torch

from blindrun_baselines.keywords.extracting import Corpus, Extraction
from blindrun_baselines.reuse import reusing
from blindrun_baselines.systems import Finetune
from tests.support.tiny_models import generate_texts


def test_keyword_classifier_and_finetune_share_one_source_stage(tiny_bert, tmp_path):
    texts, labels = generate_texts(12)
    options = {"model": tiny_bert, "epochs": 1, "batch_size": 4, "learning_rate": 0.01, "seed": 3}
    actual = Corpus(texts, labels, "1", Extraction(**options)).classifier.network.get_trained_weights()
    with reusing(tmp_path):
        expected = Finetune(variant="zs", **options).fit(texts, labels).weights_
        cached = Corpus(texts, labels, "1", Extraction(**options)).classifier.network.get_trained_weights()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    torch.testing.assert_close(cached, expected, rtol=0, atol=0)
    assert len(list(tmp_path.glob("*.zip"))) == 1
