"""The baseline that asks a language model for each label."""

import math
import random
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from blindrun_baselines.core.console import print_status
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import option
from blindrun_baselines.systems.base import Scores, System, Targets
from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds

if TYPE_CHECKING:
    from blindrun_baselines.core.chat_client import ChatClient

TOP_LOGPROBS = 20


@dataclass(kw_only=True)
class Prompt(System):
    """A language model behind an OpenAI-compatible endpoint, prompted zero-shot or with training examples."""

    shots: int = option(2, "examples of each label in the prompt; 0 is zero-shot", high=500)
    instruction: str = option("Classify the text.", "the start of the system message, such as the task's definition")
    label_names: str = option("", "the words that the model sees for labels, such as 0:neutral,1:hateful")
    max_characters: int = option(2000, "each text is truncated to this length", low=1)
    max_tokens: int = option(16, "the length of an answer; a reasoning model needs far more", low=1)
    logprobs: bool = option(True, "score by the first token's probabilities, if the server has them")
    concurrency: int = option(8, "calls at a time", low=1, high=64)

    name = "prompt"
    paper = "Brown et al. (2020), Language Models are Few-Shot Learners"
    kinds = find_class_kinds(InputLayout.ITEMS)
    needs_endpoint = True

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        """Draw the examples of the prompt. A task's own shots are preferred, since they are in its target language."""
        self._get_class_names()
        rng = random.Random(self.seed)
        order = sorted(
            rng.sample(range(len(texts)), len(texts)), key=lambda index: not getattr(texts[index], "shot", False)
        )
        selected = [
            index
            for target in range(len(self.classes_))
            for index in [index for index in order if targets[index] == target][: self.shots]
        ]
        rng.shuffle(selected)
        self.examples_ = [(texts[index][: self.max_characters], int(targets[index])) for index in selected]
        self.class_frequencies_ = np.bincount(targets) / len(targets)

    def _scores(self, texts: Sequence[str]) -> Scores:
        from blindrun_baselines.core.chat_client import ChatClient, RejectedCallError

        names, distinct_texts = self._get_class_names(), [*dict.fromkeys(text[: self.max_characters] for text in texts)]
        ask = partial(self._ask_model, ChatClient(), names)
        # The first call finds out whether the server has log probabilities.
        use_logprobs = self.logprobs
        try:
            choices = [ask(use_logprobs, distinct_texts[0])]
        except RejectedCallError:
            choices = [ask(use_logprobs := False, distinct_texts[0])]
        with ThreadPoolExecutor(self.concurrency) as pool:
            choices += pool.map(partial(ask, use_logprobs), distinct_texts[1:], buffersize=4 * self.concurrency)
        scores = {text: _score_choice(choice, names) for text, choice in zip(distinct_texts, choices, strict=True)}
        if unparsed_count := sum(row is None for row in scores.values()):
            print_status(
                f"{unparsed_count:,} of {len(scores):,} answers named no label, and get the most frequent one."
            )
        rows = (scores[text[: self.max_characters]] for text in texts)
        return np.array([self.class_frequencies_ if row is None else row for row in rows])

    def _ask_model(self, client: ChatClient, names: list[str], use_logprobs: bool, text: str) -> dict[str, Any]:
        instruction = f"{self.instruction}\nAnswer with exactly one of these labels: {', '.join(names)}."
        messages = [{"role": "system", "content": instruction}]
        for example, target in self.examples_:
            messages += [
                {"role": "user", "content": f"Text: {example}"},
                {"role": "assistant", "content": names[target]},
            ]
        messages.append({"role": "user", "content": f"Text: {text}"})
        fields = {"logprobs": True, "top_logprobs": TOP_LOGPROBS} if use_logprobs else {}
        return client.complete_chat(messages=messages, max_tokens=self.max_tokens, temperature=0, **fields)

    def _get_class_names(self) -> list[str]:
        """Return the word for each of `classes_`. `label_names` can also name the labels of other tracks."""
        pairs = [entry.rpartition(":") for entry in self.label_names.split(",") if entry.strip()]
        if not all(label.strip() and word.strip() for label, _, word in pairs):
            raise BaselineError(f"label_names must be LABEL:WORD pairs between commas, not {self.label_names!r}.")
        words = {label.strip(): word.strip() for label, _, word in pairs}
        names = [words.get(label, label) for label in self.classes_]
        if len({name.casefold() for name in names}) < len(names):
            raise BaselineError(f"label_names must give each label a word of its own; got {', '.join(names)}.")
        return names


def _score_choice(choice: dict[str, Any], names: list[str]) -> Scores | None:
    """Return a score for each of `names` from the model's `choice`, or None if it indicates none of them.

    The label in the answer is the prediction. The first token's probabilities are the scores if they agree with it.
    """
    answer = ((choice.get("message") or {}).get("content") or "").rpartition("</think>")[2].casefold()
    # The first name in the answer, and of those the longest, so that "not hateful" is not read as "hateful".
    matches = [
        (match.start(), -len(name), index)
        for index, name in enumerate(names)
        if (match := re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", answer))
    ]
    probabilities = _sum_first_token_probabilities(choice, names)
    if not matches or (probabilities is not None and probabilities.argmax() == min(matches)[2]):
        return probabilities
    return np.eye(1, len(names), min(matches)[2])[0]


def _sum_first_token_probabilities(choice: dict[str, Any], names: list[str]) -> Scores | None:
    """Return the normalised probability that the first token starts each of `names`, or None if it starts none."""
    totals = np.zeros(len(names))
    for position in ((choice.get("logprobs") or {}).get("content") or [])[:1]:
        for alternative in position.get("top_logprobs") or []:
            token = alternative["token"].strip().casefold()
            indices = [index for index, name in enumerate(names) if token and name.casefold().startswith(token)]
            if indices and alternative["logprob"] is not None:
                totals[indices] += math.exp(alternative["logprob"]) / len(indices)
    return totals / totals.sum() if totals.any() else None
