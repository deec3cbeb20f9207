"""Small hand-written bundles. Hidden texts and ids contain SECRET, which no untrusted user may ever see."""

import json
import random
from pathlib import Path

from tests.support.images import write_busybox_archive

SECRET = "h1dd3n"
SMOKE_ITEM_COUNT, TEST_ITEM_COUNT = 20, 400

# The first word of a text is its label, except in every tenth item, so a shell script can score 90%.
FIRST_WORD_COMMAND = r"""sed -E 's/.*"id": "([^"]*)".*"text": "([a-z]*).*/{"id": "\1", "label": "\2"}/' """
GOOD_COMMAND = FIRST_WORD_COMMAND + "$inputDataset/items.jsonl > $outputDir/predictions.jsonl"
# For training stages in real containers. With the default `stage_mb` each reserves 8 GB of the disk that all test
# processes share, and the workers of other tests then evict their caches.
SMALL_STAGE_LIMITS = {"time_s": 60, "memory_mb": 512, "stage_mb": 16}


def generate_items(split):
    """Yield the labelled items of `split`."""
    marker, count = (SECRET, TEST_ITEM_COUNT) if split == "test" else (split, SMOKE_ITEM_COUNT)
    for index in range(count):
        label = random.Random(index).choice(["yes", "no"])
        word = label if index % 10 else {"yes": "no", "no": "yes"}[label]
        lang = "en" if index % 40 != 3 else "sq" if split == "test" else "hr"
        yield {"id": f"{marker}-{index}", "text": f"{word} {marker} {index}", "lang": lang, "label": label}


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_bundle(root: Path, *, title="Yes or no", time_s=60, **fields):
    root.mkdir(parents=True)
    spec = {
        "title": title,
        "labels": ["no", "yes"],
        "positive": "yes",
        "metrics": ["macro_f1", "accuracy"],
        "slices": ["lang"],
        "limits": {"time_s": time_s, "memory_mb": 512},
        **fields,
    }
    (root / "task.yaml").write_text(json.dumps(spec))
    (root / "README.md").write_text(f"# {title}\n\nSay whether a text means *yes*.\n")
    write_lines(root / "train" / "train.jsonl", generate_items("train"))
    for split in ("smoke", "test"):
        inputs = ({key: row[key] for key in ("id", "text", "lang")} for row in generate_items(split))
        write_lines(root / "splits" / split / "input" / "items.jsonl", inputs)
        truth = ({key: row[key] for key in ("id", "label", "lang")} for row in generate_items(split))
        write_lines(root / "splits" / split / "truth.jsonl", truth)
    return root


def format_predictions(split, *, error_count=0):
    """Return the truth of `split` as JSON Lines, with the first `error_count` labels flipped."""
    opposite_labels = {"yes": "no", "no": "yes"}
    lines = (
        {"id": row["id"], "label": opposite_labels[row["label"]] if index < error_count else row["label"]}
        for index, row in enumerate(generate_items(split))
    )
    return "".join(json.dumps(line) + "\n" for line in lines)


COUNT_MATCHES_SCRIPT = "n=$(cat {predictions}/answers.txt {truth}/gold.txt | sort | uniq -d | wc -l); "
EVALUATORS = {
    "tira": COUNT_MATCHES_SCRIPT.format(predictions="$inputRun", truth="$inputDataset")
    + """printf 'measure {\\n key: "Hits"\\n value: "%s"\\n}\\n' $n > $outputDir/evaluation.prototext""",
    "codabench": COUNT_MATCHES_SCRIPT.format(predictions="/app/input/res", truth="$1/ref")
    + "echo Hits: $n > $2/scores.txt",
}
COPY_COMMAND = "head -n 3 $inputDataset/words.txt > $outputDir/answers.txt"


MACRO_F1_PROGRAM = """
BEGIN { FS = "," }
FNR == 1 { next }
NR == FNR { gold[$1] = $2; support[$2]++; next }
!($1 in gold) { print "unknown id " $1 > (output "/invalid_submission.txt"); next }
{ predicted[$2]++; if (gold[$1] == $2) correct[$2]++ }
END {
  for (label in support) { sum += 2 * correct[label] / (support[label] + predicted[label]); count++ }
  printf "macro_f1: %.12f\\n", sum / count > (output "/scores.txt")
  printf "measure { key: \\"macro_f1\\" value: \\"%.12f\\" }", sum / count > (output "/evaluation.prototext")
}
"""


