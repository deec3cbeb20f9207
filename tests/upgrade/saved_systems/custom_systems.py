"""Systems as users write them, with the public names of release 0.1.0."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from blindrun_baselines.systems import CharNgram, System


@dataclass(kw_only=True)
class Longest(System):
    limit: int = 80

    def _learn(self, texts, targets):
        self.long_ = np.bincount(targets, [len(text) > self.limit for text in texts]).argmax()

    def _scores(self, texts):
        return np.array([[len(text) > self.limit] for text in texts]) == (np.arange(len(self.classes_)) == self.long_)


@dataclass(kw_only=True)
class WordCounts(System):
    def _learn(self, texts, targets):
        self.counts_ = defaultdict(Counter)
        for text, target in zip(texts, targets, strict=True):
            self.counts_[target].update(text.split())
        self.stop_words_ = {"the", "a"}

    def _scores(self, texts):
        rows = [sorted(set(text.split()) - self.stop_words_) for text in texts]
        counts = np.array([[1 + sum(self.counts_[y][word] for word in row) for y in (0, 1)] for row in rows])
        return counts / counts.sum(axis=1, keepdims=True)


@dataclass(kw_only=True)
class OwnPipeline(System):
    def _learn(self, texts, targets):
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.naive_bayes import MultinomialNB
        from sklearn.pipeline import make_pipeline

        self.pipeline_ = make_pipeline(CountVectorizer(binary=True), MultinomialNB()).fit(texts, targets)
        self.member_ = CharNgram(max_n=2).fit(texts, [self.classes_[target] for target in targets])

    def _scores(self, texts):
        return (self.pipeline_.predict_proba(texts) + self.member_.predict_scores(texts)) / 2


@dataclass(kw_only=True)
class Forest(System):
    def _learn(self, texts, targets):
        from sklearn.ensemble import RandomForestClassifier

        self.forest_ = RandomForestClassifier(1, random_state=0).fit([[len(text)] for text in texts], targets)

    def _scores(self, texts):
        return self.forest_.predict_proba([[len(text)] for text in texts])


@dataclass(kw_only=True)
class OwnLayers(System):
    def _learn(self, texts, targets):
        import torch
        from sklearn.neighbors import KNeighborsClassifier
        from torch import nn

        torch.manual_seed(self.seed)
        self.pattern_, self.source_ = re.compile("E", re.IGNORECASE), Path("resources/posts.txt")
        self.network_ = nn.Sequential(nn.Linear(2, 3, bias=False), nn.Tanh(), nn.Linear(3, 2)).eval()
        self.mixing_ = torch.randn(4, 3).bfloat16()[1:3, :2].T
        self.columns_ = np.array([[1, 9], [0, 9]])[:, 0]
        self.names_ = np.array(["length", None], dtype=object)
        self.neighbours_ = KNeighborsClassifier(len(texts)).fit(self._extract_features(texts), targets)

    def _scores(self, texts):
        import torch

        features = self._extract_features(texts)
        logits = self.network_(torch.tensor(features).float()) @ self.mixing_.float()
        return (logits.softmax(1).detach().numpy() + self.neighbours_.predict_proba(features)) / 2

    def _extract_features(self, texts):
        return np.array([[len(text), len(self.pattern_.findall(text))] for text in texts])[:, self.columns_] / 30


@dataclass(kw_only=True)
class ScaledNgram(CharNgram):
    def _learn(self, texts, targets):
        super()._learn(texts, targets)
        self.weights_ = np.array([0.5, 0.9])

    def _scores(self, texts):
        return super()._scores(texts) * self.weights_


CUSTOM_SYSTEMS = {
    "longest": Longest,
    "word-counts": WordCounts,
    "own-pipeline": OwnPipeline,
    "forest": Forest,
    "own-layers": OwnLayers,
    "scaled-ngram": ScaledNgram,
}
