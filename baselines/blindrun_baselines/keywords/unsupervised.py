"""General-purpose extractors. Each scores words or phrases, and higher is better."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise

from blindrun_tasks.keywords.matching import get_word_character_class, mask_mentions_and_links, tokenise_text
from blindrun_tasks.keywords.vocabulary import Vocabulary

MAX_PHRASE_WORDS = 3


def compute_term_frequency(texts: Sequence[str], vocabulary: Vocabulary) -> dict[str, float]:
    counts = Counter(chain.from_iterable(map(tokenise_text, texts)))
    return {word: float(count) for word, count in counts.items() if vocabulary.get_word_classes(word)}


def compute_split_tfidf(
    texts: Sequence[str], negative_texts: Sequence[str], vocabulary: Vocabulary
) -> dict[str, float]:
    """Return each word's frequency in `texts`, times its inverse document frequency in `negative_texts`."""
    document_counts = Counter(word for text in negative_texts for word in set(tokenise_text(text)))
    counts = compute_term_frequency(texts, vocabulary)
    return {
        word: count * math.log((1 + len(negative_texts)) / (1 + document_counts[word]))
        for word, count in counts.items()
    }


def compute_textrank(texts: Sequence[str], vocabulary: Vocabulary) -> dict[str, float]:
    """Return each word's PageRank in the graph of adjacent words (Mihalcea and Tarau 2004)."""
    import networkx

    words = compute_term_frequency(texts, vocabulary)
    pairs = (pair for text in texts for pair in pairwise(tokenise_text(text)))
    return networkx.pagerank(networkx.Graph((a, b) for a, b in pairs if a != b and a in words and b in words))


def compute_rake(texts: Sequence[str], vocabulary: Vocabulary) -> dict[str, float]:
    from rake_nltk import Rake

    is_word = re.compile(get_word_character_class()).match
    delimiters = {token for text in texts for token in tokenise_text(text) if len(token) < 2 or not is_word(token)}
    extractor = Rake(
        stopwords=set(vocabulary.stop_words),
        punctuations={".", *delimiters},
        max_length=MAX_PHRASE_WORDS,
        word_tokenizer=tokenise_text,
    )
    extractor.extract_keywords_from_sentences(texts)
    # In a corpus, thousands of phrases share the highest score. Frequency breaks the ties.
    ranked = Counter(extractor.get_ranked_phrases_with_scores())
    return {phrase: score + 1e-9 * count for (score, phrase), count in ranked.items()}


def compute_yake(texts: Sequence[str], vocabulary: Vocabulary, top: int) -> dict[str, float]:
    from yake import KeywordExtractor

    extractor = KeywordExtractor(n=MAX_PHRASE_WORDS, top=2 * top, stopwords=set(vocabulary.stop_words))
    scored_phrases = extractor.extract_keywords(".\n\n".join(map(mask_mentions_and_links, texts)))
    return {phrase.lower(): -float(score) for phrase, score in reversed(scored_phrases)}
