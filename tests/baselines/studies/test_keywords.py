import csv
import json
import random
import shutil

import pytest

from blindrun_baselines.cli import main
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.support.tiny_models import WORDS
from tests.tasks.bundles import read_lines, write_lines

POSITIVE_WORDS = WORDS["en"]["1"]


def read_csv(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_command_evaluates_keywords_and_writes_files_for_bias_task(keyword_bundle, tmp_path, capsys):
    (lexicon := tmp_path / "lexicon.txt").write_text("rude\nvile\nother\n")
    arguments = ["--method", "HMRF", "tf", "--lexicon", str(lexicon), "--lstm", "1", "--set", "top=4"]
    main(["keywords", str(keyword_bundle), "-o", str(output_directory := tmp_path / "out"), *arguments])
    assert "### retrieval" in capsys.readouterr().out
    assert (output_directory / "figure.png").read_bytes().startswith(b"\x89PNG")
    [hmrf, _] = read_csv(output_directory / "retrieval.csv")
    assert hmrf["positives with a keyword"] == "1.0"
    assert hmrf["others with a keyword"] == "0.0"
    assert read_csv(output_directory / "overlap.csv")[0] == {
        "method": "hmrf",
        "hmrf": "1.0",
        "tf": "0.75",
        "lexicon": "0.5",
    }
    assert [row["method"] for row in read_csv(output_directory / "keyword-lstm.csv")] == ["none", "hmrf", "tf"]

    (output_directory / "hmrf.txt").write_text(
        (output_directory / "hmrf.txt").read_text() + "post\n"
    )  # a keyword that occurs under both labels
    prepare(
        "bias", keyword_bundle, tmp_path / "bias", Options(keywords=output_directory / "hmrf.txt", min_class_size=0)
    )
    assert set(json.loads((tmp_path / "bias/train/keywords.json").read_text())) == {*POSITIVE_WORDS, "post"}
    with open_bundle(tmp_path / "bias") as bias:
        strategies = [baseline.options["strategy"] for baseline in bias.spec.baselines if baseline.system == "debias"]
    assert strategies == ["original", "v1", "v2", "v3"]


def test_test_labels_affect_evaluation_but_not_extraction(keyword_bundle, tmp_path):
    relabelled = shutil.copytree(keyword_bundle, tmp_path / "scrambled")
    rng, truth = random.Random(0), relabelled / "splits/test/truth.jsonl"
    write_lines(truth, [line | {"label": rng.choice("01")} for line in read_lines(truth)])
    for name, bundle in (("a", keyword_bundle), ("b", relabelled)):
        main(["keywords", str(bundle), "-o", str(tmp_path / name), "--method", "hmrf", "tfidf"])
    assert read_csv(tmp_path / "a/scores.csv") == read_csv(tmp_path / "b/scores.csv")
    assert read_csv(tmp_path / "a/retrieval.csv") != read_csv(tmp_path / "b/retrieval.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--set", "top=0"], "top must be"), (["--split", "x"], "no split"), (["--lexicon", "gone"], "no lexicon")],
)
def test_invalid_argument_is_rejected_before_extraction(keyword_bundle, tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["keywords", str(keyword_bundle), "-o", str(tmp_path / "out"), *arguments])
    assert not (tmp_path / "out").exists()
