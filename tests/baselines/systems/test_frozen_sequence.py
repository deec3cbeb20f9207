from typing import get_args

import numpy as np
import pytest

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems import FrozenSequence
from blindrun_baselines.systems.frozen_sequence import Head

TEXTS = [f"{start} {pair}" for start in ("", "so", "so so") for pair in ("dog bites man", "man bites dog")]
LABELS = ["dull", "news"] * 3


@pytest.fixture
def vector_options(tmp_path):
    (tmp_path / "words.vec").write_text("4 4\ndog 3 0 0 0\nman 0 3 0 0\nbites 0 0 3 0\nso 0 0 0 3\n")
    return {"vectors": "words.vec", "resources": str(tmp_path), "hidden": 16, "dropout": 0, "learning_rate": 0.02}


@pytest.mark.parametrize("head", get_args(Head))
def test_head_learns_word_order_from_vector_file(head, vector_options):
    system = FrozenSequence(head=head, epochs=40, **vector_options).fit(TEXTS, LABELS)
    assert system.predict(TEXTS) == LABELS
    assert system.models == []
    assert system.needs_torch
    assert ("ReLU" in repr(system.network_.output)) == head.endswith("deep")
    batch_scores = system.predict_scores(["dog", "so unknown " * 9, ""])
    assert np.log(system.predict_scores(["dog"])[0]) == pytest.approx(np.log(batch_scores[0]), abs=1e-3)


def test_bilstm_matches_torch_on_packed_sequences():
    import torch
    from torch.nn.utils.rnn import pack_padded_sequence

    from blindrun_baselines.neural.sequence_heads import RecurrentHead

    head, reference = RecurrentHead(3, 4, layer_count=2, direction_count=2), torch.nn.LSTM(3, 4, 2, bidirectional=True)
    torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(reference.parameters()), head.parameters())
    states, lengths = torch.randn(3, 5, 3), torch.tensor([5, 3, 1])
    _, (last, _) = reference(pack_padded_sequence(states, lengths, batch_first=True))
    torch.testing.assert_close(head(states, torch.arange(5) < lengths[:, None]), torch.cat([*last[-2:]], 1))


def test_preprocess_keeps_hashtag_words_case_and_emoji():
    post = "RT @unknown: Il #Governo è FINITO 🤡 [URL] @altro https://example.org/x"
    assert FrozenSequence().preprocess([post]) == ["Il Governo è FINITO 🤡"]
    assert FrozenSequence(stop_words="en").preprocess(["The #Party is OVERDUE!"]) == ["Party OVERDUE!"]


def test_vectors_of_other_language_or_dimension_are_rejected(vector_options, tmp_path):
    with pytest.raises(BaselineError, match="no word of the training texts"):
        FrozenSequence(**vector_options).fit(["Hund", "Mann"], ["a", "b"])
    system = FrozenSequence(epochs=1, **vector_options).fit(TEXTS, LABELS)
    (tmp_path / "words.vec").write_text("dog 1 2\n")
    with pytest.raises(BaselineError, match="changed since training"):
        system.predict(["dog"])
