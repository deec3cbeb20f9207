"""Splits and ids for profiling and network bundles, whose items are users with ids that also name files or edges."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.core.normalisation import normalise_id
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.base import holdout
from blindrun_tasks.sources.base.draft import BundleDraft, Item, PreparationReport
from blindrun_tasks.sources.base.group_sampling import sample_groups
from blindrun_tasks.sources.base.holdout import DEFAULT_TEST_FRACTION
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.base.seeded_random import SeededRandom
from blindrun_tasks.sources.writers.builder import build_draft_bundle, write_truth
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.validation.label_leaks import SUSPICIOUS_Z_SCORE, has_id_leak

UsersById = dict[str, Item]  # by the id in the bundle, sorted


def split_users(
    users: list[Item],
    hidden: list[Item],
    options: Options,
    notices: list[str],
    *,
    default_fraction: float = DEFAULT_TEST_FRACTION,
) -> tuple[list[Item], list[Item]]:
    """Return the training and the test users.

    If `hidden` is empty, hold out --test-share, or else `default_fraction`, of each language and label.
    """
    if options.test_share is not None and (hidden or not 0 <= options.test_share < 1):
        raise InputError(
            t"{OptionRef('test-share')} must be between 0 and 1, such as 0.2, and cannot be combined with "
            t"{OptionRef('test')}; got {options.test_share:g}."
        )
    parts = {"train": users, "dev": [], "test": hidden}
    options = replace(options, test_share=default_fraction if options.test_share is None else options.test_share)
    holdout.hold_out_test_set(parts, options, stratify_by=list(users[0].fields), per_subset=False, notices=notices)
    return parts["train"], parts["test"]


def build_split_specs(test: list[Item], options: Options) -> dict[str, object]:
    """Return the `splits` field of task.yaml, which has no test split if `test` is empty."""
    return {"smoke": {}} | ({"test": {"public_labels": options.public_labels}} if test else {})


def assign_split_ids(draft: BundleDraft, smoke: list[Item]) -> dict[str, UsersById]:
    """Return the users of the test and smoke splits, by their ids in the bundle."""
    return ({"test": _assign_test_ids(draft)} if draft.test else {}) | {"smoke": assign_random_ids(smoke)}


def sample_smoke_users(public: list[Item], count: int) -> list[Item]:
    """Return about `count` of the `public` users, and at most half of them."""
    sampled, _ = sample_groups(
        public, min(0.5, count / len(public)), SeededRandom.from_items(public), in_both_parts=True
    )
    return sampled or public[:count]


def assign_random_ids(users: Sequence[Item]) -> UsersById:
    """Return `users` by random ids of PAN's length. The leading letter stops spreadsheets from reading a number."""
    rng = SeededRandom.from_items(users)
    ids = ("a" + digest.hex()[:31] for digest in rng.generate_digests("id", len(users)))
    return dict(sorted(zip(ids, users, strict=True)))


def _assign_test_ids(draft: BundleDraft) -> UsersById:
    """Return the test users by their original ids, or by random ids if those are ambiguous or leak the label."""
    all_users = [*draft.train, *draft.test]
    if not all(user.id for user in draft.test):
        return assign_random_ids(draft.test)
    id_counts = Counter(normalise_id(user.id) for user in all_users)
    languages = {user.fields.get("lang") for user in all_users}
    parts = [draft.test, all_users]
    parts += [[user for user in part if user.fields.get("lang") == lang] for part in parts for lang in languages]
    if any(id_counts[normalise_id(user.id)] > 1 for user in draft.test):
        reason = "Some ids are used twice"
    elif any(
        has_id_leak([user.id for user in part], [user.label for user in part], SUSPICIOUS_Z_SCORE) for part in parts
    ):
        reason = "The ids leak the label (similar ids tend to share a label)"
    else:
        return dict(sorted((user.id, user) for user in draft.test))
    draft.notices.append(
        f"{reason}, so the test split has random ones. "
        "The originals are kept as source_id in the truth, and `blindrun score` accepts either."
    )
    return assign_random_ids(draft.test)


@contextmanager
def build_user_bundle(
    draft: BundleDraft, splits: Mapping[str, UsersById], output: Path
) -> Iterator[tuple[Bundle, PreparationReport]]:
    """Yield a bundle that lacks only train/ and the inputs, and its report.

    Validation afterwards completes the report.
    """
    parts = {"train": draft.train} | {name: list(users.values()) for name, users in splits.items()}
    counts = {name: dict(Counter(user.label for user in users)) for name, users in parts.items()}
    report = PreparationReport(counts, list(draft.notices))
    for part in (part for part in ("train", "test") if part in counts):
        if missing := [label for label in draft.spec.labels if label not in counts[part]]:
            report.notices.append(f"No user in {part} is labelled {format_examples(missing)}.")
    with build_draft_bundle(draft, output, report.notices) as bundle:
        for name, users in splits.items():
            lines = (
                {"id": id_, "label": user.label, "group": user.group, **user.fields}
                | ({"source_id": user.id} if name == "test" and user.id not in ("", id_) else {})
                for id_, user in users.items()
            )
            write_truth(bundle.split_dir(name), lines, SeededRandom.from_items(users.values()))
        yield bundle, report
