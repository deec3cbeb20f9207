import random
import shutil

import numpy as np
import pytest
from sklearn.preprocessing import normalize

from blindrun_baselines.cli import main
from blindrun_baselines.systems import Gae, Hagnn, UserGcn
from blindrun_baselines.texts import Text
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.support.graph_systems import needs_torch_geometric
from tests.support.tiny_models import generate_texts
from tests.tasks.bundles import load_test_truth, read_lines, write_lines

pytestmark = needs_torch_geometric


def run_system(name, bundle, output_directory, *settings):
    directory_flags = ["--train", bundle / "train", "-i", bundle / "splits/test/input", "-o", output_directory]
    main([name, *map(str, directory_flags), "--set", "seed=1", *settings])
    return output_directory


def compute_accuracy(bundle, output_directory):
    return score(load_test_truth(bundle), output_directory)[0].metrics["accuracy"].value


@pytest.mark.parametrize(
    "command",
    [
        "gae encoder_epochs=10",
        "hagnn features=tfidf",
        "hagnn features=tfidf layer=transformer",
        "hagnn model={} layer=sage",
    ],
)
def test_shuffling_test_labels_changes_no_prediction(command, tmp_path, tiny_bert):
    """The test starts from the organiser's table, so that it also detects a label leak in `prepare`."""
    name, *settings = command.format(tiny_bert).split()
    texts, labels = generate_texts(90)
    rows = [
        {"text": f"{text} {index}", "label": label}
        for index, (text, label) in enumerate(zip(texts, labels, strict=True))
    ]
    train, predictions = write_lines(tmp_path / "train.jsonl", rows[:60]), []
    for case, case_labels in enumerate([labels[60:], random.Random(0).sample(labels[60:], 30)]):
        test = write_lines(
            tmp_path / "test.jsonl", (row | {"label": y} for row, y in zip(rows[60:], case_labels, strict=True))
        )
        prepare("table", train, bundle := tmp_path / f"bundle{case}", Options(test=test))
        output_directory = run_system(name, bundle, tmp_path / f"out{case}", "epochs=10", *settings)
        texts_by_id = {item["id"]: item["text"] for item in read_lines(bundle / "splits/test/input/items.jsonl")}
        predictions.append(
            {texts_by_id[line.pop("id")]: line for line in read_lines(output_directory / "predictions.jsonl")}
        )
    assert predictions[0] == predictions[1]
    assert len({line["score"] for line in predictions[0].values()}) > 20


@pytest.mark.parametrize("features", ["identity", "tfidf"])
def test_user_gcn_finds_planted_communities_without_reading_the_truth(features, community_bundle, tmp_path):
    without_truth = shutil.copytree(community_bundle, tmp_path / "blind", ignore=shutil.ignore_patterns("truth.jsonl"))
    if features == "tfidf":  # only the training users' posts carry signal
        lines = read_lines(without_truth / "train/train.jsonl")
        write_lines(without_truth / "train/train.jsonl", (line | {"text": f"w{line['label']}"} for line in lines))
    assert (
        compute_accuracy(
            community_bundle,
            run_system("user-gcn", without_truth, tmp_path / "out", f"features={features}", "epochs=40"),
        )
        > 0.9
    )
    assert compute_accuracy(community_bundle, run_system("char-ngram", without_truth, tmp_path / "texts")) < 0.7


def test_saved_user_gcn_classifies_new_users_by_input_edges(community_bundle, tmp_path):
    main(
        [
            "user-gcn",
            "--train",
            str(community_bundle / "train"),
            "-o",
            str(tmp_path / "saved"),
            "--set",
            "features=identity",
        ]
    )
    inputs = community_bundle / "splits/test/input"
    main(["user-gcn", "--load", str(tmp_path / "saved"), "-i", str(inputs), "-o", str(tmp_path / "out")])
    assert compute_accuracy(community_bundle, tmp_path / "out") > 0.9


def test_user_gets_label_of_most_retweeted_neighbour():
    fans, test_texts = [Text("", id=f"fan{index}") for index in range(20)], [Text("", id="asked")]
    labels = ["good", "bad"] * 10
    for counts, expected in (((9, 1), "good"), ((1, 9), "bad")):
        edges = [(fan.id, label, 5) for fan, label in zip(fans, labels, strict=True)]
        edges += [("asked", "good", counts[0]), ("asked", "bad", counts[1])]
        system = UserGcn(features="identity", epochs=50).observe(test_texts, edges).fit(fans, labels)
        assert system.predict(test_texts) == [expected]


def test_user_gcn_rejects_task_without_edges_and_invalid_edge(keyword_bundle, community_bundle, tmp_path):
    with pytest.raises(SystemExit, match="needs a network task"):
        run_system("user-gcn", keyword_bundle, tmp_path / "out")
    invalid_bundle = shutil.copytree(community_bundle, tmp_path / "broken")
    write_lines(invalid_bundle / "splits/test/input/edges.jsonl", [{"source": "a", "target": "b", "count": 0}])
    with pytest.raises(SystemExit, match=r"edges\.jsonl, line 1 needs"):
        run_system("user-gcn", invalid_bundle, tmp_path / "out")


def test_labels_propagate_along_edges_to_unseen_words():
    texts, labels = ["a1 a2", "a2 a1 a1", "b1 b2", "b2 b1 b1"], ["a", "a", "b", "b"]
    bridges, test_texts = ["a2 a3", "a1 a3", "b2 b3", "b1 b3"], ["a3", "b3"]
    system = Hagnn(features="tfidf", epochs=30).observe([*bridges, *test_texts]).fit(texts, labels)
    assert system.predict_scores(test_texts).diagonal().min() > 0.9


def test_penalty_separates_embeddings_of_different_labels():
    texts, labels = generate_texts(60)

    def compute_cross_label_similarity(penalty):
        system = Hagnn(features="tfidf", penalty=penalty, epochs=40, held_out=0).fit(texts, labels)
        vectors = normalize(system.embed(texts))
        return (vectors[::2] @ vectors[1::2].T).mean()

    assert compute_cross_label_similarity(True) < compute_cross_label_similarity(False) - 0.05


def test_gae_embeddings_do_not_depend_on_labels():
    texts, labels = generate_texts(40)
    first, second = (
        Gae(encoder_epochs=5).fit(texts, case_labels).embed(texts) for case_labels in (labels, sorted(labels))
    )
    assert first.shape == (40, Gae.size)
    assert np.array_equal(first, second)
