"""Stratified hold-out sets and cross-validation folds.

A group or a duplicate text is never split across the two sides.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


def assign_group_ids(texts: Sequence[str]) -> Indices:
    """Return a group id for each of `texts`. Texts with the same `group` or the same content share an id."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first_rows: dict[tuple[bool, str], int] = {}
    links = [(row, first_rows.setdefault((False, text), row)) for row, text in enumerate(texts)]
    row_groups = ((row, getattr(text, "group", "")) for row, text in enumerate(texts))
    links += [(row, first_rows.setdefault((True, group), row)) for row, group in row_groups if group]
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(texts), len(texts)))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def create_fold_masks(groups: Indices, targets: Indices, fold_count: int, seed: int) -> list[Mask]:
    """Return up to `fold_count` disjoint validation masks: fewer, or none, if there are too few `groups`."""
    ranks = _rank_groups(groups, targets, seed) % fold_count
    masks = (_keep_classes_in_training(ranks == fold, groups, targets) for fold in np.unique(ranks))
    return [mask for mask in masks if mask.any()]


def create_holdout_mask(groups: Indices, targets: Indices, fraction: float, seed: int) -> Mask:
    """Return a validation mask with about `fraction` of each class's groups."""
    ranks = _rank_groups(groups, targets, seed)
    return _keep_classes_in_training(np.floor((ranks + 1) * fraction) > np.floor(ranks * fraction), groups, targets)


def _rank_groups(groups: Indices, targets: Indices, seed: int) -> Indices:
    """Return for each text the rank of its group in a random order that is sorted by class."""
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first_rows)), targets[first_rows]))
    return np.argsort(order)[group_indices]


def _keep_classes_in_training(validation_mask: Mask, groups: Indices, targets: Indices) -> Mask:
    """Return `validation_mask` without the groups of any class that would have no training text left."""
    return validation_mask & ~np.isin(groups, groups[~np.isin(targets, targets[~validation_mask])])
