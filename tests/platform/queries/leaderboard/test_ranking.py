"""Properties of ranking and sorting."""

from hypothesis import given
from hypothesis import strategies as st

from blindrun.queries.leaderboard.ranking import RankedScore, rank_scores, sort_scores
from blindrun_tasks.statistics.comparison import compute_shared_ranks

submission_lists = st.lists(
    st.tuples(st.none() | st.integers(-4, 4).map(lambda number: number / 4), st.booleans()), max_size=12
)
SORT_KEYS = {"higher": lambda value: -value, "lower": lambda value: value, "nearer to 0": abs}


def test_equal_scores_share_a_rank():
    assert compute_shared_ranks([0.3, 0.1 + 0.2, 0.1, 0.5]) == [2, 2, 1, 4]


@given(submission_lists, st.sampled_from(list(SORT_KEYS)), st.booleans())
def test_rank_counts_better_scores_and_unranked_scores_are_last(submissions, direction, descending):
    scores = rank_scores(
        [RankedScore(index, index, late, value) for index, (value, late) in enumerate(submissions)], direction
    )
    sort_key = SORT_KEYS[direction]
    competing_keys = [sort_key(value) for value, late in submissions if value is not None and not late]
    for score in scores:
        unranked = score.late or score.value is None
        assert score.rank == (None if unranked else 1 + sum(key < sort_key(score.value) for key in competing_keys))
    sorted_scores = sort_scores(scores, {score.score_id: score.rank for score in scores}, descending=descending)
    ranks = [score.rank for score in sorted_scores]
    assert ranks == sorted(filter(None, ranks), reverse=descending) + [None] * ranks.count(None)
    assert [score.late for score in sorted_scores] == sorted(late for _, late in submissions)
