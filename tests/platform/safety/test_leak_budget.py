"""A team sends a message through the scores of its runs, and decodes it from the API. It never exceeds the budget.

The sender knows the labels, as the budget assumes. It scores candidate predictions offline, and keeps one for each
distinct response, so that all channels of a level are used jointly.
"""

import json
import math
import random

import pytest

from blindrun.access.precision import Grid
from blindrun.access.publication import ALLOWANCE_BITS, MetricDetail, PairDetail, choose_plan, count_plan_bits
from blindrun.models import Phase, Team
from blindrun.queries.leak_budget import compute_leak_budget
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun.services.submissions.final_selection import set_final_selection
from blindrun_tasks.declarations.kinds import KINDS
from blindrun_tasks.scoring import load_truth, score
from blindrun_tasks.spec import parse_spec
from tests.support.bundles import TEST_ITEM_COUNT, generate_items, write_bundle, write_lines
from tests.support.results import publish_phase, release_phase

TRACKS = ("first", "second")
ITEMS = list(generate_items("test"))
POSITIVE_COUNT = sum(item["label"] == "yes" for item in ITEMS)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    metrics = ["macro_f1", "f1", "precision", "recall", "accuracy", "weighted_f1", "roc_auc"]
    root = tmp_path_factory.mktemp("tracks") / "bundle"
    write_bundle(root, tracks=[{"name": name} for name in TRACKS], metrics=metrics)
    for path in [root / "train/train.jsonl", *root.glob("splits/*/truth.jsonl")]:
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        write_lines(path, [line | {"track": track} for track in TRACKS for line in lines])
    return root


def build_predictions(track, true_positives, false_positives):
    """Return the rows of `track`, negatives first, with these counts of true and false positives."""
    return [
        {"id": item["id"], "label": "yes" if index < count else "no", "track": track}
        for label, count in (("no", false_positives), ("yes", true_positives))
        for index, item in enumerate(item for item in ITEMS if item["label"] == label)
    ]


def submit_predictions(scenario, predictions, *, other_team=False):
    scenario.submit_as_other_team() if other_team else scenario.submit()
    smoke_rows = [{"id": row["id"], "label": row["label"], "track": TRACKS[0]} for row in generate_items("smoke")]
    for lines in (smoke_rows, predictions):
        run = scenario.process_next_run(output="".join(json.dumps(line) + "\n" for line in lines))
        assert run.state == "finished", run.detail
    return run


def read_results(client, run):
    return {result["track"]: result["metrics"] for result in client.get(f"/api/runs/{run.pk}").json()["results"]}


def test_message_in_live_values_intervals_and_tracks_fits_the_budget(scenario, client, bundle, tmp_path):
    truth, generator = load_truth(scenario.task.spec, bundle / "splits/test"), random.Random(0)
    codebook = {}
    for _ in range(250):
        counts = generator.randint(0, POSITIVE_COUNT), generator.randint(0, TEST_ITEM_COUNT - POSITIVE_COUNT)
        (result,) = score(truth, write_lines(tmp_path / "predictions.jsonl", build_predictions(TRACKS[0], *counts)))
        rounded = Grid(0, 1).round_live_estimate(result.metrics["macro_f1"]._asdict(), 2)
        codebook[rounded.value, rounded.low, rounded.high] = counts
    assert len(codebook) > len({value for value, _, _ in codebook})  # the interval adds information
    symbols = [None, *codebook]  # None omits the second track; the first is always submitted
    message = [(generator.choice(symbols[1:]), generator.choice(symbols)) for _ in range(scenario.phase.quota)]
    message[0] = message[0][0], None

    release_phase(scenario)
    client.force_login(scenario.owner)
    decoded = []
    for pair in message:
        submitted = [(track, symbol) for track, symbol in zip(TRACKS, pair, strict=True) if symbol]
        predictions = [row for track, symbol in submitted for row in build_predictions(track, *codebook[symbol])]
        results = read_results(client, submit_predictions(scenario, predictions))
        assert {tuple(metrics) for metrics in results.values()} == {("macro_f1",)}
        decoded.append(
            tuple(tuple(results[track]["macro_f1"].values()) if track in results else None for track in TRACKS)
        )
    assert decoded == message
    sent_bits = len(message) * math.log2(len(codebook) * len(symbols))
    assert 120 < sent_bits <= compute_leak_budget(scenario.phase).channels["live"].bits


