"""Synthetic tasks for the demo: mildly rude and polite comments, generated from fixed phrases."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

from blindrun_tasks.formats.writers import write_text
from blindrun_tasks.sources.base.draft import Item, PreparationReport
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.base.seeded_random import SeededRandom
from blindrun_tasks.sources.baselines.selection import LEXICON_RESOURCE, SAMPLE_SCHEDULE
from blindrun_tasks.sources.corpora.cross_lingual import LABELS, build_few_shot_draft
from blindrun_tasks.sources.corpora.synthetic_authors import MIN_HATEFUL_POSTS, TEST_FRACTION, compose_authors
from blindrun_tasks.sources.writers.feeds import build_profiling_draft, write_feeds
from blindrun_tasks.sources.writers.users import split_users
from blindrun_tasks.sources.writers.writer import write_bundle

_LANGUAGES = ("en", "de", "es")
_TEXT_COUNTS = {"train": 600, "dev": 100, "test": 300}
_FLIP_EVERY = 9
_POST_COUNT = 20
_SYNTHETIC_NOTE = """
**This data is synthetic.** A program generated the comments from fixed phrases, labelled each by its phrase, and
flipped one label in nine so that no system is perfect. Scores on it say nothing about real systems.
"""
_PROFILING_INTRODUCTION = f"""
The authors are composed from generated comments, {_POST_COUNT} each, in English and Spanish.
Predict whether an author spreads rudeness (`1`), with at least {MIN_HATEFUL_POSTS} rude comments, or not (`0`).
{_SYNTHETIC_NOTE}"""
_INTRODUCTION = f"""
Classify comments as rude (`1`) or polite (`0`) in English, German and Spanish. Training data is English, and
`shots.jsonl` holds a few labelled texts in every language.

