"""The `prompt` system's messages, and how it reads the answers."""

import math

import pytest

from blindrun_baselines.core import chat_client
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems import Prompt
from blindrun_baselines.texts import Text
from tests.support.model_servers import MODEL

TEXTS, LABELS = ["a", "b", "c", Text("shot", shot=True), "e"], ["0", "0", "0", "1", "1"]
LABEL_NAMES = "0:not hateful,1:hateful"


@pytest.fixture(autouse=True)
def endpoint(model_server, monkeypatch):
    for variable in {"OPENAI_BASE_URL": model_server.url, "OPENAI_MODEL": MODEL, "OPENAI_API_KEY": "key"}.items():
        monkeypatch.setenv(*variable)
    monkeypatch.setattr(chat_client, "RETRY_DELAYS_S", (0, 0))


def test_prompt_has_instruction_examples_and_truncated_text(model_server):
    for shots in (0, 1):
        system = Prompt(shots=shots, instruction="Is it hate?", label_names=LABEL_NAMES, max_characters=4)
        system.fit(TEXTS, LABELS).predict(["long text", "long story"])
    zero_shot, one_shot = ([message["content"] for message in call.body["messages"]] for call in model_server.calls)
    assert zero_shot == ["Is it hate?\nAnswer with exactly one of these labels: not hateful, hateful.", "Text: long"]
    assert len(one_shot) == 6
    assert one_shot[one_shot.index("Text: shot") + 1] == "hateful"
    assert model_server.calls[0].headers["Authorization"] == "Bearer key"


def test_answer_is_matched_to_label(model_server, capsys):
    answers = {"Hateful.": "1", "Not hateful": "0", "<think>not hateful?</think>It is hateful": "1", "unhateful": "0"}
    model_server.generate = lambda body: body["messages"][-1]["content"].removeprefix("Text: ")
    assert Prompt(label_names=LABEL_NAMES).fit(TEXTS, LABELS).predict(list(answers)) == list(answers.values())
    assert "1 of 4 answers named no label" in capsys.readouterr().err


def test_scores_are_first_token_probabilities(model_server):
    alternatives = {"hate": 0.4, " Hate": 0.2, "not": 0.2, "The": 0.1}
    top = [{"token": token, "logprob": math.log(probability)} for token, probability in alternatives.items()]
    choice = {"message": {"content": "hateful"}, "logprobs": {"content": [{"top_logprobs": top}]}}
    model_server.respond = lambda *_: (200, {"choices": [choice]})
    assert Prompt(label_names=LABEL_NAMES).fit(TEXTS, LABELS).predict_scores(["x"])[0] == pytest.approx([0.25, 0.75])


def test_logprobs_are_dropped_if_rejected_and_server_error_is_retried(model_server):
    failures = [(503, {})]
    model_server.generate = lambda _: "1"
    model_server.respond = lambda _, body: (400, {}) if "logprobs" in body else failures.pop() if failures else None
    assert Prompt().fit(TEXTS, LABELS).predict(["x", "y"]) == ["1", "1"]
    assert len(model_server.calls) == 4


def test_used_up_budget_fails_without_retry(model_server):
    model_server.respond = lambda *_: (429, {"error": {"message": "The run's budget"}}, {"X-Should-Retry": "false"})
    with pytest.raises(BaselineError, match=r"status 429.*The run's budget"):
        Prompt().fit(TEXTS, LABELS).predict(["x"])
    assert len(model_server.calls) == 1


def test_missing_endpoint_and_invalid_label_names_are_named(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(BaselineError, match="OPENAI_BASE_URL is not set"):
        Prompt().fit(TEXTS, LABELS).predict(["x"])
    for label_names in ("hateful", "0:same,1:Same"):
        with pytest.raises(BaselineError, match="label_names must"):
            Prompt(label_names=label_names).fit(TEXTS, LABELS)