def test_live_tie_marks_add_nothing_to_the_displayed_scores(scenario, client):
    """Two runs have the same confusion matrix, but only one makes the same errors as the leader."""
    submit_predictions(scenario, build_predictions(TRACKS[0], 150, 50), other_team=True)
    paired = build_predictions(TRACKS[0], 138, 62)
    negatives, positives = paired[:-POSITIVE_COUNT], paired[-POSITIVE_COUNT:]
    unpaired = [
        row | {"label": other["label"]}
        for group in (negatives, positives)
        for row, other in zip(group, reversed(group), strict=True)
    ]
    release_phase(scenario)
    marks = {"live": [], "exact": []}
    for run in [submit_predictions(scenario, predictions) for predictions in (paired, unpaired)]:
        set_final_selection(scenario.owner, run.submission, final=True)
        refresh_changed_ties()
        for view, user in (("live", scenario.owner), ("exact", scenario.organiser)):
            client.force_login(user)
            row = client.get("/api/tasks/yes-no/leaderboard").json()["rows"][1]
            marks[view].append(row["tied_with_first"])
        set_final_selection(scenario.owner, run.submission, final=False)
    assert marks == {"live": [True, True], "exact": [False, True]}


def test_message_in_published_metrics_and_comparisons_fits_the_budget(scenario, client):
    """The counts of true and false positives on each track are the message."""
    generator = random.Random(1)
    negative_count = TEST_ITEM_COUNT - POSITIVE_COUNT
    message = [(generator.randint(1, POSITIVE_COUNT), generator.randint(0, negative_count)) for _ in TRACKS]
    other_team = submit_predictions(
        scenario, [row for track in TRACKS for row in build_predictions(track, 150, 50)], other_team=True
    )
    predictions = [
        row for track, counts in zip(TRACKS, message, strict=True) for row in build_predictions(track, *counts)
    ]
    run = submit_predictions(scenario, predictions)
    publish_phase(scenario)
    decoded = []
    for metrics in read_results(client, run).values():
        true_positives = round(metrics["recall"]["value"] * POSITIVE_COUNT)
        true_negatives = round(metrics["accuracy"]["value"] * TEST_ITEM_COUNT) - true_positives
        decoded.append((true_positives, negative_count - true_negatives))
    assert decoded == message

    # Whatever else the team could encode is at most the digits on display, even if it controlled each of them.
    displayed_bits = len(TRACKS) * math.log2((POSITIVE_COUNT + 1) * (negative_count + 1))
    for track, metrics in read_results(client, run).items():
        displayed_bits += sum(2 * math.log2(281) for estimate in metrics.values() if estimate["low"] is not None)
        forward, backward = (
            client.get(f"/api/runs/{a.pk}/compare/{b.pk}?track={track}").json()
            for a, b in ((run, other_team), (other_team, run))
        )
        assert forward["mcnemar"] is None
        for name, row in forward["metrics"].items():
            mirrored = backward["metrics"][name]
            assert row["p_value"] == (mirrored["p_value"])
            assert row["difference"]["low"] == (mirrored["difference"]["high"] and -mirrored["difference"]["high"])
            displayed_bits += math.log2(1000 * 281) if row["p_value"] else 0
    assert 200 < displayed_bits <= compute_leak_budget(scenario.phase).channels["publication"].bits


@pytest.mark.parametrize(
    ("row_count", "expected"),
    [(2, ("p_value", "distinguishable")), (12, ("p_value_at_most", "distinguishable")), (30, ("distinguishable",))],
)
def test_paired_tests_get_coarser_as_rows_increase(scenario, client, row_count, expected):
    runs = [
        submit_predictions(scenario, build_predictions(TRACKS[0], true_positives, 50), other_team=other_team)
        for true_positives, other_team in ((150, False), (100, True))
    ]
    publish_phase(scenario)
    scenario.update_phase(publication=scenario.phase.publication | {"row_count": row_count})
    row = client.get(f"/api/runs/{runs[0].pk}/compare/{runs[1].pk}").json()["metrics"]["macro_f1"]
    assert tuple(key for key in ("p_value", "p_value_at_most", "distinguishable") if row[key]) == expected
    assert "A is better" in client.get(f"/runs/{runs[0].pk}/compare/?with={runs[1].pk}").text