`resources/hurtlex` is not HurtLex, but a list of the words that make these phrases rude.
{_SYNTHETIC_NOTE}"""

_TOPICS = {
    "Cooking": (
        ("your soup recipe", "dein Suppenrezept", "tu receta de sopa"),
        ("your bread", "dein Brot", "tu pan"),
        ("your lemon cake", "deinen Zitronenkuchen", "tu tarta de limón"),
        ("your salad", "deinen Salat", "tu ensalada"),
    ),
    "Games": (
        ("your chess opening", "deine Schacheröffnung", "tu apertura de ajedrez"),
        ("your new level", "dein neues Level", "tu nuevo nivel"),
        ("your card trick", "deinen Kartentrick", "tu truco de cartas"),
        ("your puzzle", "dein Rätsel", "tu acertijo"),
    ),
    "Travel": (
        ("your route", "deine Route", "tu ruta"),
        ("your packing list", "deine Packliste", "tu lista de equipaje"),
        ("your hotel review", "deine Hotelbewertung", "tu reseña del hotel"),
        ("your map", "deine Karte", "tu mapa"),
    ),
}
_OPENINGS = (
    ("I just saw {}.", "Ich habe gerade {} gesehen.", "Acabo de ver {}."),
    ("A word about {}.", "Ein Wort über {}.", "Unas palabras sobre {}."),
    ("We talked about {}.", "Wir haben über {} gesprochen.", "Hablamos de {}."),
    ("I keep thinking of {}.", "Ich denke oft an {}.", "Sigo pensando en {}."),
)
_POLITE = (
    ("Thank you for sharing it.", "Danke fürs Teilen.", "Gracias por compartir."),
    ("What a lovely idea.", "Was für eine schöne Idee.", "Qué idea tan bonita."),
    ("You clearly know a lot.", "Du weißt offenbar viel.", "Se nota que sabes mucho."),
    ("Please keep posting.", "Bitte schreib weiter.", "Por favor, sigue publicando."),
    ("Not silly at all, well done.", "Gar nicht albern, gut gemacht.", "Nada tonto, bien hecho."),
    ("I disagree, but I see your point.", "Ich sehe es anders, verstehe dich aber.", "Discrepo, pero te entiendo."),
    ("It was worth my time.", "Das war meine Zeit wert.", "Valió mi tiempo."),
    ("Could you explain a little more?", "Kannst du mehr erklären?", "¿Puedes explicar un poco más?"),
)
_RUDE = (
    ("Nobody asked you.", "Niemand hat dich gefragt.", "Nadie te ha preguntado."),
    ("What a silly idea.", "Was für eine alberne Idee.", "Qué idea tan tonta."),
    ("You clearly know nothing.", "Du weißt offenbar nichts.", "Se nota que no sabes nada."),
    ("Please stop posting.", "Bitte schreib nie wieder.", "Por favor, deja de publicar."),
    ("Thanks for boring us all.", "Danke, dass du alle langweilst.", "Gracias por aburrirnos a todos."),
    ("A potato would do better.", "Eine Kartoffel könnte das besser.", "Una patata lo haría mejor."),
    ("It was a waste of my time.", "Das war Zeitverschwendung.", "Fue una pérdida de tiempo."),
    ("Do you ever think first?", "Denkst du je vorher nach?", "¿Alguna vez piensas antes?"),
)
_CLOSINGS = (
    ("", "", ""),
    ("That is all.", "Das ist alles.", "Eso es todo."),
    ("Just my view.", "Nur meine Meinung.", "Es solo mi opinión."),
    ("More tomorrow.", "Morgen mehr.", "Mañana más."),
)
_RUDE_WORDS = {
    "en": ("nobody", "silly", "nothing", "stop", "boring", "potato", "waste"),
    "de": ("niemand", "alberne", "nichts", "nie", "langweilst", "kartoffel", "zeitverschwendung"),
    "es": ("nadie", "tonta", "nada", "deja", "aburrirnos", "patata", "pérdida"),
}
# The keywords of the bias task, which are independent of the label. Each domain has a topic without one, because
# debiasing strategy V1 trains on texts without a keyword.
KEYWORDS = tuple(topic[0].split()[-1] for topics in _TOPICS.values() for topic in topics[:-1])


def prepare_sample(output: Path) -> PreparationReport:
    """Write the few-shot classification sample to `output`."""
    comments = _generate_comments()
    parts: dict[str, list[Item]] = {part: [] for part in _TEXT_COUNTS}
    for part, count in _TEXT_COUNTS.items():
        for number, translations in enumerate(islice(comments, count), 1):
            for comment in translations if part == "test" else translations[:1]:
                parts[part].append(replace(comment, group=f"{part}-{number}"))
    with tempfile.TemporaryDirectory(prefix="blindrun-") as temporary_directory:
        lexicon = Path(temporary_directory, LEXICON_RESOURCE)
        for lang, words in _RUDE_WORDS.items():
            write_text(lexicon / f"{lang}.txt", (f"{word}\n" for word in words))
        draft = build_few_shot_draft(
            "Rude comments (invented sample)", _INTRODUCTION, parts, resources=[lexicon], schedule=SAMPLE_SCHEDULE
        )
        return write_bundle(draft, output)


def prepare_profiling_sample(output: Path) -> PreparationReport:
    """Write the author profiling sample to `output`."""
    authors, options = [], Options(public_labels=True)
    for lang in ("en", "es"):
        comments = [translations[_LANGUAGES.index(lang)] for translations in _generate_comments()]
        authors += compose_authors(comments, lang, post_count=_POST_COUNT, rng=SeededRandom.from_items(comments))
    train, test = split_users(authors, [], options, [], default_fraction=TEST_FRACTION)
    return write_feeds(
        build_profiling_draft("Rudeness spreaders (invented sample)", _PROFILING_INTRODUCTION, train, test, options),
        output,
    )


def _generate_comments() -> Iterator[list[Item]]:
    """Yield every comment as a list of its translations, in a fixed random order."""
    topics = [(domain, topic) for domain, phrases in _TOPICS.items() for topic in phrases]
    remarks = [(label, remark) for label, phrases in enumerate((_POLITE, _RUDE)) for remark in phrases]
    comments = SeededRandom.from_items([]).permute("sample", list(product(topics, _OPENINGS, remarks, _CLOSINGS)))
    for number, ((domain, topic), opening, (rude, remark), closing) in enumerate(comments, 1):
        label = LABELS[rude ^ (number % _FLIP_EVERY == 0)]
        texts = (
            f"{opening[index].format(topic[index])} {remark[index]} {closing[index]}".strip()
            for index in range(len(_LANGUAGES))
        )
        yield [
            Item(text, label, fields={"lang": lang, "domain": domain})
            for lang, text in zip(_LANGUAGES, texts, strict=True)
        ]
