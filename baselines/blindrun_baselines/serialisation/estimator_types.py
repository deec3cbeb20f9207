"""The stored types of scikit-learn. An estimator is stored as its parameters and its public fitted attributes."""

import inspect
from typing import Any

from blindrun_baselines.serialisation.stored_type import Fields, StoredType


def _get_fields(estimator: Any) -> Fields:
    fitted = {name: value for name, value in vars(estimator).items() if name.endswith("_") and name[0] != "_"}
    return {"parameters": estimator.get_params(deep=False), "fitted": fitted}


def _build_estimator(cls: Any, fields: Fields) -> Any:
    """Restore an estimator of `cls`.

    Parameters that the installed scikit-learn lacks are dropped; new ones get defaults.
    """
    accepted = inspect.signature(cls).parameters
    estimator = cls(**{name: value for name, value in fields["parameters"].items() if name in accepted})
    vars(estimator).update(fields["fitted"])
    return estimator


def _get_tfidf_fields(vectorizer: Any) -> Fields:
    return _get_fields(vectorizer) | {"idf": getattr(vectorizer, "idf_", None)}


def _build_tfidf(cls: Any, fields: Fields) -> Any:
    vectorizer = _build_estimator(cls, fields)
    if fields["idf"] is not None:
        vectorizer.idf_ = fields["idf"]
    elif fields["fitted"]:  # with use_idf=False, the vocabulary is all that was learnt
        vectorizer.set_params(vocabulary=vectorizer.vocabulary_).fit([""])
    return vectorizer


def _build_dummy(cls: Any, fields: Fields) -> Any:
    classifier = _build_estimator(cls, fields)
    classifier._strategy = classifier.strategy
    return classifier


def _get_neighbours_fields(classifier: Any) -> Fields:
    return _get_fields(classifier) | {name: vars(classifier).get(key) for name, key in _NEIGHBOURS_DATA.items()}


def _build_neighbours(cls: Any, fields: Fields) -> Any:
    """Restore a nearest-neighbours classifier, and rebuild its search index from the training data."""
    classifier = _build_estimator(cls, fields)
    if fields["features"] is not None:
        classifier.fit(fields["features"], classifier.classes_[fields["targets"]])
    return classifier


_NEIGHBOURS_DATA = {"features": "_fit_X", "targets": "_y"}
# Only estimators whose public attributes determine their predictions belong here.
_PLAIN_ESTIMATORS = {
    "pipeline": "sklearn.pipeline:Pipeline",
    "feature-union": "sklearn.pipeline:FeatureUnion",
    "one-vs-rest": "sklearn.multiclass:OneVsRestClassifier",
    "count-vectorizer": "sklearn.feature_extraction.text:CountVectorizer",
    "hashing-vectorizer": "sklearn.feature_extraction.text:HashingVectorizer",
    "tfidf-transformer": "sklearn.feature_extraction.text:TfidfTransformer",
    "label-binarizer": "sklearn.preprocessing:LabelBinarizer",
    "standard-scaler": "sklearn.preprocessing:StandardScaler",
    "pca": "sklearn.decomposition:PCA",
    "truncated-svd": "sklearn.decomposition:TruncatedSVD",
    "logistic-regression": "sklearn.linear_model:LogisticRegression",
    "ridge": "sklearn.linear_model:Ridge",
    "linear-svc": "sklearn.svm:LinearSVC",
    "gaussian-naive-bayes": "sklearn.naive_bayes:GaussianNB",
    "multinomial-naive-bayes": "sklearn.naive_bayes:MultinomialNB",
    "complement-naive-bayes": "sklearn.naive_bayes:ComplementNB",
    "bernoulli-naive-bayes": "sklearn.naive_bayes:BernoulliNB",
}

ESTIMATOR_TYPES = [
    *(StoredType(name, path, _get_fields, _build_estimator) for name, path in _PLAIN_ESTIMATORS.items()),
    StoredType("tfidf-vectorizer", "sklearn.feature_extraction.text:TfidfVectorizer", _get_tfidf_fields, _build_tfidf),
    StoredType("dummy-classifier", "sklearn.dummy:DummyClassifier", _get_fields, _build_dummy),
    StoredType(
        "nearest-neighbours", "sklearn.neighbors:KNeighborsClassifier", _get_neighbours_fields, _build_neighbours
    ),
]
