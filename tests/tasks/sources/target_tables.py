"""A synthetic table with label columns of every kind."""

import csv
import io
import json
import random


def generate_rows(row_count, seed=0):
    rng, rows = random.Random(seed), []
    for index in range(row_count):
        words = [f"word{rng.randrange(10**6)}" for _ in range(6)]
        start = len(" ".join(words[: (position := rng.randrange(1, 5))])) + 1
        flags = {name: rng.random() < share for name, share in (("insult", 0.5), ("threat", 0.25))}
        votes = [rng.choice(["yes", "no"]) for _ in range(3)]
        rows.append(
            {
                "text": " ".join(words),
                "parent": f"a comment of thread {seed} {index}",
                "rude": rng.randrange(2),
                **{name: int(flag) for name, flag in flags.items()},
                "tags": ";".join(name for name, flag in flags.items() if flag),
                "spans": json.dumps([[start, start + len(words[position])]] * (rng.random() < 0.7)),
                **{f"rater_{number}": vote for number, vote in enumerate(votes, 1)},
                "share": votes.count("yes") / 3,
                "severity": round(rng.gauss(), 4),
            }
        )
    return rows


def format_csv(rows):
    writer = csv.DictWriter(stream := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue()
