"""Stop words and parts of speech for keyword candidates. Tags come from a dictionary, and only for English."""

from collections import Counter
from dataclasses import dataclass

from stop_words import AVAILABLE_LANGUAGES, StopWordError, get_stop_words  # type: ignore[import-untyped]

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError

NOUN, ADJECTIVE, VERB = "NOUN", "ADJ", "VERB"

# English's closed classes. The package's own list would also drop words such as "men", "home" and "work".
_ENGLISH_FUNCTION_WORDS = """
    an the this that these those some any each every either neither no none all both few many much more most less least
    other others another such same own several enough me my mine myself we us our ours ourselves you your yours
    yourself yourselves he him his himself she her hers herself it its itself they them their theirs themselves one
    ones who whom whose which what whoever whatever whichever someone somebody something anyone anybody anything
    everyone everybody everything nobody nothing am is are was were be been being have has had having do does did
    doing done will would shall should can cannot could may might must ought about above across after against along
    among around as at before behind below beside besides between beyond by despite down during except for from in
    inside into like near of off on onto out outside over per since than through throughout till to toward towards
    under until up upon versus via vs with within without and but or nor so yet because although though if unless
    whether while whereas when whenever where wherever why how here there then now not never ever always also just only
    even very too again still already else away don doesn didn isn aren wasn weren hasn haven hadn won wouldn shouldn
    couldn ain ll ve re dont doesnt didnt isnt arent wasnt cant wont aint im ive youre theyre hes shes thats whats ur
    ya yall gonna wanna gotta yes yeah oh ok okay lol lmao omg etc rt two three four five six seven eight nine ten
"""


@dataclass(frozen=True)
class Vocabulary:
    language: str
    stop_words: frozenset[str]

    @classmethod
    def load(cls, language: str) -> Vocabulary:
        """Return the vocabulary of `language`, a name or a code. Raise InputError if it has no stop word list."""
        language = language.strip().lower()
        if language in ("en", "english"):
            return cls("english", frozenset(_ENGLISH_FUNCTION_WORDS.split()))
        try:
            return cls(language, frozenset(get_stop_words(language)))
        except StopWordError:
            choices = ", ".join(sorted(AVAILABLE_LANGUAGES))
            raise InputError(f"There are no stop words for {quote_value(language)}. Choose from {choices}.") from None

    @classmethod
    def detect_language(cls, counts: Counter[str]) -> Vocabulary:
        """Return the vocabulary whose stop words cover the most tokens in `counts`."""
        candidates = map(cls.load, ["english", *sorted(AVAILABLE_LANGUAGES)])
        return max(
            candidates, key=lambda vocabulary: sum(counts[word] for word in vocabulary.stop_words if len(word) > 1)
        )

    def get_word_classes(self, word: str) -> set[str]:
        """Return the tags, among noun, adjective and verb, that `word` can have. An unknown word is a noun."""
        if len(word) < 2 or word in self.stop_words or not any(map(str.isalpha, word)):
            return set()
        if self.language != "english":
            return {NOUN}
        from lemminflect import getAllLemmas  # type: ignore[import-untyped]

        return (getAllLemmas(word).keys() or {NOUN}) & {NOUN, ADJECTIVE, VERB}
