"""How a system is stored: its name, its options, its learnt attributes, and a user's own attributes."""

import dataclasses
import sys
from collections.abc import Iterator
from typing import Any

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.serialisation.stored_type import Fields, UnsupportedValueError, get_if_imported

SYSTEMS_PACKAGE = "blindrun_baselines.systems"  # a higher layer, which is looked up and never imported here
SYSTEM_PATH = f"{SYSTEMS_PACKAGE}:System"

# Each maps stored names, which never change, to attribute names.
_COMMON = {"classes": "classes_", "unlabelled_data": "observed_"}
_MULTI_TARGET = {"target_model": "target_model_"}
_NGRAM = _MULTI_TARGET | {"fallback": "fallback_", "pipeline": "pipeline_"}
_GRID_SEARCH = {"settings": "settings_", "classifier": "classifier_"}
_POST_NETWORK = {"network": "network_", "centre": "centre_"}
_GRAPH = {"nodes": "nodes_", "edges": "edges_", "network": "network_", "outputs": "outputs_", "tfidf": "tfidf_"}
# The learnt attributes of each built-in system, by its `name`. An undeclared one is stored under its attribute name.
_LEARNT_ATTRIBUTES: dict[str, dict[str, str]] = {
    "constant": _MULTI_TARGET | {"class_frequencies": "class_frequencies_"},
    "char-ngram": _NGRAM,
    "word-ngram": _NGRAM,
    "ngram-stack": {
        "vectorizers": "vectorizers_",
        "members": "members_",
        "scales": "scales_",
        "member_weights": "member_weights_",
        "intercepts": "intercepts_",
    },
    "char-pca": _GRID_SEARCH | {"ngram_length": "ngram_length_", "ngrams": "ngrams_", "pca": "pca_"},
    "mean-embedding": _GRID_SEARCH | {"adapted_encoder": "adapted_encoder_"},
    "shallow-cnn": {"word_index": "word_index_", "batch_size": "batch_size_", "network": "network_"},
    "frozen-sequence": _POST_NETWORK | {"width": "width_"},
    "dense-embedding": {
        **_POST_NETWORK,
        "word_index": "word_index_",
        "domains": "domains_",
        "domain_systems": "domain_systems_",
        "permutation_tests": "permutation_tests_",
    },
    "ngram-cnn": _POST_NETWORK,
    "cbow": {"ngrams": "ngrams_", "classifier": "classifier_", "network": "network_"},
    "finetune": {
        "stage_key": "stage_key_",
        "weights": "weights_",
        "start_layer": "start_layer_",
        "weight_deltas": "weight_deltas_",
    },
    "house": {
        "weights": "weights_",
        "ridge": "ridge_",
        "field_values": "field_values_",
        "scaling": "scaling_",
        "language_means": "language_means_",
        "dimension_scales": "dimension_scales_",
    },
    "gae": _GRAPH | {"scaler": "scaler_", "classifier": "classifier_"},
    "hagnn": _GRAPH,
    "user-gcn": _GRAPH,
    "keyword-lstm": {"keywords": "keywords_", "word_index": "word_index_", "network": "network_"},
    "debias": {"outputs": "output_indices_", "fitted_texts": "fitted_texts_", "weights": "weights_"},
    "prompt": {"examples": "examples_", "class_frequencies": "class_frequencies_"},
}
# The value of an option in a file that was saved before the option existed, where that is not its default.
_ABSENT_OPTIONS: dict[str, Fields] = {"house": {"encoder_layers": 0, "prefix": "", "standardise": False}}


def _get_built_in_classes() -> dict[str, Any]:
    """Return the system classes that the systems package exports, by name. Users can modify `SYSTEMS` itself."""
    exports = vars(sys.modules[SYSTEMS_PACKAGE]).values()
    return {cls.name: cls for cls in exports if isinstance(cls, type) and hasattr(cls, "name")}


def identify_system(cls: type) -> Fields:
    """Return the stored identity of the system class `cls`: a built-in system's name, or else the class's name."""
    name = next((name for name, built_in in _get_built_in_classes().items() if built_in is cls), None)
    return {"name": name or cls.__name__, "is_custom": name is None}


def get_attribute_names(cls: type) -> dict[str, str]:
    """Map stored names to the attributes that the system class `cls` has or inherits from built-in code."""
    attribute_names = dict(_COMMON)
    for name, built_in in _get_built_in_classes().items():
        if issubclass(cls, built_in):
            attribute_names |= _LEARNT_ATTRIBUTES.get(name, {})
    return attribute_names


def get_system_fields(system: Any) -> Fields:
    cls, state = type(system), system.__getstate__()
    if isinstance(state, tuple) and not hasattr(cls, "__setstate__"):  # a class with __slots__
        state = (state[0] or {}) | state[1]
    if not isinstance(state, dict):
        raise UnsupportedValueError(f"a {cls.__name__} whose __getstate__ does not return a dict")
    state = dict(state)
    options = {field.name: state.pop(field.name) for field in dataclasses.fields(cls) if field.name in state}
    learnt = {name: state.pop(attribute) for name, attribute in get_attribute_names(cls).items() if attribute in state}
    return identify_system(cls) | {"options": options, "learnt": learnt, "custom_attributes": state}


def build_system(fields: Fields, expected_class: type | None) -> Any:
    """Restore a system without calling its `__init__`. `expected_class` is the class whose `load` was called."""
    cls = find_system_class(fields["name"], fields["is_custom"], expected_class)
    attribute_names = get_attribute_names(cls)
    learnt = {attribute_names[name]: value for name, value in fields["learnt"].items()}
    options = _ABSENT_OPTIONS.get(getattr(cls, "name", ""), {}) | fields["options"]
    system, state = object.__new__(cls), options | learnt | fields["custom_attributes"]
    if hasattr(system, "__setstate__"):
        system.__setstate__(state)
    else:
        for attribute, value in state.items():
            if attribute.startswith("__"):
                raise ValueError(f"invalid attribute name {attribute!r}")
            object.__setattr__(system, attribute, value)
    return system


def find_system_class(name: str, is_custom: bool, expected_class: type | None) -> Any:
    """Return the system class called `name`. A custom class must already be defined: a file imports nothing."""
    if not is_custom:
        return _get_built_in_classes()[name]
    candidates = find_custom_classes(name, expected_class)
    if len(candidates) != 1:
        raise BaselineError(
            f"It needs the custom system class {name!r}, and {len(candidates)} classes of that name are defined. "
            f"Import the class, and call {name}.load."
        )
    return candidates[0]


def find_custom_classes(name: str, expected_class: type | None) -> list[type]:
    """Return `expected_class` if it is a custom system called `name`, or else all such classes that are defined."""
    subclasses = dict.fromkeys(_iterate_subclasses(get_if_imported(SYSTEM_PATH)))
    candidates = [cls for cls in subclasses if cls.__name__ == name and identify_system(cls)["is_custom"]]
    if expected_class in candidates:
        return [expected_class]
    # A class that was redefined, as in a notebook, stays among the subclasses until it is collected.
    return [cls for cls in candidates if get_if_imported(f"{cls.__module__}:{name}") is cls] or candidates


def _iterate_subclasses(cls: type[object]) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _iterate_subclasses(subclass)
