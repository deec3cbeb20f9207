"""The SVG of interval bars and ranking charts."""

from defusedxml.ElementTree import fromstring
from hypothesis import given
from hypothesis import strategies as st

from blindrun.charts.intervals import fit_scale_without_outliers, render_interval_bar, render_ranking_chart
from blindrun.charts.svg import Scale
from blindrun.core.schemas.leaderboards import LeaderboardRow
from blindrun.core.schemas.results import Estimate

numbers = st.floats(allow_nan=False, allow_infinity=False)


def build_row(team, metrics):
    return LeaderboardRow(
        rank=1,
        team=team,
        team_id=1,
        is_baseline=False,
        late=False,
        tied_with_first=True,
        run=1,
        submission=1,
        name="",
        decimals=4,
        metrics=metrics,
        runtime="",
        memory="",
        runtime_s=None,
        peak_memory_bytes=None,
    )


@given(st.lists(numbers, min_size=1, max_size=6), st.text())
def test_chart_is_well_formed_for_any_scores_and_team_name(values, team):
    estimates = [Estimate(value) for value in values]
    chart = fromstring(render_ranking_chart([build_row(team, {"m": estimate}) for estimate in estimates], "m"))
    assert {element.tag.partition("}")[2] for element in chart.iter()} <= {
        "svg",
        "title",
        "text",
        "line",
        "g",
        "circle",
    }
    assert "nan" not in render_interval_bar(estimates[0], fit_scale_without_outliers(estimates))


def test_bar_spans_interval():
    svg = fromstring(render_interval_bar(Estimate(0.5, 0.25, 0.6), Scale.from_values([0, 1])))
    line = svg.find("g/line")
    assert line.get("x1") == "25.0%"
    assert svg.find("g/circle").get("cx") == "50.0%"
    assert line.get("x2") == "60.0%"


def test_outlier_is_drawn_as_arrow():
    estimates = [Estimate(value, value - 0.02, value + 0.02) for value in (0.63, 0.62, 0.61, 0.6, 0.3)]
    scale = fit_scale_without_outliers(estimates)
    assert scale.low > 0.5
    assert fromstring(render_interval_bar(estimates[-1], scale)).findtext("text") == "←"
