"""Synthetic bundles whose targets follow from three cue words, with a track of each kind that can share a task."""

import json
import random

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.scoring import load_truth, score
from tests.support.bundles import write_lines

CUES = {"insult": "idiot", "threat": "destroy", "spam": "discount"}
FILLERS = ["the", "a", "reply", "was", "is", "today", "your", "my", "post", "🙂", "naïve", "comment", "so", "very"]
TRACKS = {
    "classification": {"labels": ["no", "yes"], "positive": "yes"},
    "multilabel": {"labels": list(CUES)},
    "spans": {"labels": list(CUES)},
    "soft": {"labels": ["calm", "rude"], "positive": "rude"},
    "regression": {},
}
# For each kind, a metric that a constant prediction defines, and 1 if higher is better or else -1.
METRICS = {
    "classification": ("macro_f1", 1),
    "multilabel": ("macro_f1", 1),
    "spans": ("char_f1", 1),
    "soft": ("manhattan", -1),
    "regression": ("rmse", -1),
}


def generate_rows(count, seed):
    """Yield `count` pairs of a text and its target fields by kind."""
    rng = random.Random(seed)
    for index in range(count):
        labels = [label for label in CUES if rng.random() < 0.35]
        words = rng.sample([CUES[label] for label in labels] + rng.sample(FILLERS, 5), len(labels) + 5)
        text = f"{' '.join(words)} {seed}{index}"
        spans = sorted([text.index(CUES[label]), text.index(CUES[label]) + len(CUES[label]), label] for label in labels)
        rude_fraction = 0.875 if "insult" in labels else 0.125
        targets = {
            "classification": {"label": "yes" if "threat" in labels else "no"},
            "multilabel": {"labels": labels},
            "spans": {"spans": spans},
            "soft": {"distribution": {"calm": 1 - rude_fraction, "rude": rude_fraction}},
            "regression": {"value": len(labels)},
        }
        yield text, targets


def write_target_bundle(root, kinds=tuple(TRACKS), **fields):
    """Write a bundle with a track for each of `kinds`. A track's name is its kind."""
    root.mkdir(parents=True)
    tracks = [{"name": kind, "kind": kind, **TRACKS[kind]} for kind in kinds]
    (root / "task.yaml").write_text(json.dumps({"title": "Cues", "kind": kinds[0], "tracks": tracks, **fields}))
    (root / "README.md").write_text("# Cues\n")
    for part, count in (("train", 200), ("smoke", 40), ("test", 60)):
        rng = random.Random(part)
        rows = [({"id": rng.randbytes(6).hex(), "text": text}, targets) for text, targets in generate_rows(count, part)]
        lines = [item | {"track": kind} | targets[kind] for item, targets in rows for kind in kinds]
        if part == "train":
            write_lines(root / "train/train.jsonl", lines)
        else:
            write_lines(root / "splits" / part / "input/items.jsonl", (item for item, _ in rows))
            truth = ({key: value for key, value in line.items() if key != "text"} for line in lines)
            write_lines(root / "splits" / part / "truth.jsonl", truth)
    return root


def compute_track_scores(bundle_directory, predictions_directory):
    """Return each predicted track's metric of `METRICS` on the smoke split, signed so that higher is better."""
    with open_bundle(bundle_directory) as bundle:
        results = score(load_truth(bundle.spec, bundle.split_dir("smoke")), predictions_directory)
    return {
        result.track: METRICS[result.track][1] * result.as_json()["metrics"][METRICS[result.track][0]]["value"]
        for result in results
    }
