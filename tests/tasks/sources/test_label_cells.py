"""`prepare table` on label cells that are not one class each."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.sources.pipeline.label_cells import check_single_classes
from tests.tasks.bundles import write_lines


@pytest.fixture
def count_labels(tmp_path):
    def count_labels(cells, **options):
        lines = ({"text": f"remark {index}", "label": cell} for index, cell in enumerate(cells * 10))
        path = write_lines(tmp_path / "data.jsonl", lines)
        return prepare("table", path, tmp_path / "bundle", Options(test_share=0, **options)).counts["train"]

    return count_labels


@pytest.mark.parametrize(
    "cells",
    [
        [0, 1 / 6, 0.5, 1],
        ["0", "0,25", "0,5", "1"],
        ["0,0", "0,1", "0,75", "1,0"],
        ["0%", "20%", "50%", "100%"],
        ["0/4", "1/4", "2/4", "4/4"],
        [-2.5, "1E-01", 1.5, 4],
    ],
)
def test_fractions_need_a_threshold(count_labels, cells):
    with pytest.raises(InputError, match=r"fractions.*--kind soft.*--kind regression.*--threshold") as caught:
        count_labels(cells)
    assert "multilabel" not in str(caught.value)
    assert count_labels(cells, threshold=0.5) == {"0": 20, "1": 20}


def test_more_fractions_than_the_label_limit_are_named(count_labels):
    with pytest.raises(InputError, match="holds fractions"):
        count_labels([index / 1100 for index in range(1100)])


def test_map_applies_after_the_threshold(count_labels):
    actual = count_labels([1, 2, 3, "unsure"], threshold=3, label_map=("1=rude", "0=kind", "unsure="))
    assert actual == {"kind": 20, "rude": 10}


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["a", "b"], {"threshold": 0.5}, "no label in 'label' is a number"),
        ([0.1, 0.2], {"threshold": 50}, "0 rows of 20 reach --threshold 50"),
        ([0.1, 0.9, "0.1;0.9"], {"threshold": 0.5}, "not one number"),
        ([0.1, 0.9, "n/a"], {"threshold": 0.5}, "not one number"),
        ([0.1, 0.9], {"kind": ("soft",), "threshold": 0.5}, "only to the kind classification"),
        ([0.1, 0.9], {"kind": ("other",)}, "must be one of classification"),
        (["0", "1", "0,1"], {}, "--kind soft.*Or it holds.*--kind multilabel"),
    ],
)
def test_unusable_options_and_ambiguous_cells_are_rejected(count_labels, cells, options, message):
    with pytest.raises(InputError, match=message):
        count_labels(cells, **options)


@pytest.mark.parametrize(
    "cells",
    [
        ["3", "1", "0,1", "1,2", "0,1,2"],
        ["none", "insult", "insult; threat"],
        ["joy|fear", "fear|anger", "anger|joy"],
        ["joy", "fear", "joy fear"],
        ["['joy']", "['joy', 'fear']", "[]"],
        [["joy"], ["fear", "joy"]],
    ],
)
def test_several_labels_in_a_cell_are_rejected(count_labels, cells):
    with pytest.raises(InputError, match=r"holds several labels in a cell.*--kind multilabel") as caught:
        count_labels(cells)
    assert "--threshold" not in str(caught.value)


@pytest.mark.parametrize("cells", [["1.1", "1.2", "2.1"], ["hate", "hate, implicit"]])
def test_kind_classification_keeps_each_cell_as_a_class(count_labels, cells):
    assert count_labels(cells, kind=("classification",)) == dict.fromkeys(cells, 10)


CLASS_NAMES = [
    *("hate", "not hate", "very positive", "positive", "Sci/Tech", "Arts, Culture", "Food & Drink", "[NONE]"),
    *("1.1 threats of harm", "2. derogation", "-1", "0", "1.0", "10", "LABEL_1", "(other)", "e.g.", "nan bread"),
]


@settings(max_examples=50, derandomize=True)
@given(st.dictionaries(st.sampled_from(CLASS_NAMES), st.integers(1, 100), min_size=2))
def test_names_of_single_classes_are_accepted(row_counts):
    check_single_classes("label", row_counts)
    with pytest.raises(InputError, match="several labels"):
        check_single_classes("label", row_counts | {";".join(row_counts): 1})
