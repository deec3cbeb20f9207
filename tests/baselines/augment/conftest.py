import numpy as np
import pytest

from blindrun_baselines.augment import Context, LabelledText
from blindrun_baselines.neural.transformer import load_transformer
from tests.support.tiny_models import generate_texts


@pytest.fixture
def shots():
    return {lang: list(map(LabelledText, *generate_texts(10, lang=lang), strict=True)) for lang in ("en", "de")}


@pytest.fixture
def context(tiny_bert, shots):
    return Context(
        rng=np.random.default_rng(0),
        lang="en",
        pool=[*shots["en"], *shots["de"]],
        classes=["0", "1"],
        pretrained=lambda: load_transformer(tiny_bert, 2, max_tokens=32),
    )
