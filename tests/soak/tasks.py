"""The two tasks. They have the same items and the metric `accuracy`, which the site or an evaluator computes."""

import json

from tests.support.bundles import generate_items, write_bundle, write_lines
from tests.support.images import write_busybox_archive

BUILT_IN_TASK, EVALUATOR_TASK = "built-in", "evaluator"
TEAM_COUNT, FREE_FAILURES = 5, 3
STAGE_MB = 2
# A training stage reserves disk space for `stage_mb` and for `output_files`.
LIMITS = {"time_s": 3600, "memory_mb": 512, "stage_mb": STAGE_MB, "output_files": 100}
# The submission's files `delay` and `crash` control the evaluator.
EVALUATOR_SCRIPT = r"""
set -e
test -f $inputRun/predictions.jsonl || { echo No predictions. > $outputDir/invalid_submission.txt; exit; }
test ! -f $inputRun/crash
sleep $(cat $inputRun/delay)
awk 'NR == FNR { truth[$0]; item_count++; next } $0 in truth { hit_count++ }
     END { printf "measure { key: \"accuracy\" value: \"%.12f\" }", hit_count / item_count }' \
    $inputDataset/labels.jsonl $inputRun/predictions.jsonl > $outputDir/evaluation.prototext
"""


def write_bundles(directory):
    """Write both bundles below `directory`, and return their paths by the task's slug."""
    built_in, root = (write_bundle(directory / slug, limits=LIMITS) for slug in (BUILT_IN_TASK, EVALUATOR_TASK))
    evaluator = {"convention": "tira", "command": "sh evaluate.sh", "metrics": {"accuracy": "higher"}}
    spec = {"title": "Yes or no, with an evaluator", "kind": "evaluator", "evaluator": evaluator, "limits": LIMITS}
    (root / "task.yaml").write_text(json.dumps(spec))
    (root / "evaluator/program").mkdir(parents=True)
    (root / "evaluator/program/evaluate.sh").write_text(EVALUATOR_SCRIPT)
    write_busybox_archive(root / "evaluator/image.tar")
    for split in ("smoke", "test"):
        (root / f"splits/{split}/truth.jsonl").unlink()
        labels = ({"id": item["id"], "label": item["label"]} for item in generate_items(split))
        write_lines(root / f"splits/{split}/truth/labels.jsonl", labels)
    return {BUILT_IN_TASK: str(built_in), EVALUATOR_TASK: str(root)}
