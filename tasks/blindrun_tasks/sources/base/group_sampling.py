"""Grouping of items, and stratified sampling of complete groups."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import compress, count

import numpy as np

from blindrun_tasks.sources.base.draft import Item
from blindrun_tasks.sources.base.seeded_random import SeededRandom
from blindrun_tasks.validation.items import get_context_key


def group_items(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Return `items` by their `group`."""
    groups = defaultdict(list)
    for item in items:
        groups[item.group].append(item)
    return groups


def find_first_indices(keys: Sequence[Hashable]) -> np.ndarray:
    """Return the index of the first occurrence of each of `keys`."""
    # Sorting the hashes is several times faster than a large dictionary, which only the repeated ones need.
    hashes = np.fromiter(map(hash, keys), np.int64, len(keys))
    sorted_hashes, indices = np.sort(hashes), np.arange(len(keys))
    is_repeated = np.isin(hashes, np.unique(sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]))
    first_indices: dict[Hashable, int] = {}
    repeated_keys = compress(keys, is_repeated.tolist())
    indices[is_repeated] = list(
        map(first_indices.setdefault, repeated_keys, indices[is_repeated].tolist(), strict=True)
    )
    return indices


def assign_groups(items: Sequence[Item], prefix: str, context_fields: Sequence[str] = ()) -> None:
    """Set the `group` of `items` to `prefix`-N, merging items with the same text or the same existing group.

    An item also joins the item whose text it has in one of `context_fields`, as a reply has its parent's.
    """
    indices, text_keys = np.arange(len(items)), [item.text_key for item in items]
    neighbours = []
    for keys in filter(any, (text_keys, [item.group for item in items])):
        first_indices = find_first_indices(keys)
        neighbours.append(
            np.where(first_indices == keys.index(""), indices, first_indices) if "" in keys else first_indices
        )
    for name in context_fields:
        index_by_text = {key: index for index, key in enumerate(text_keys) if key}
        context_keys = (get_context_key(item.fields.get(name, "")) for item in items)
        neighbours.append(np.fromiter(map(index_by_text.get, context_keys, count()), np.int64, len(items)))
    roots = _find_components(len(items), neighbours)
    _name_groups(items, prefix, roots)


def renumber_groups(items: Sequence[Item], prefix: str) -> None:
    """Do what `assign_groups` does for `items` that have been through it, whose texts need no second comparison."""
    _name_groups(items, prefix, find_first_indices([item.group for item in items]))


def _name_groups(items: Sequence[Item], prefix: str, first_indices: np.ndarray) -> None:
    numbers = np.cumsum(first_indices == np.arange(len(items)))[first_indices]
    for item, number in zip(items, numbers.tolist(), strict=True):
        item.group = f"{prefix}-{number}"


def _find_components(node_count: int, neighbours: Sequence[np.ndarray]) -> np.ndarray:
    """Return the smallest node in each node's connected component. Each of `neighbours` has an edge for each node."""
    roots = np.arange(node_count)
    while pending := [targets for targets in neighbours if (roots != roots[targets]).any()]:
        for targets in pending:
            np.minimum.at(roots, np.maximum(roots, roots[targets]), np.minimum(roots, roots[targets]))
            while (roots != (parents := roots[roots])).any():
                roots = parents
    return roots


def sample_groups(
    items: Sequence[Item],
    fraction: float,
    rng: SeededRandom,
    *,
    stratify_by: Sequence[str] = (),
    in_both_parts: bool = False,
) -> tuple[list[Item], list[Item]]:
    """Return complete groups with about `fraction` of the items of each label, and the remaining items.

    `stratify_by` names fields to stratify by before the label. With `in_both_parts`, every stratum of two or more
    groups is represented in both parts.
    """
    group_indices = find_first_indices([item.group for item in items])  # a group's index is that of its first item
    sizes = np.bincount(group_indices, minlength=len(items))
    is_sampled = np.zeros(len(items), bool)
    remaining_count = 0.0  # carried between strata, so that rounding errors do not accumulate
    for stratum, stratum_groups in sorted(_stratify_groups(items, group_indices, sizes, stratify_by).items()):
        groups = np.array(stratum_groups)[rng.generate_order(f"draw {stratum}", len(stratum_groups))]
        remaining_count += fraction * int(sizes[groups].sum())
        selected = []
        for group, size in zip(groups.tolist(), sizes[groups].tolist(), strict=True):
            if remaining_count >= size / 2 - 1e-9:
                selected.append(group)
                remaining_count -= size
            elif size == 1:
                break
        if in_both_parts:
            adjusted = (selected or [int(groups[sizes[groups].argmin()])])[: len(groups) - 1]
            remaining_count += int(sizes[selected].sum() - sizes[adjusted].sum())
            selected = adjusted
        is_sampled[selected] = True
    is_sampled = is_sampled[group_indices]
    return list(compress(items, is_sampled.tolist())), list(compress(items, (~is_sampled).tolist()))


def _stratify_groups(
    items: Sequence[Item], group_indices: np.ndarray, sizes: np.ndarray, stratify_by: Sequence[str]
) -> dict[tuple[str, ...], list[int]]:
    """Return the groups by stratum: the fields `stratify_by` of a group's first item, and its most frequent label."""
    labels = [item.stratum or item.label for item in items]
    later_members = np.flatnonzero(sizes == 0)
    pairs = zip(later_members.tolist(), group_indices[later_members].tolist(), strict=True)
    is_mixed = np.zeros(len(items), bool)
    is_mixed[[group for index, group in pairs if labels[index] != labels[group]]] = True
    label_counts: dict[int, Counter[str]] = defaultdict(Counter)
    for index in np.flatnonzero(is_mixed[group_indices]).tolist():
        label_counts[int(group_indices[index])][labels[index]] += 1
    for group, counts in label_counts.items():
        labels[group] = counts.most_common(1)[0][0]
    strata = defaultdict(list)
    keys = zip(*([item.fields[name] for item in items] for name in stratify_by), labels, strict=True)
    for group, key in compress(enumerate(keys), sizes.tolist()):
        strata[key].append(group)
    return strata
