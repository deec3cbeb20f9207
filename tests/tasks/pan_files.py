"""Small synthetic releases in PAN's layout, and predictions for them."""

import hashlib

from tests.tasks.bundles import read_lines

WORDS = {"en": ("kind", "rude"), "es": ("amable", "grosero")}


def generate_author_id(*parts):
    return hashlib.md5(repr(parts).encode()).hexdigest()


def write_release(root, sizes=None, *, name=generate_author_id, labelled=True, posts=lambda label: 3):
    """Write a release as PAN publishes one, and return each author's label.

    `class` is the label, and truth.txt is sorted by it.
    """
    labels = {}
    for lang, size in (sizes or {"en": 40, "es": 40}).items():
        (root / lang).mkdir(parents=True)
        lines = []
        for number in range(size):
            label = int(number >= size / 2)
            author = name(root.name, lang, number)
            texts = [
                f"{WORDS[lang][label]} #USER# &amp; {generate_author_id(root.name, number, n)}"
                for n in range(posts(label))
            ]
            documents = "".join(f"\t\t<document><![CDATA[{text}]]></document>\n" for text in texts)
            feed = f'<author lang="{lang}" class="{label}">\n\t<documents>\n{documents}\t</documents>\n</author>'
            (root / lang / f"{author}.xml").write_text(feed if labelled else feed.replace(f' class="{label}"', ""))
            lines.append(f"{author}:::{label}\n")
            labels[lang, author] = str(label)
        if labelled:
            (root / lang / "truth.txt").write_text("".join(lines))
    return labels


def read_hidden_labels(bundle):
    return {(line["lang"], line["id"]): line["label"] for line in read_lines(bundle / "splits/test/truth.jsonl")}


def write_prediction_files(root, labels, template='<author id="{id}" lang="{lang}" type="{label}"/>', encoding="utf-8"):
    for (lang, author), label in labels.items():
        (root / lang).mkdir(parents=True, exist_ok=True)
        (root / lang / f"{author}.xml").write_bytes(template.format(id=author, lang=lang, label=label).encode(encoding))
    return root


def flip_labels(labels, **per_language):
    """Return `labels` with the first `per_language[lang]` labels of each language flipped."""
    flipped = {
        author for lang, count in per_language.items() for author in [key for key in labels if key[0] == lang][:count]
    }
    return {author: str(1 - int(label)) if author in flipped else label for author, label in labels.items()}
