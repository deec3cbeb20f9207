"""A scenario whose task has three tracks over the same items."""

import json

from blindrun.services.submissions.creation import PredictionsFile
from tests.support.bundles import format_predictions, write_bundle, write_lines

TRACKS = ["a", "b", "c"]


def write_track_bundle(root):
    write_bundle(root)
    spec = json.loads((root / "task.yaml").read_text())
    track = {key: spec.pop(key) for key in ("labels", "positive", "metrics")}
    (root / "task.yaml").write_text(json.dumps(spec | {"tracks": [{"name": name, **track} for name in TRACKS]}))
    for path in (root / "train/train.jsonl", *root.glob("splits/*/truth.jsonl")):
        records = list(map(json.loads, path.read_text().splitlines()))
        write_lines(path, (record | {"track": name} for name in TRACKS for record in records))
    return root


def format_track_predictions(split, tracks=TRACKS):
    records = list(map(json.loads, format_predictions(split).splitlines()))
    return "".join(json.dumps(record | {"track": name}) + "\n" for name in tracks for record in records)


def create_predictions_file(directory, tracks=TRACKS):
    path = directory / f"{''.join(tracks)}.jsonl"
    path.write_text(format_track_predictions("test", tracks))
    return PredictionsFile(path, path.name)