def test_runs_below_the_tested_rows_have_no_paired_test(scenario, client):
    runs = [
        submit_predictions(scenario, build_predictions(TRACKS[0], 150, 50), other_team=other_team)
        for other_team in (False, True)
    ]
    publish_phase(scenario)
    scenario.update_phase(publication=scenario.phase.publication | {"row_count": 1})
    comparison = client.get(f"/api/runs/{runs[0].pk}/compare/{runs[1].pk}").json()
    assert "only among the first 1 final runs" in comparison["withheld"]
    assert {row["distinguishable"] for row in comparison["metrics"].values()} == {None}


@pytest.mark.parametrize("kind", ["classification", "bias"])
@pytest.mark.parametrize("track_count", [1, 2, 3, 6])
@pytest.mark.parametrize("row_count", [0, 2, 20, 81, 1000])
def test_selected_plan_fits_the_allowance(kind, track_count, row_count):
    tracks = [{"name": f"track{index}"} for index in range(track_count)]
    spec = parse_spec({"title": "Task", "kind": kind, "labels": ["no", "yes"], "positive": "yes", "tracks": tracks})
    plan = choose_plan(spec, 10, row_count=row_count, item_count=5394)
    assert count_plan_bits(spec, plan, 10, 5394) <= ALLOWANCE_BITS
    if track_count == 1:
        assert plan.metrics is MetricDetail.ALL_INTERVALS
        assert plan.tested_row_count >= min(row_count, 60)
        assert row_count > 2 or plan.pairs in (PairDetail.ALL_METRICS, PairDetail.P_VALUE)


def test_default_budget_is_at_most_100_bytes_and_on_the_phase_pages(scenario, client):
    scenario.task.spec_data["limits"]["time_s"] = 1800
    scenario.task.save()
    Team.objects.bulk_create(Team(task=scenario.task, name=f"Team {index}") for index in range(1000))
    byte_count = compute_leak_budget(Phase.objects.get()).byte_count
    assert byte_count <= 100
    assert f"{byte_count} bytes" in client.get(f"/tasks/yes-no/phases/{scenario.phase.pk}/").text
    client.force_login(scenario.organiser)
    assert f"{byte_count} bytes" in client.get(f"/tasks/yes-no/organise/phases/{scenario.phase.pk}/").text

    del scenario.task.spec_data["tracks"][1:]
    scenario.task.save()
    release_phase(scenario)
    assert byte_count < compute_leak_budget(Phase.objects.get()).byte_count <= 100
    release_phase(scenario, retired=True)
    assert compute_leak_budget(Phase.objects.get()) is None


def test_live_budget_of_each_kind_and_ranking_metric_is_at_most_100_bytes(scenario):
    Team.objects.bulk_create(Team(task=scenario.task, name=f"Team {index}") for index in range(1000))
    release_phase(scenario)

    def compute_budget(**fields):
        spec = parse_spec({"title": "Task", "labels": ["no", "yes"], "positive": "yes", **fields})
        for row_count in (2, 81, 1000):
            assert count_plan_bits(spec, choose_plan(spec, 10, row_count=row_count, item_count=5394), 10, 5394) <= 360
        phase = Phase.objects.get()
        phase.task.spec_data = spec.model_dump(mode="json")
        return compute_leak_budget(phase)

    for kind in ("multilabel", "spans", "soft", "regression"):
        names = [metric.name for metric in KINDS[kind]]
        for name in names:
            assert compute_budget(kind=kind, metrics=[name, *names]).byte_count <= 100, name
    evaluator = {"convention": "tira", "command": "run", "metrics": {"Hits": "higher"}}
    for fields, live_state_count in (
        ({}, 11_013),
        ({"kind": "evaluator", "evaluator": evaluator}, 18_203),
        ({"kind": "evaluator", "evaluator": evaluator | {"per_item": True}}, 20_033),
    ):
        budget = compute_budget(**fields)
        assert budget.channels["live"].bits_per_use == pytest.approx(math.log2(live_state_count))
        assert budget.byte_count <= 100


def test_publication_is_decided_for_each_track(scenario, client):
    """The first run stays final on the second track, and its score on the first stays hidden."""
    first = submit_predictions(scenario, [row for track in TRACKS for row in build_predictions(track, 150, 50)])
    second = submit_predictions(scenario, build_predictions(TRACKS[0], 100, 50))
    publish_phase(scenario)
    client.force_login(scenario.owner)
    assert [list(read_results(client, run)) for run in (first, second)] == [["second"], ["first"]]
    assert "have released" in client.get(f"/api/runs/{first.pk}/compare/{second.pk}?track=first").text
