"""Write format_1.tar.xz: systems saved by release 0.1.0, their synthetic inputs, and that release's predictions.

This script uses the names of 0.1.0. Run it in a checkout of commit 3eba9f0, with its Python 3.11 environment:

    PYTHONPATH=. .venv/bin/python /path/to/generate_format_1.py
"""

import json
import os
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from custom_systems import CUSTOM_SYSTEMS

from blindrun_baselines import cli, files, options
from blindrun_baselines.neural import small_networks
from blindrun_baselines.systems import SYSTEMS
from blindrun_baselines.texts import Text
from tests.support.tiny_models import VOCABULARY, invented, save_tiny_model

MODEL = "model=tiny-bert"
SMALL_GRAPH = "hidden=4 epochs=5"
SMALL_SEQUENCE = "hidden=4 epochs=2"
FINE_TUNING = f"{MODEL} epochs=2 learning_rate=0.005"

# Saved by System.save. Each value is the task, the system and its options.
API_CASES = {
    "constant": "binary constant",
    "char-ngram": "three-labels char-ngram",
    "char-ngram-empty-texts": "empty-texts char-ngram",
    "word-ngram": "binary word-ngram lowercase=false",
    "ngram-stack": "three-labels ngram-stack folds=2 char_n=3",
    "char-pca": "binary char-pca folds=2 dimensions=4",
    "char-pca-svm": "three-labels char-pca folds=2 dimensions=4 classifier=svm",
    "char-pca-empty-texts": "empty-texts char-pca",
    "mean-embedding": f"binary mean-embedding {MODEL} folds=2",
    "mean-embedding-adapted": f"binary mean-embedding {MODEL} folds=2 adapt=posts.txt adapt_learning_rate=0.005",
    "shallow-cnn": "binary shallow-cnn dimensions=4 filters=4 epochs=2",
    "shallow-cnn-max": "binary shallow-cnn dimensions=4 filters=4 epochs=2 pooling=max",
    "frozen-sequence": f"binary frozen-sequence {MODEL} {SMALL_SEQUENCE} layers=2",
    "frozen-sequence-transformer": f"binary frozen-sequence {MODEL} {SMALL_SEQUENCE} head=transformer-deep hidden=12",
    "frozen-sequence-vectors": f"binary frozen-sequence vectors=words.vec {SMALL_SEQUENCE} head=lstm",
    "dense-embedding": f"binary dense-embedding {SMALL_SEQUENCE} dimensions=4 max_tokens=10",
    "dense-embedding-domains": (
        f"binary dense-embedding {SMALL_SEQUENCE} dimensions=4 max_tokens=10 training=cross-domain permutations=9"
    ),
    "ngram-cnn": f"binary ngram-cnn {MODEL} {SMALL_SEQUENCE} filters=3",
    "cbow": f"binary cbow {MODEL}",
    "cbow-knn": f"three-labels cbow {MODEL} classifier=knn",
    "cbow-naive-bayes": f"binary cbow {MODEL} classifier=naive-bayes",
    "cbow-network": f"binary cbow {MODEL} classifier=network epochs=2",
    "cbow-tfidf": "binary cbow features=tfidf",
    "cbow-tfidf-knn": "binary cbow features=tfidf classifier=knn",
    "cbow-tfidf-naive-bayes": "three-labels cbow features=tfidf classifier=naive-bayes",
    "finetune": f"shots finetune {FINE_TUNING} shot_layers=1 shot_learning_rate=0.005",
    "house": f"shots house {FINE_TUNING} layers=1",
    "house-without-shots": f"binary house {FINE_TUNING} layers=1",
    "gae": f"binary gae {SMALL_GRAPH} size=4 encoder_epochs=5",
    "gae-without-encoder": f"binary gae {SMALL_GRAPH} encoder_epochs=0",
    "hagnn": f"binary hagnn {MODEL} {SMALL_GRAPH}",
    "hagnn-transformer": f"binary hagnn features=tfidf {SMALL_GRAPH} layer=transformer",
    "hagnn-sage": f"binary hagnn features=tfidf {SMALL_GRAPH} layer=sage",
    "hagnn-none": f"binary hagnn features=tfidf {SMALL_GRAPH} layer=none",
    "user-gcn": f"network user-gcn {SMALL_GRAPH}",
    "keyword-lstm": f"binary keyword-lstm {SMALL_SEQUENCE} dimensions=4 keywords=tf top=3",
    "keyword-lstm-without-keywords": f"binary keyword-lstm {SMALL_SEQUENCE} dimensions=4 keywords=none",
    "debias": f"binary debias {FINE_TUNING} strategy=v3",
    "one-label": "one-label word-ngram",
    "custom": "binary longest limit=30",
    "custom-collections": "binary word-counts",
    "custom-pipeline": "binary own-pipeline",
    "custom-layers": "binary own-layers",
    "custom-subclass": "binary scaled-ngram",
    "custom-forest": "binary forest",
}
# Saved by `blindrun-baseline`, which adds parts.json.
COMMAND_CASES = {
    "single-model": "binary word-ngram positive=0",
    "tracks": "tracks char-ngram max_n=2",
    "profiling": "profiling char-pca folds=2 dimensions=2",
    "profiling-network": f"profiling dense-embedding {SMALL_SEQUENCE} dimensions=4 max_tokens=10",
    "network": f"network user-gcn {SMALL_GRAPH} features=identity",
}


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_rows(path, rows):
    write_file(path, "".join(json.dumps(row) + "\n" for row in rows))


