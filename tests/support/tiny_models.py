"""Untrained transformers with a few thousand weights, and synthetic texts in their vocabulary."""

import random

from blindrun_baselines.texts import Text

WORDS = {
    "en": {"0": ["kind", "gentle", "lovely", "warm"], "1": ["rude", "nasty", "vile", "cruel"]},
    "de": {"0": ["nett", "sanft", "lieb", "herzlich"], "1": ["grob", "fies", "gemein", "boshaft"]},
}
FILLERS = ["the", "a", "post", "reply", "was", "is", "so", "very", "today", "again", "thread", "comment", "my", "your"]
VOCABULARY = [*FILLERS, *(word for labels in WORDS.values() for words in labels.values() for word in words), ".", ","]
# The encoders that run through the library's forward pass, with the settings that distinguish their real checkpoints.
LIBRARY_FAMILIES = {
    "modernbert": {"local_attention": 4, "classifier_pooling": "mean"}
    | {"cls_token_id": 0, "bos_token_id": 0, "sep_token_id": 2, "eos_token_id": 2},
    "distilbert": {"hidden_dim": 64},
    "deberta-v2": {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
    "electra": {"embedding_size": 16},
    "albert": {"embedding_size": 16},
}


def generate_texts(count, *, lang="en", seed=0, shot=False):
    """Return `count` texts and their alternating labels. Each text has filler words and two words of its label."""
    rng = random.Random(f"{lang}{seed}")
    labels = [str(index % 2) for index in range(count)]
    texts = []
    for index, label in enumerate(labels):
        words = rng.choices(FILLERS, k=rng.randint(2, 7)) + rng.choices(WORDS[lang][label], k=2)
        rng.shuffle(words)
        texts.append(Text(" ".join(words), lang=lang, shot=shot, group=f"g{index}" if shot else ""))
    return texts, labels


def save_tiny_model(directory, family="bert", *, is_classifier=False):
    """Save a model of the type `family` to `directory`, and return that path as a string.

    An encoder has a masked-LM head, or a classification head if `is_classifier` is true.
    """
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    vocabulary = {word: index for index, word in enumerate(["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *VOCABULARY])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    config_values = {"vocab_size": len(vocabulary), "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    if family == "gpt2":
        special_tokens, loader = {"eos_token": "[SEP]"}, transformers.AutoModel
        config_values |= {"max_position_embeddings": 64, "bos_token_id": 2, "eos_token_id": 2}
    else:
        special_tokens = {f"{role}_token": f"[{role.upper()}]" for role in ("cls", "pad", "sep", "mask")}
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
        loader = transformers.AutoModelForSequenceClassification if is_classifier else transformers.AutoModelForMaskedLM
        config_values |= {
            "max_position_embeddings": 64,
            "intermediate_size": 64,
            "pad_token_id": 1,
            "initializer_range": 0.1,
        } | LIBRARY_FAMILIES.get(family, {})
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="[UNK]", **special_tokens
    ).save_pretrained(directory)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = loader.from_config(transformers.AutoConfig.for_model(family, **config_values))
        with torch.no_grad():
            model.get_input_embeddings().weight.mul_(4)  # so that word embeddings dominate position embeddings
        model.save_pretrained(directory)
    return str(directory)
