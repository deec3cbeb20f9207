import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_baselines.classical.holdout import assign_group_ids, create_fold_masks, create_holdout_mask
from blindrun_baselines.texts import Text


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.sampled_from(["", *"abcd"]), st.integers(0, 2)), min_size=1))
def test_groups_and_duplicates_are_not_split_and_every_label_stays_in_training(rows):
    texts, targets = [Text(text, group=group) for text, group, _ in rows], np.array([row[2] for row in rows])
    groups = assign_group_ids(texts)
    for validation_mask in [create_holdout_mask(groups, targets, 0.4, 0), *create_fold_masks(groups, targets, 3, 0)]:
        validation_texts, training_texts = (
            [texts[row] for row in np.flatnonzero(mask)] for mask in (validation_mask, ~validation_mask)
        )
        assert not set(validation_texts) & set(training_texts)
        assert {text.group for text in validation_texts} & {text.group for text in training_texts} <= {""}
        assert set(targets[~validation_mask]) == set(targets)


def test_folds_and_holdout_are_stratified_and_depend_on_seed():
    groups, targets = np.arange(100), np.array([0] * 80 + [1] * 20)
    masks = create_fold_masks(groups, targets, 10, seed=0)
    assert np.sum(masks, axis=0).tolist() == [1] * 100
    assert [np.bincount(targets[mask]).tolist() for mask in masks] == [[8, 2]] * 10
    first, second = (create_holdout_mask(groups, targets, 0.25, seed) for seed in (0, 1))
    assert np.bincount(targets[first]).tolist() == [20, 5]
    assert first.tolist() != second.tolist()
