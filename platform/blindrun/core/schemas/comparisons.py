"""Schemas of a comparison of two runs, as one viewer may see it."""

from pydantic import BaseModel

from blindrun.core.schemas.results import Estimate


class ComparedRun(BaseModel):
    """One of the two runs of a comparison."""

    run: int
    team: str
    name: str


class MetricComparison(BaseModel):
    """Two runs' scores on one metric, with the paired test of their difference."""

    a: Estimate
    b: Estimate
    difference: Estimate  # A minus B
    p_value: float | None = None
    p_value_at_most: float | None = None  # replaces `p_value` where a publication shows bands
    distinguishable: bool | None = None  # None where there is no test
    ahead: str = ""  # "a" or "b"


class McNemarTest(BaseModel):
    """McNemar's exact test of equal accuracy, with its counts of items."""

    both_right: int
    only_a: int
    only_b: int
    both_wrong: int
    p_value: float
    applies: bool


class PairwiseComparison(BaseModel):
    """A comparison of run A with run B on one track."""

    a: ComparedRun
    b: ComparedRun
    track: str
    metric: str
    disclosure: str
    level: str
    decimals: int
    metrics: dict[str, MetricComparison]
    mcnemar: McNemarTest | None = None
    withheld: str = ""  # why there is no paired test, where the disclosure level or an upgrade is the reason
    notes: list[str] = []  # why the verdict disagrees with the intervals, the tie marks or McNemar's test
