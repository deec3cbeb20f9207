"""Write an image, a bundle of each kind and prediction files, from seeded synthetic data."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import yaml

from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.spec import make_spec
from tests.support.bundles import write_lines
from tests.support.images import entry, layers_archive, tar_bytes
from tests.tasks.pan_files import write_release

HIDDEN_SPLITS = ("development", "blind", "test", "sealed", "archive")
VOTE_ERROR_RATES = (0.1, 0.15, 0.4)
TOPICS = ("soup", "chess", "map")


def write_image(directory):
    """Compile system.c to `directory`/system, and return the path of an image archive that contains it."""
    flags = ["-Os", "-static", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-s", "-Wl,-z,noseparate-code"]
    subprocess.run(["gcc", *flags, "-o", directory / "system", Path(__file__).with_name("system.c")], check=True)
    layer = tar_bytes([entry("system", (directory / "system").read_bytes(), mode=0o755)])
    return layers_archive(directory / "image.tar", [layer], architecture="amd64")


def generate_votes(split, item_count):
    """Yield items whose first words are the label, each wrong with its probability in VOTE_ERROR_RATES."""
    rng = random.Random(split)
    for index in range(item_count):
        is_positive = rng.random() < 0.5
        votes = ("yes" if is_positive != (rng.random() < rate) else "no" for rate in VOTE_ERROR_RATES)
        yield {
            "id": f"{split}-{index}",
            "text": f"{' '.join(votes)} {rng.choice(TOPICS)} {split} {index}",
            "lang": rng.choice(["en", "de"]),
            "label": "yes" if is_positive else "no",
        }


def write_votes_bundle(root, hidden_splits, **spec):
    for split in ("smoke", *hidden_splits):
        items = list(generate_votes(split, 12 if split == "smoke" else 60))
        for path, keys in (("input/items.jsonl", ("id", "text", "lang")), ("truth.jsonl", ("id", "label", "lang"))):
            write_lines(root / "splits" / split / path, ({key: item[key] for key in keys} for item in items))
    write_lines(root / "train/train.jsonl", generate_votes("train", 30))
    spec |= {
        "title": "Votes",
        "labels": ["no", "yes"],
        "positive": "yes",
        "splits": {split: {} for split in ("smoke", *hidden_splits)},
        "limits": {"cpus": 1, "time_s": 60, "memory_mb": 256},
    }
    (root / "task.yaml").write_text(json.dumps(spec))
    (root / "README.md").write_text("# Votes\n\nPredict the *label* from three noisy votes.\n")


def write_evaluator_bundle(root, image):
    command = "/system count $inputDataset/gold.txt $inputRun/answers.txt $outputDir/evaluation.prototext"
    evaluator = {"convention": "tira", "command": command, "metrics": {"Hits": "higher"}}
    files = {
        "task.yaml": json.dumps({"title": "Letters", "kind": "evaluator", "evaluator": evaluator}),
        "README.md": "Predict eight letters.\n",
        "train/letters.txt": "abcdefgh",
        "splits/smoke/input/letters.txt": "s???????",
        "splits/smoke/truth/gold.txt": "smoothie",
        "splits/test/input/letters.txt": "b???????",
        "splits/test/truth/gold.txt": "baseline",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "evaluator").mkdir()
    shutil.copy(image, root / "evaluator/image.tar")


def write_bundles(directory, sources, image):
    """Write the bundles into `directory`, and the corpora that they are prepared from into `sources`."""
    write_votes_bundle(directory / "votes", HIDDEN_SPLITS, metrics=["macro_f1"])
    write_votes_bundle(directory / "queue", ["test"], metrics=["accuracy"])
    write_evaluator_bundle(directory / "evaluator", image)

    rows = [row | {"topic": row["text"].split()[3]} for row in generate_votes("table", 160)]
    table = write_lines(sources / "table.jsonl", rows)
    options = Options(label_columns=("label", "topic"), test_share=0.4, title="Two tracks")
    prepare("table", table, directory / "classification", options)
    prepare("table", table, sources / "binary", Options(positive=("yes",), test_share=0.6))
    (sources / "keywords.txt").write_text("\n".join(TOPICS[:2]))
    prepare("bias", sources / "binary", directory / "bias", Options(keywords=sources / "keywords.txt", title="Bias"))

    write_release(sources / "pan", {"en": 20, "es": 20}, posts=lambda label: 1)
    prepare("pan21", sources / "pan", directory / "profiling", Options(test_share=0.5, title="Profiling"))

    rng, users = random.Random(0), list(generate_votes("user", 60))
    write_lines(sources / "network/users.jsonl", users)
    edges = (rng.sample(users, 2) for _ in range(90))
    write_lines(sources / "network/edges.jsonl", ({"source": a["id"], "target": b["id"]} for a, b in edges))
    options = Options(test_share=0.5, title="Network", positive=("yes",), public_labels=True)
    prepare("network", sources / "network", directory / "network", options)

    # The site stores 8 KB of incompressible replicates for each score and metric, which dominate the fixtures' size.
    for kind in ("classification", "bias", "profiling", "network"):
        path = directory / kind / "task.yaml"
        spec = yaml.safe_load(path.read_text())
        tracks = make_spec(spec, kind).tracks
        for section, track in zip(spec.get("tracks") or [spec], tracks, strict=True):
            section["metrics"] = list(track.metrics[:2])
        path.write_text(yaml.safe_dump(spec, sort_keys=False))


def write_predictions(bundle, split, error_rate, path):
    """Write the truth of `split` to `path`, with a random other label for the fraction `error_rate` of the items."""
    rng = random.Random(f"{bundle.name} {split} {error_rate}")
    truth = [json.loads(line) for line in (bundle / "splits" / split / "truth.jsonl").read_text().splitlines()]
    predictions = []
    for item in truth:
        other_labels = {other["label"] for other in truth if other.get("track") == item.get("track")} - {item["label"]}
        label = rng.choice(sorted(other_labels)) if rng.random() < error_rate else item["label"]
        prediction = {key: item[key] for key in ("id", "track", "lang") if key in item} | {"label": label}
        if bundle.name == "bias":
            prediction["score"] = round((rng.random() + (label == "yes")) / 2, 3)
        predictions.append(prediction)
    return write_lines(path, predictions)