def generate_rows(count, seed, lang="en"):
    texts, labels = invented(count, seed=seed, lang=lang)
    return [
        {"id": f"{lang}{seed}-{index}", "text": text, "label": label, "lang": lang, "domain": "xy"[index // 2 % 2]}
        for index, (text, label) in enumerate(zip(texts, labels, strict=True))
    ]


def write_tasks():
    train, test = generate_rows(40, 0), generate_rows(6, 1) + generate_rows(2, 1, "de")
    training_rows = {
        "binary": train,
        "shots": train,
        "network": train,
        "three-labels": train + [row | {"label": "2"} for row in generate_rows(12, 2, "de")],
        "empty-texts": [row | {"text": ""} for row in train[:5]],
        "one-label": train[::2],
        "tracks": [row | {"track": lang} for lang in ("en", "de") for row in generate_rows(20, 0, lang)],
    }
    for task, rows in training_rows.items():
        write_rows(f"tasks/{task}/train/train.jsonl", rows)
        write_rows(f"tasks/{task}/input/items.jsonl", [{k: v for k, v in row.items() if k != "label"} for row in test])
    write_rows("tasks/shots/train/shots.jsonl", generate_rows(24, 3, "de"))
    for split, users in (("train", train), ("input", train + test)):
        edges = [{"source": a["id"], "target": b["id"], "count": 2} for a, b in zip(users, users[2:], strict=False)]
        write_rows(f"tasks/network/{split}/edges.jsonl", edges)
    for lang in ("en", "de"):
        for split, seed, author_count in (("train", 0, 8), ("input", 1, 4)):
            posts = generate_rows(3 * author_count, seed, lang)
            for index in range(author_count):
                documents = "".join(f"<document>{row['text']}</document>" for row in posts[index::author_count])
                feed = f'<author lang="{lang}"><documents>{documents}</documents></author>\n'
                write_file(f"tasks/profiling/{split}/{lang}/author{seed}{index}.xml", feed)
        write_file(f"tasks/profiling/train/{lang}/truth.txt", "".join(f"author0{n}:::{n % 2}\n" for n in range(8)))
    vectors = np.random.default_rng(0).normal(size=(len(VOCABULARY), 4)).round(3)
    lines = (f"{word} {' '.join(map(str, vector))}\n" for word, vector in zip(VOCABULARY, vectors, strict=True))
    write_file("resources/words.vec", "".join(lines))
    write_file("resources/posts.txt", "".join(row["text"] + "\n" for row in generate_rows(20, 4)))


def save_through_api(case, task, name, *settings):
    system_class, task_directory = (SYSTEMS | CUSTOM_SYSTEMS)[name], Path("tasks", task)
    system = options.configure(system_class, {"resources": "resources"} | dict(text.split("=") for text in settings))
    examples = files.read_examples(task_directory / "train")
    texts = [item.text for item in files.read_items(task_directory / "input")]
    system.observe(texts, files.read_edges(task_directory / "input"))
    system.fit([example.text for example in examples], [example.label for example in examples]).save(f"api/{case}")
    loaded = system_class.load(f"api/{case}")
    return {
        "task": task,
        "system": name,
        "labels": loaded.predict(texts),
        "scores": loaded.predict_scores(texts).tolist(),
        # A graph system stores its outputs for the observed texts, and runs its network only for other texts.
        "unobserved_scores": loaded.predict_scores([Text(text + " again", **vars(text)) for text in texts]).tolist(),
    }


def save_through_command(case, task, name, *settings):
    cli.main([name, "--train", f"tasks/{task}/train", "-o", f"command/{case}", "--set", *settings])
    cli.main([name, "--load", f"command/{case}", "-i", f"tasks/{task}/input", "-o", f"predictions/{case}"])
    return {"task": task, "system": name}


def remove_owner(member):
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
    return member


def main():
    os.environ["BLINDRUN_PRECISION"] = "float32"
    small_networks.FIVE_LAYERS = (4, 4, 8, 8)  # cbow has no option for these widths, and its own take 720 kB
    archive_path = Path(__file__).resolve().with_name("format_1.tar.xz")
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        save_tiny_model("tiny-bert")
        write_tasks()
        expected = {
            "api": {case: save_through_api(case, *argv.split()) for case, argv in API_CASES.items()},
            "command": {case: save_through_command(case, *argv.split()) for case, argv in COMMAND_CASES.items()},
        }
        write_file("expected.json", json.dumps(expected))
        with tarfile.open(archive_path, "w:xz") as archive:
            archive.add(".", filter=remove_owner)


if __name__ == "__main__":
    main()
