"""The holdout split of a corpus, and the deduplication of its item ids."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.core.normalisation import is_rounded_id
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.base.draft import Item
from blindrun_tasks.sources.base.group_sampling import assign_groups, renumber_groups, sample_groups
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.base.seeded_random import SeededRandom

DEFAULT_TEST_FRACTION = 0.2

Parts = dict[str, list[Item]]


def hold_out_test_set(
    parts: Parts,
    options: Options,
    *,
    stratify_by: Sequence[str],
    per_subset: bool,
    notices: list[str],
    in_both_parts: bool = True,
) -> None:
    """Hold out test items from `parts["train"]` if there is no test set, and assign group names.

    The sample is stratified by label and by the fields `stratify_by`. With `per_subset`, items are also held out from
    each subset that has no test set. `in_both_parts` is that of `sample_groups`.
    """
    fraction = DEFAULT_TEST_FRACTION if options.test_share is None else options.test_share
    public = parts["train"] + parts["dev"]
    test_groups = {item.group for item in parts["test"]} - {""}
    if shared_groups := test_groups and sorted(test_groups.intersection(item.group for item in public)):
        raise InputError(
            f"The training and test data both have items of {format_count(len(shared_groups), 'group')}: "
            f"{format_examples(shared_groups)}. Keep each group in one split."
        )
    tested_subsets = {item.subset for item in parts["test"]}
    name_public_groups: Callable[[Sequence[Item], str], None] = assign_groups
    if fraction and (
        not tested_subsets or (per_subset and any(item.subset not in tested_subsets for item in parts["train"]))
    ):
        assign_groups(public, "all", options.context_columns)
        name_public_groups = renumber_groups
        public_groups = {item.group for item in parts["dev"]} | {
            item.group for item in public if item.subset in tested_subsets
        }
        pool = [item for item in parts["train"] if item.group not in public_groups]
        hidden, remaining = sample_groups(
            pool,
            fraction,
            SeededRandom.from_items(pool, options.seed),
            stratify_by=stratify_by,
            in_both_parts=in_both_parts,
        )
        if not hidden:
            raise InputError(t"Too few groups are left for a holdout. Add data, or check {OptionRef('group')}.")
        if public_groups:
            hidden_groups = {item.group for item in hidden}
            remaining = [item for item in parts["train"] if item.group not in hidden_groups]
        parts["train"] = remaining
        parts["test"] += hidden
        notices.append(f"Held out {format_count(len(hidden), 'row')} of {len(pool):,} ({len(hidden) / len(pool):.0%}).")
    # Renumber the groups, because gaps in train/ would reveal the positions of the hidden rows.
    name_public_groups(parts["train"] + parts["dev"], "train")
    assign_groups(parts["test"], "test")


def deduplicate_ids(parts: Parts, notices: list[str]) -> None:
    """Make the test items' ids unique, and add notices for rounded and repeated ids."""
    identified_items = [item for items in parts.values() for item in items if item.id]
    if rounded := [item for item in identified_items if is_rounded_id(item.id)]:
        notices.append(f"Replaced {format_count(len(rounded), 'id')} that a spreadsheet had rounded.")
        for item in rounded:
            item.id = ""
    subsets = defaultdict(set)
    for item in identified_items:
        subsets[item.id].add(item.subset)
    if any(len(id_subsets) > 1 for item_id, id_subsets in subsets.items() if item_id):
        for item in identified_items:
            item.id = item.id and f"{item.subset}-{item.id}"
        notices.append(
            f"The files use the same ids, so each has a prefix, as in {format_examples([identified_items[0].id])}."
        )
    id_counts = Counter(item.id for item in identified_items if item.id)
    if repeated := [item_id for item_id, count in id_counts.items() if count > 1]:
        notices.append(f"Kept the repeats of {format_count(len(repeated), 'id')}: {format_examples(repeated)}.")
    occurrences: Counter[str] = Counter()
    renamed = []
    for item in (item for item in parts["test"] if item.id):
        original = item.id
        occurrences[original] += 1
        while occurrences[original] > 1 and item.id in id_counts:
            item.id = f"{original}-{occurrences[original]}"
            occurrences[original] += item.id in id_counts
        renamed += [item.id] if item.id != original else []
    if renamed:
        notices.append(f"Test ids must be unique, so duplicates became {format_examples(renamed)}.")
