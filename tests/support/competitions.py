"""Synthetic bundles of Codabench and CodaLab competitions."""

import io
import random
import zipfile

ITEM_COUNT = 40
SCORING_SCRIPT = """
import csv, json, os, sys

def read_labels(path):
    return {row["id"]: row["label"] for row in csv.DictReader(open(path))}

truth, answers = (read_labels(os.path.join(sys.argv[1], name)) for name in ("ref/truth.csv", "res/answers.csv"))
errors = sum(answers.get(key) != label for key, label in truth.items())
json.dump({"accuracy": 1 - errors / len(truth), "errors": errors}, open(os.path.join(sys.argv[2], "scores.json"), "w"))
"""
VERSION_2 = """
version: 2
title: Bird calls
description: Name the bird.
terms: pages/terms.md
docker_image: example/scorer:1
contact_email: birds@example.org
enable_detailed_results: true
enable_forum: false
pages:
  - {title: Evaluation, file: pages/evaluation.html}
  - {title: Overview, file: pages/overview.md}
tasks:
  - {index: 0, name: Practice, scoring_program: scoring.zip, reference_data: dev_reference/}
  - {index: 1, name: Hidden, scoring_program: scoring.zip, reference_data: final_reference.zip}
phases:
  - {index: 1, name: Final, start: 2090-03-01, end: "2090-03-15 23:59:00+02:00", tasks: [1], max_submissions: 3,
     public_data: final_data.zip, hide_output: true}
  - {index: 0, name: Development, description: Try it., start: 1-31-2020, end: 2090-03-01, tasks: [0],
     max_submissions_per_day: 5, execution_time_limit: 600, public_data: dev_data.zip, starting_kit: kit.zip}
leaderboards:
  - title: Results
    key: main
    primary_index: 1
    columns:
      - {key: errors, index: 0, sorting: asc}
      - {key: accuracy, title: Accuracy, index: 1, sorting: desc}
      - {key: mean, index: 2, computation: avg, computation_indexes: [0, 1]}
"""
VERSION_1 = """
title: Bird calls
has_registration: true
end_date: 2090-04-01 00:00:00+00:00
html: {overview: pages/evaluation.html, terms: pages/terms.md}
phases:
  1: &FIRST {phasenumber: 1, label: Development, start_date: 2020-01-31, scoring_program: scoring.zip,
             reference_data: dev_reference, public_data: dev_data.zip}
  2: {<<: *FIRST, phasenumber: 2, label: Final, start_date: 2090-03-01, reference_data: final_reference.zip,
      public_data: final_data.zip, leaderboard_management_mode: hide_results}
leaderboard:
  leaderboards:
    Results: &RESULTS {label: Results, rank: 1}
  columns:
    errors: {leaderboard: *RESULTS, label: errors, rank: 2, sort: asc}
    accuracy: {leaderboard: *RESULTS, label: accuracy, rank: 1}
"""
EVALUATION_PAGE = """<html><head><title>x</title></head><body><h1>Metric</h1><p onclick="steal()">We use <b>$F_1$</b>,
<a href="https://example.org/a">defined here</a> and <a href="javascript:steal()">there</a>.</p><script>steal()</script>
<img src="splits/test/truth/truth.csv"><table><tr><td colspan="999">Phase</td><td>Runs</td></tr>
<tr><td>Final</td><td>3</td></tr></table></body></html>"""


def format_truth(part):
    rng = random.Random(part)
    return "id,label\n" + "".join(f"{part}{index},{rng.choice(['owl', 'wren'])}\n" for index in range(ITEM_COUNT))


def build_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_competition(path, definition=VERSION_2, changes=()):
    """Write a competition's zip to `path`, and return that. `changes` maps file names to their contents."""
    program = {"scorer/score.py": SCORING_SCRIPT, "scorer/metadata": "command: python $program/score.py $input $output"}
    files = {
        "competition.yaml": definition,
        "pages/terms.md": "Cite the task.",
        "pages/overview.md": "# Birds\n\nListen closely.",
        "pages/evaluation.html": EVALUATION_PAGE,
        "scoring.zip": build_zip(program),
        "kit.zip": build_zip({"train.csv": format_truth("train")}),
        "dev_reference/truth.csv": format_truth("dev"),
        "final_reference.zip": build_zip({"truth.csv": format_truth("final")}),
    }
    for part in ("dev", "final"):
        texts = "".join(f"{part}{index},call number {index} of the {part} recording\n" for index in range(ITEM_COUNT))
        files[f"{part}_data.zip"] = build_zip({"calls.csv": f"id,text\n{texts}"})
    path.write_bytes(build_zip(files | dict(changes)))
    return path
