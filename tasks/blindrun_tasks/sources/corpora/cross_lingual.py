"""The few-shot draft of XHate-999 and the sample: English training data, and a test set in several languages."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.base.draft import BundleDraft, Item
from blindrun_tasks.sources.base.group_sampling import group_items, sample_groups
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.base.seeded_random import SeededRandom
from blindrun_tasks.sources.baselines.selection import (
    DEFAULT_SCHEDULE,
    LEXICON_RESOURCE,
    TrainingSchedule,
    list_few_shot_baselines,
)
from blindrun_tasks.sources.writers.pages import build_task_page
from blindrun_tasks.spec import TRANSFORMER_LIMITS, parse_spec

LABELS = ("0", "1")
_FIELDS = ("lang", "domain")


def build_few_shot_draft(
    title: str,
    introduction: str,
    parts: Mapping[str, list[Item]],
    *,
    shots: float = Options.shots,
    seed: int = 0,
    resources: Sequence[Path] = (),
    schedule: TrainingSchedule = DEFAULT_SCHEDULE,
    is_xhate: bool = False,
) -> BundleDraft:
    """Return a draft whose shots are a stratified sample of the test texts, in all their languages.

    `shots` is a fraction below 1, or a number of texts. `is_xhate` is whether `parts` come from XHate-999, on which
    the baselines' published figures were measured.
    """
    texts = [members[0] for members in group_items(parts["test"]).values()]
    if not 0 <= shots < len(texts) or (shots > 1 and shots % 1):
        raise InputError(
            t"{OptionRef('shots')} must be a fraction below 1, or an integer below {len(texts):,}; got {shots:g}."
        )
    # Seeded without the data, so that every copy of the corpus has the same shots, whichever languages it has.
    sampled, _ = sample_groups(
        texts, shots if shots < 1 else shots / len(texts), SeededRandom.from_items([], seed), stratify_by=["domain"]
    )
    shot_groups = {item.group for item in sampled}
    baselines = list_few_shot_baselines(
        {item.fields["lang"] for item in parts["test"]},
        _describe_training_data(parts),
        schedule=schedule,
        has_shots=bool(shot_groups),
        has_lexicon=any(Path(path).name == LEXICON_RESOURCE for path in resources),
        is_xhate=is_xhate,
    )
    spec = parse_spec(
        {
            "title": title,
            "labels": LABELS,
            "positive": LABELS[1],
            "slices": [*_FIELDS, ",".join(_FIELDS)],
            "splits": {"smoke": {}, "test": {"public_labels": True}},
            "baselines": baselines,
            "limits": TRANSFORMER_LIMITS,
        }
    )
    return BundleDraft(
        spec,
        build_task_page(spec, introduction, "an `id`, a `text`, its `lang` and its `domain`"),
        test=[item for item in parts["test"] if item.group not in shot_groups],
        shots=[item for item in parts["test"] if item.group in shot_groups],
        train=parts["train"],
        dev=parts["dev"],
        public_fields=_FIELDS,
        resources=resources,
    )


def _describe_training_data(parts: Mapping[str, list[Item]]) -> str:
    """Return a noun phrase with the number of training texts, and the test domains that have none."""
    domains = {name: {item.fields["domain"] for item in parts[name]} for name in ("train", "test")}
    untrained_domains = sorted(domains["test"] - domains["train"])
    return f"{len(parts['train']):,} English texts" + (
        f" (none from {' or '.join(untrained_domains)})" if untrained_domains else ""
    )
