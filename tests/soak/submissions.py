"""Planned submissions, each with its expected outcome and score."""

from dataclasses import dataclass
from enum import StrEnum

from tests.soak.tasks import BUILT_IN_TASK, EVALUATOR_TASK, STAGE_MB, TEAM_COUNT
from tests.support.bundles import TEST_ITEM_COUNT, generate_items

IS_SMOKE_RUN = "grep -q smoke $inputDataset/items.jsonl"
SUBMISSIONS_PER_IMAGE = 100
SHARED_PACKAGE, PACKAGE_VERSION_COUNT = "offset", 4


class Kind(StrEnum):
    ARCHIVE = "image archive"
    REGISTRY = "image in the registry"
    EVALUATOR = "image scored by an evaluator"
    CODE = "code"
    REQUIREMENTS = "code with requirements"
    STAGE = "training stage"
    CHILD = "child of a training stage"


# Each child adds a stage, so the weight of STAGE is that of stages without a child.
KIND_WEIGHTS = {
    Kind.ARCHIVE: 56,
    Kind.REGISTRY: 10,
    Kind.EVALUATOR: 10,
    Kind.CODE: 8,
    Kind.REQUIREMENTS: 6,
    Kind.STAGE: 3,
    Kind.CHILD: 7,
}
SCORED_KINDS = tuple(kind for kind in Kind if kind != Kind.STAGE)


@dataclass(frozen=True)
class Behaviour:
    """`expected_outcomes` has the outcome of the smoke or training run and, if there is one, of the hidden run."""

    weight: int
    first_command: str
    expected_outcomes: tuple[str, ...]
    kinds: tuple[Kind, ...] = SCORED_KINDS


BEHAVIOURS = {
    "succeeds": Behaviour(70, "true", ("finished", "finished")),
    "crashes": Behaviour(7, "exit 3", ("crashed",), tuple(Kind)),
    "crashes on hidden": Behaviour(7, f"{IS_SMOKE_RUN} || exit 3", ("finished", "crashed")),
    "exits as if killed": Behaviour(3, f"{IS_SMOKE_RUN} || exit 137", ("finished", "crashed")),
    "writes nothing on hidden": Behaviour(5, f"{IS_SMOKE_RUN} || exit 0", ("finished", "invalid_output")),
    "is cancelled": Behaviour(4, "sleep 3000", ("cancelled",), tuple(Kind)),
    "is cancelled on hidden": Behaviour(4, f"{IS_SMOKE_RUN} || sleep 3000", ("finished", "cancelled")),
    "crashes the evaluator": Behaviour(
        7, f"{IS_SMOKE_RUN} || touch $outputDir/crash", ("finished", "evaluator_fault"), (Kind.EVALUATOR,)
    ),
    "requires a missing package": Behaviour(7, "true", ("build_failed",), (Kind.REQUIREMENTS,)),
    "has a cancelled parent": Behaviour(7, "true", ("parent_failed",), (Kind.CHILD,)),
    "trains": Behaviour(5, "true", ("finished",), (Kind.STAGE,)),
    "exceeds stage_mb": Behaviour(
        10, f"head -c {2 * STAGE_MB << 20} /dev/zero > $outputDir/excess", ("invalid_output",), (Kind.STAGE,)
    ),
}
# A schedule starts with these. With the submissions that the faults target, the first two complete the kinds, and all
# complete the behaviours.
FIRST_SUBMISSIONS = [
    (Kind.ARCHIVE, "is cancelled on hidden"),
    (Kind.CODE, "crashes on hidden"),
    (Kind.EVALUATOR, "crashes the evaluator"),
    (Kind.CHILD, "has a cancelled parent"),
    (Kind.ARCHIVE, "exits as if killed"),
    (Kind.STAGE, "exceeds stage_mb"),
    (Kind.REQUIREMENTS, "requires a missing package"),
    (Kind.ARCHIVE, "crashes"),
    (Kind.ARCHIVE, "writes nothing on hidden"),
]


@dataclass(frozen=True)
class SubmissionPlan:
    key: str
    kind: Kind
    behaviour: str
    team_index: int
    image_index: int
    forced_yes_count: int  # predicts "yes" for this many leading items, so that scores differ between submissions
    sleep_s: float
    is_sent_twice: bool
    package: str  # only Kind.REQUIREMENTS uses it
    package_version: int
    parent: SubmissionPlan | None = None

    @property
    def expected_outcomes(self):
        return BEHAVIOURS[self.behaviour].expected_outcomes

    @property
    def task(self):
        return EVALUATOR_TASK if self.kind == Kind.EVALUATOR else BUILT_IN_TASK

    @property
    def lineage(self):
        """The plan's parent, if it has one, and then the plan."""
        return [self.parent, self] if self.parent else [self]

    def compute_accuracy(self, *, hidden):
        items = list(generate_items("test" if hidden else "smoke"))
        predictions = (
            "yes" if index < self.forced_yes_count else item["text"].split()[0] for index, item in enumerate(items)
        )
        hit_count = sum(prediction == item["label"] for prediction, item in zip(predictions, items, strict=True))
        return hit_count / len(items)


def choose_submission(rng):
    """Return a random kind and a behaviour that suits it."""
    kind = rng.choices(list(KIND_WEIGHTS), list(KIND_WEIGHTS.values()))[0]
    names = [name for name, behaviour in BEHAVIOURS.items() if kind in behaviour.kinds]
    return kind, rng.choices(names, [BEHAVIOURS[name].weight for name in names])[0]


def count_runs(kind, behaviour):
    return len(BEHAVIOURS[behaviour].expected_outcomes) + (kind == Kind.CHILD)


def plan_submission(index, kind, behaviour, rng, *, is_fault_target):
    """Return the plan at `index` of the schedule. Some runs sleep, so that faults occur while they are running.

    The target of a fault always sleeps, and requires a package that no earlier build has resolved.
    """
    fields = {
        "team_index": rng.randrange(TEAM_COUNT),
        "image_index": index // SUBMISSIONS_PER_IMAGE,
        "forced_yes_count": rng.randint(1, TEST_ITEM_COUNT),
        "sleep_s": 1 if is_fault_target else rng.choice([0, 0, 0, 0.3, 1]),
        "is_sent_twice": rng.random() < 0.2,
        "package": f"{SHARED_PACKAGE}{index}" if is_fault_target else SHARED_PACKAGE,
        "package_version": rng.randint(1, PACKAGE_VERSION_COUNT),
    }
    if kind == Kind.CHILD:
        parent_behaviour = "is cancelled" if behaviour == "has a cancelled parent" else "trains"
        fields["parent"] = SubmissionPlan(f"stage-{index}", Kind.STAGE, parent_behaviour, **fields)
    return SubmissionPlan(f"submission-{index}", kind, behaviour, **fields)