def format_label_table(split, *, error_count=0):
    """Return the result of `format_predictions` as CSV."""
    rows = map(json.loads, format_predictions(split, error_count=error_count).splitlines())
    return "id,label\n" + "".join(f"{row['id']},{row['label']}\n" for row in rows)


def write_jackknife_bundle(root: Path, convention):
    """Write a bundle with the items of `write_bundle`, whose evaluator computes macro-F1 from hard-coded paths."""
    truth, predictions, output = {
        "tira": ("/tira-data/input_truth", "/tira-data/input-run", "/tira-data/eval_output"),
        "codabench": ("/app/input/ref", "/app/input/res", "/app/output"),
    }[convention]
    write_evaluator_bundle(root, convention)
    evaluator = {
        "convention": convention,
        "command": f"awk -v output={output} -f score.awk {truth}/gold.csv {predictions}/answer.csv",
        "metrics": {"macro_f1": "higher"},
        "jackknife": {"truth": {"files": "gold.csv"}, "predictions": {"files": "answer.csv"}},
    }
    (root / "task.yaml").write_text(json.dumps({"title": "Yes or no", "kind": "evaluator", "evaluator": evaluator}))
    (root / "evaluator/program").mkdir(exist_ok=True)
    (root / "evaluator/program/score.awk").write_text(MACRO_F1_PROGRAM)
    for split in ("smoke", "test"):
        (root / f"splits/{split}/truth/gold.csv").write_text(format_label_table(split))
    return root


def write_evaluator_bundle(root: Path, convention, *, script=None):
    """Write a bundle whose evaluator counts the predicted words that are in the truth. COPY_COMMAND scores 2."""
    script = script or EVALUATORS[convention]
    evaluator = {"convention": convention, "metrics": {"Hits": "higher", "Loss": "lower"}}
    files = {"README.md": "Pick words.", "train/words.txt": "example\n"}
    if convention == "tira":
        evaluator["command"] = script
    else:
        files["evaluator/program/metadata.yaml"] = "command: sh score.sh $input $output\n"
        files["evaluator/program/score.sh"] = script
    for split, marker in (("smoke", "smoke"), ("test", SECRET)):
        files[f"splits/{split}/input/words.txt"] = "a\nb\nc\nd\n"
        files[f"splits/{split}/truth/gold.txt"] = f"a\nc\n{marker}\n"
    files["task.yaml"] = json.dumps({"title": "Words", "kind": "evaluator", "evaluator": evaluator})
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "evaluator").mkdir(exist_ok=True)
    write_busybox_archive(root / "evaluator" / "image.tar")
    return root


PER_ITEM_PROGRAM = r"""
BEGIN { FS = "," }
FNR == 1 { next }
NR == FNR { gold[$1] = $2; next }
{
  hit = gold[$1] == $2; hits += hit; count++
  printf "{\"id\": \"%s\", \"Hits\": %d, \"Loss\": %d}\n", $1, hit, 100 - 100 * hit > (output "/per_item.jsonl")
}
END { printf "Hits: %.6f\nLoss: %.6f\n", hits / count, 100 - 100 * hits / count > (output "/scores.txt") }
"""


def write_per_item_bundle(root: Path):
    """Write a bundle with the items of `write_bundle`, and an evaluator with a track for each of its two metrics."""
    write_jackknife_bundle(root, "codabench")
    spec = json.loads((root / "task.yaml").read_text())
    spec["evaluator"] |= {"metrics": {"Hits": "higher", "Loss": "lower"}, "jackknife": None, "per_item": True}
    tracks = [{"name": "hits", "metrics": ["Hits"]}, {"name": "loss", "metrics": ["Loss"]}]
    (root / "task.yaml").write_text(json.dumps(spec | {"tracks": tracks, "slices": ["lang"]}))
    (root / "evaluator/program/score.awk").write_text(PER_ITEM_PROGRAM)
    for split in ("smoke", "test"):
        lines = ({"id": row["id"], "lang": row["lang"]} for row in generate_items(split))
        write_lines(root / f"splits/{split}/truth/item_ids.jsonl", lines)
    return root
