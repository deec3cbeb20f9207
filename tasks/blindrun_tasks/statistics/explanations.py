"""Notes on why a paired test can disagree with intervals or tie marks, for the site and `blindrun compare`."""

from blindrun_tasks.statistics.comparison import SIGNIFICANCE_LEVEL

TIE_NOTE = (
    "These two runs differ when tested alone, yet the ranking marks both as tied with first. A tie mark is adjusted "
    "for the number of runs, which needs stronger evidence, and every run that ranks above a tied run is tied too."
)
OVERLAP_NOTE = (
    "The two runs' intervals overlap, yet their difference is significant. Each interval includes the sampling error "
    "that both runs share, and the paired test removes it."
)
NO_OVERLAP_NOTE = (
    "The two runs' intervals do not overlap, yet their difference is not significant. It depends on few items, which "
    "the paired test allows for more strictly than the intervals do."
)
MCNEMAR_NOTE = (
    "McNemar's test and the paired test of accuracy fall on opposite sides of p = 0.05, so the evidence is "
    "borderline. McNemar's test is exact and conservative, and the paired bootstrap is approximate."
)

type Bounds = tuple[float | None, float | None]


def explain_verdict(is_significant: bool | None, bounds_a: Bounds, bounds_b: Bounds, *, both_tied: bool) -> list[str]:
    """Return notes on how a paired test disagrees with the two runs' intervals, or with their tie marks."""
    notes = [TIE_NOTE] if is_significant and both_tied else []
    (low_a, high_a), (low_b, high_b) = bounds_a, bounds_b
    if is_significant is None or low_a is None or high_a is None or low_b is None or high_b is None:
        return notes
    if is_significant == (low_a <= high_b and low_b <= high_a):
        notes.append(OVERLAP_NOTE if is_significant else NO_OVERLAP_NOTE)
    return notes


def explain_mcnemar(mcnemar_p_value: float, accuracy_p_value: float | None) -> list[str]:
    """Return a note if McNemar's test and the paired test of accuracy give different verdicts."""
    disagree = accuracy_p_value is not None and (accuracy_p_value <= SIGNIFICANCE_LEVEL) != (
        mcnemar_p_value <= SIGNIFICANCE_LEVEL
    )
    return [MCNEMAR_NOTE] if disagree else []
