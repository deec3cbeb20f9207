"""Synthetic, inoffensive files in the formats of corpora that cannot be redistributed."""

import csv
import random

import openpyxl

from tests.tasks.bundles import read_lines

WORDS = {False: ("lovely", "kind", "helpful"), True: ("silly", "boring", "clumsy")}


def generate_remarks(count, tag):
    """Return `count` pairs of a text and whether it is rude, in a random order seeded by `tag`."""
    rng = random.Random(tag)
    flags = rng.sample([True, False] * (count // 2), count)
    return [(f"that {rng.choice(WORDS[rude])} remark, {tag} {n}", rude) for n, rude in enumerate(flags)]


def save_table(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, **{"delimiter": "\t" if path.suffix == ".tsv" else ","} | dialect).writerows(rows)
    return path


def save_lines(path, lines, end="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}{end}" for line in lines).encode())
    return path


def read_labelled_items(bundle, split="test"):
    """Return each line of the truth of `split`, with its item's input fields."""
    items = {item["id"]: item for item in read_lines(bundle / f"splits/{split}/input/items.jsonl")}
    return [items[line["id"]] | line for line in read_lines(bundle / f"splits/{split}/truth.jsonl")]


def write_tweeteval(root):
    save_lines(root / "mapping.txt", ["0\tnot-hate", "1\thate"])
    for part, count in (("train", 60), ("val", 10), ("test", 20)):
        save_lines(root / f"{part}_text.txt", [text for text, _ in generate_remarks(count, part)])
        save_lines(root / f"{part}_labels.txt", [int(rude) for _, rude in generate_remarks(count, part)])


def write_hatecheck(root):
    header = ["", "functionality", "case_id", "test_case", "label_gold", "target_ident", "templ_id"]
    cases = [
        (("polite_nh", "rude_h")[rude], f"{text} of {target} ", ("non-hateful", "hateful")[rude], target, template)
        for template, (text, rude) in enumerate(sorted(generate_remarks(40, "case"), key=lambda remark: remark[1]))
        for target in ("cats", "dogs", "")
    ]
    save_table(
        root / "test_suite_cases.csv", [header, *([n, case[0], n + 1, *case[1:]] for n, case in enumerate(cases))]
    )


def write_haspeede2018(root):
    for platform in ("FB", "TW"):
        train, test = generate_remarks(40, f"{platform} train"), generate_remarks(20, f"{platform} test")
        save_lines(root / f"haspeede_{platform}-train.tsv", [f"{n}\t{t}\t{int(r)}" for n, (t, r) in enumerate(train)])
        save_lines(root / f"haspeede_{platform}-test.tsv", [f"{n}\t{t}" for n, (t, _) in enumerate(test)])
        save_lines(
            root / f"haspeede_{platform}-reference.tsv", [f"{n}\t{t}\t{int(r)}" for n, (t, r) in enumerate(test)]
        )


def write_haspeede3(root):
    header = ["anonymized_tweet_id", "anonymized_text", "label", "dataset"]
    train = [
        (10**17 + n, text, int(rude), "train_politics") for n, (text, rude) in enumerate(generate_remarks(60, "train"))
    ]
    test = [
        (2 * 10**17 + n, text, int(rude), ("test_politics", "test_religious")[n % 2])
        for n, (text, rude) in enumerate(generate_remarks(30, "test"))
    ]
    save_table(root / "development/training_textual.csv", [header, *train])
    save_table(root / "development/training_contextual.csv", [["anonymized_tweet_id", "retweet_count"], [10**17, 3]])
    save_table(root / "test_textual.csv", [(*row[:2], row[3]) for row in [header, *test]])
    save_table(root / "gold_textual.csv", [header, *reversed(test)])


def write_hasoc2020(root):
    def generate_rows(lang, part, count):
        yield ["tweet_id", "text", "task1", "task2", "ID"]
        for n, (text, rude) in enumerate(generate_remarks(count, f"{lang} {part}")):
            kind = next(
                (k for k, word in zip(("HATE", "OFFN", "PRFN"), WORDS[True], strict=True) if word in text), "NONE"
            )
            tweet_id = 1123757263427186690 + n
            cell = float(tweet_id) if part == "train" and n % 2 else str(tweet_id)
            yield [cell, text.replace(", ", ",\n"), ("NOT", "HOF")[rude], kind, f"hasoc_2020_{lang}_{part}_{n}"]

    for lang, name in (("en", "english"), ("de", "german"), ("hi", "hindi")):
        save_table(root / f"hasoc_2020_{lang}_train_new.xlsx", generate_rows(lang, "train", 60))
        save_table(root / f"{name}_test_1509.csv", generate_rows(lang, "test", 20))


def write_hateval(root):
    for lang in ("en", "es"):
        for start, (part, count) in enumerate((("train", 60), ("dev", 20), ("test", 30))):
            rows = [
                (100 * start + n, text, int(rude), int("silly" in text), int("clumsy" in text))
                for n, (text, rude) in enumerate(generate_remarks(count, f"{lang} {part}"))
            ]
            save_table(root / f"hateval2019_{lang}_{part}.csv", [("id", "text", "HS", "TR", "AG"), *rows])


def write_olid(root):
    def get_levels(text, rude):
        target = "IND" if "silly" in text else "GRP" if "boring" in text else "NULL"
        return ("OFF", "UNT" if target == "NULL" else "TIN", target) if rude else ("NOT", "NULL", "NULL")

    train = [(n, text, *get_levels(text, rude)) for n, (text, rude) in enumerate(generate_remarks(80, "train"))]
    test = [(500 + n, text, *get_levels(text, rude)) for n, (text, rude) in enumerate(generate_remarks(40, "test"))]
    save_table(root / "olid-training-v1.0.tsv", [("id", "tweet", "subtask_a", "subtask_b", "subtask_c"), *train])
    save_lines(root / "readme-trainingset-v1.txt", ["About the data."])
    for column, level in enumerate("abc", 2):
        labelled_rows = [row for row in test if row[column] != "NULL"]
        save_table(root / f"testset-level{level}.tsv", [("id", "tweet"), *(row[:2] for row in labelled_rows)])
        save_table(root / f"labels-level{level}.csv", [(row[0], row[column]) for row in reversed(labelled_rows)])


def write_conan(root):
    rows = [
        (
            f"{lang}T1ST0001HS{n:04}CN{reply_index:06}{variant}",
            f"a silly claim {lang} {n} {variant}",
            f"a kind reply {lang} {n} {reply_index}",
        )
        for lang in ("EN", "IT")
        for n in range(10)
        for reply_index in range(3)
        for variant in ("", "P1")
    ]
    save_table(root / "CONAN.csv", [("cn_id", "hateSpeech", "counterSpeech"), *rows])
