import csv
import json

import pytest

from blindrun_baselines.analyses import random_graphs
from blindrun_baselines.analyses.languages import compute_similarities
from blindrun_baselines.cli import main
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.support.graph_systems import HAS_TORCH_GEOMETRIC, needs_torch_geometric
from tests.tasks.bundles import write_lines


def run_analysis(output_directory, table_name, *arguments):
    main(["analyse", *map(str, arguments), "-o", str(output_directory)])
    assert (output_directory / "figure.png").read_bytes().startswith(b"\x89PNG")
    with (output_directory / f"{table_name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@needs_torch_geometric
def test_tsne_shows_hagnn_separating_held_out_texts(keyword_bundle, tmp_path):
    input_row, learnt_row = run_analysis(
        tmp_path, "separation", "tsne", keyword_bundle, "--system", "hagnn", "--set", "features=tfidf", "layer=sage"
    )
    assert float(learnt_row["silhouette"]) > float(input_row["silhouette"]) + 0.3
    assert learnt_row["dimensions"] == "32"
    assert (tmp_path / "points.csv").exists()


def test_topics_recover_planted_subjects_and_escape_labels(tmp_path):
    subjects = {"=$\\x$": "apple banana cherry plum", "_<b>": "hammer wrench drill chisel"}
    rows = ({"text": f"{words} the {n}", "label": label} for label, words in subjects.items() for n in range(30))
    prepare("table", write_lines(tmp_path / "texts.jsonl", rows), tmp_path / "bundle", Options(public_labels=True))
    topic_rows = run_analysis(tmp_path / "out", "topics", "topics", tmp_path / "bundle", "--topics", 2)
    for label, words in subjects.items():
        top_topic = max(topic_rows, key=lambda row: float(row[f"of {label}"]))
        assert set(top_topic["words"].split(", ")[:4]) == set(words.split())
    assert "<b>" not in (tmp_path / "out/results.md").read_text()
    if HAS_TORCH_GEOMETRIC:
        run_analysis(tmp_path / "out", "separation", "tsne", tmp_path / "bundle", "--set", "encoder_epochs=0")


def test_similarities_match_thesis_table_6_9():
    similarities = compute_similarities("en", ["de", "RUS", "tr-TR"])
    assert [*similarities["syntax"].values()] == pytest.approx([0.9025, 0.8118, 0.5067], abs=1e-4)
    assert [similarities[name]["de"] for name in similarities] == pytest.approx(
        [0.9025, 0.5443, 0.7628, 0.8058, 0.9976], abs=1e-4
    )


def test_scores_that_follow_syntax_correlate_with_it(tmp_path):
    syntax = {"en": 1, "de": 0.9025, "ru": 0.8118, "tr": 0.5067, "hr": 0.8318}
    slices = {f"lang={lang}": {"f1": {"value": value / 2}} for lang, value in syntax.items()}
    (path := tmp_path / "mine.json").write_text(json.dumps({"slices": slices | {"lang=de,domain=x": {}}}))
    first, second, *_ = run_analysis(tmp_path / "out", "correlation", "languages", path)
    assert first["system"] == "mine"
    assert first["features"] == "syntax"
    assert float(first["r"]) == pytest.approx(1)
    assert float(second["r"]) < 0.9
    (same_name_path := tmp_path / "other/mine.json").parent.mkdir()
    same_name_path.write_text(path.read_text())
    assert (
        len({row["system"] for row in run_analysis(tmp_path / "out", "correlation", "languages", path, same_name_path)})
        == 2
    )
    for content, message in (("[1]", "is not the output"), ('{"slices": {}}', "4 or more slices")):
        path.write_text(content)
        with pytest.raises(SystemExit, match=message):
            run_analysis(tmp_path / "out", "correlation", "languages", path)


def test_network_analysis_reads_training_graph_unless_split_is_given(
    community_bundle, keyword_bundle, tmp_path, monkeypatch
):
    monkeypatch.setattr(random_graphs, "SUBGRAPH_COUNT", 5)
    for arguments, node_count in (([], "72"), (["--split", "test"], "120")):
        assert run_analysis(tmp_path, "statistics", "network", community_bundle, *arguments)[0] == {
            "measure": "nodes",
            "value": node_count,
        }
    with pytest.raises(SystemExit, match="prepare network"):
        run_analysis(tmp_path, "statistics", "network", keyword_bundle)
