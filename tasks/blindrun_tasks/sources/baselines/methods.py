"""The description, citation and published figures of each built-in baseline, as data."""

_THESIS = "G. L. De la Peña Sarracén, doctoral thesis"
_VRM_CITATION = (
    "De la Peña Sarracén, Rosso, Litschko, Glavaš and Ponzetto (2023). Vicinal Risk Minimization for Few-Shot "
    f"Cross-lingual Transfer in Abusive Language Detection. EMNLP 2023, pp. 4069-4085. Chapter 6 of {_THESIS}."
)
_PAN_CITATION = {
    "text": "Rangel, De la Peña Sarracén, Chulvi, Fersini and Rosso (2021). Profiling Hate Speech Spreaders on Twitter "
    f"Task at PAN 2021. Working Notes of CLEF 2021, pp. 1772-1789. Section 7.4.1 of {_THESIS}.",
    "url": "https://pan.webis.de/clef21/pan21-web/author-profiling.html",
}
_FINOGEEV_CITATION = {
    "text": "Finogeev, Kaprielova, Chashchin, Grashchenkov, Gorbachev and Bakhteev (2021). Hate speech spreader "
    "detection using contextualized word embeddings. Notebook for PAN at CLEF 2021.",
    "url": "https://ceur-ws.org/Vol-2936/paper-167.pdf",
}

CITATIONS: dict[str, str | dict[str, str]] = {  # by system
    "char-ngram": _PAN_CITATION,
    "word-ngram": _PAN_CITATION,
    "ngram-stack": _PAN_CITATION,
    "shallow-cnn": _PAN_CITATION,
    "char-pca": _FINOGEEV_CITATION,
    "mean-embedding": _FINOGEEV_CITATION,
    "finetune": _VRM_CITATION,
    "gae": "De la Peña Sarracén and Rosso (2022). Unsupervised Embeddings with Graph Auto-Encoders for Multi-Domain "
    f"and Multilingual Hate Speech Detection. LREC 2022, pp. 2196-2204. Chapter 4 of {_THESIS}.",
    "hagnn": "De la Peña Sarracén and Rosso (2022). Convolutional Graph Neural Networks for Hate Speech Detection in "
    f"Data-Poor Settings. NLDB 2022, pp. 16-24. Chapter 5 and section 7.2 of {_THESIS}.",
    "user-gcn": f"Section 7.4.2.5 of {_THESIS}.",
    "debias": "De la Peña Sarracén and Rosso (2023). Systematic Keyword and Bias Analyses in Hate Speech Detection. "
    f"Information Processing & Management 60(5), 103433. Chapter 3 of {_THESIS}.",
}

DESCRIPTIONS = {  # by system
    "constant": "Ignores the text, and gives every item the same prediction: the most frequent training label, the "
    "mean target, or no spans. A system that does not beat it has learnt nothing that the metric rewards.",
    "char-ngram": "Represents a text by the TF-IDF weights of its character n-grams, of two to four characters within "
    "words, and fits a linear model to them: for classes, logistic regression with balanced class weights. Character "
    "n-grams tolerate inflection and misspelling.",
    "word-ngram": "Represents a text by the TF-IDF weights of its words and word pairs, and fits a linear model to "
    "them: for classes, a support vector machine with balanced class weights.",
    "ngram-stack": "Fits logistic regression, a linear SVM and naive Bayes to each of three TF-IDF representations: "
    "words, words with word pairs, and character n-grams. A meta-classifier learns how to weight these nine models "
    "from their cross-validated predictions. One of the leading teams at PAN 2021 stacked n-gram models in this way.",
    "char-pca": "Computes the TF-IDF weights of an author's character n-grams, and reduces them by principal component "
    "analysis: trigrams to 20 dimensions, or for Spanish 6-grams to 50. Logistic regression classifies the result, "
    "with its regularisation chosen by ten-fold cross-validation.",
    "shallow-cnn": "Learns 100-dimensional word embeddings from the training data alone, passes an author's whole feed "
    "through one convolution, and classifies the mean of each filter. It has the architecture of the system that won "
    "PAN 2021, with our own hyperparameters.",
    "mean-embedding": "Encodes each post with a frozen pretrained transformer, and represents an author by the mean of "
    "their posts' vectors. An SVM with an RBF kernel classifies that mean, with its hyperparameters chosen by ten-fold "
    "cross-validation.",
    "house": "Blindrun's own system for few-shot cross-lingual transfer, in its second version. A frozen "
    "multilingual E5 encodes each text, and each language's mean embedding is subtracted. One ridge regression then "
    "learns from the shots of all languages together. It does not use the English training texts.",
    "gae": "Makes each text, including the unlabelled ones to predict, a node with TF-IDF features, and joins it to "
    "its most similar texts. A graph auto-encoder learns node embeddings from which it can reconstruct those edges, "
    "without labels. A two-layer network then classifies the embeddings.",
    "hagnn": "Makes each text, including the unlabelled ones to predict, a node with TF-IDF features, and joins "
    "similar texts. Two graph convolutions mix each node with its neighbours, and two linear layers classify it. The "
    "Similarity Penalty adds a loss for texts whose labels differ and whose embeddings are close.",
    "user-gcn": "Makes each user a node with the TF-IDF features of their posts, and each retweet count an edge "
    "weight. Two graph convolutions classify the users, so that a prediction also depends on a user's neighbours.",
    "finetune": "Fine-tunes a multilingual transformer on the English training texts.",
    "debias": "Fine-tunes a pretrained transformer on the training texts.",
}

_SHOTS = "A copy for each language is then fine-tuned on that language's shots"
_MIXUP = (
    "MIXUP blends the token embeddings of two shots, with a weight drawn from Beta(0.2, 0.2), decodes the blend to "
    "the nearest tokens, and gives it the label of the text with the greater weight."
)
_MIXAG = (
    "MIXAG blends the token embeddings of two shots so that the result halves the angle between them, and decodes it "
    "to the nearest tokens. The new text is positive if either original is."
)
_SSMBA = "SSMBA masks one random word of a shot, and the pretrained masked language model draws a replacement."
_MULTILINGUAL = "In this multilingual variant, the second shot can be in any language."

# Each continues DESCRIPTIONS["finetune"].
VARIANT_DESCRIPTIONS = {
    "zs": "It then predicts every language without using the shots: zero-shot transfer, the control for all the "
    "other variants.",
    "fs": f"{_SHOTS}, without augmentation: plain few-shot transfer.",
    "ss": f"{_SHOTS} and on new texts made from them. {_SSMBA} The new text keeps the label.",
    "ss-hl": f"{_SHOTS} and on new texts made from them. SSMBA masks the words of a shot that are in the task's "
    "lexicon of offensive words (HurtLex in the thesis), or else a random word, and the pretrained masked language "
    "model draws replacements. The new text keeps the label.",
    "mu": f"{_SHOTS} and on blends of them. {_MIXUP}",
    "mmu": f"{_SHOTS} and on blends of them. {_MIXUP} {_MULTILINGUAL}",
    "mu-ss": f"{_SHOTS}, augmented in two steps. First, {_SSMBA} Then, on the old and new texts, {_MIXUP}",
    "ma": f"{_SHOTS} and on blends of them. {_MIXAG}",
    "mma": f"{_SHOTS} and on blends of them. {_MIXAG} {_MULTILINGUAL} It is the thesis's best variant.",
    "ma-ss": f"{_SHOTS}, augmented in two steps. First, {_SSMBA} Then, on the old and new texts, {_MIXAG}",
    "zs-mlm": "A copy for each language is then trained as a masked language model on the texts of that language's "
    "shots, without their labels, and predicts zero-shot.",
}

_SECOND_FIT = "It then trains that model further, at a very small learning rate, on"
DEFAULT_KEYWORDS = "The keywords are the task's, or else those that HMRF extracts from the training texts."
SUBGROUP_KEYWORDS = "The keywords are the names of the task's subgroups."

# Each continues DESCRIPTIONS["debias"]. {keywords} is one of the two sentences above.
STRATEGY_DESCRIPTIONS = {
    "original": "It applies no bias mitigation: V1 to V3 start from this model, and are compared with it.",
    "v1": f"{_SECOND_FIT} positive texts that contain no keyword, so that it detects the class without them. "
    "{keywords}",
    "v2": f"{_SECOND_FIT} negative texts that contain a keyword, so that a keyword alone stops triggering it. "
    "{keywords}",
    "v3": f"{_SECOND_FIT} random texts. This is the control for V1 and V2, which select theirs by keyword.",
}

# `f1` on all domains of XHate-999, by variant or system: the source, and a value for each of XHATE_LANGUAGES.
XHATE_LANGUAGES = ("en", "de", "ru", "tr", "hr", "sq", "es")
XHATE_FIGURES: dict[str, tuple[str, tuple[float | None, ...]]] = {
    "zs": ("mBERT ZS, thesis Table 6.1", (0.8085, 0.7156, 0.6308, 0.3627, 0.6214, 0.6127, 0.6008)),
    "fs": ("mBERT FS, thesis Table 6.1", (0.8112, 0.7141, 0.6329, 0.4063, 0.6316, 0.6238, 0.6130)),
    "ss": ("mBERT SS, thesis Table 6.1", (0.8077, 0.7253, 0.7071, 0.6568, 0.6965, 0.6990, 0.6838)),
    "ss-hl": ("mBERT SS-HL, thesis Table 6.1", (0.8097, 0.7273, 0.6987, 0.6689, 0.6725, 0.6909, 0.6973)),
    "mu": ("mBERT MU, thesis Table 6.1", (0.8102, 0.7404, 0.7013, 0.6740, 0.7116, 0.7001, 0.6878)),
    "mmu": ("mBERT MMU, thesis Table 6.1", (0.8284, 0.7500, 0.7312, 0.7113, 0.7371, 0.7128, 0.7250)),
    "mu-ss": ("mBERT MU-SS, thesis Table 6.1", (0.8176, 0.7531, 0.7233, 0.6839, 0.7186, 0.6881, 0.7087)),
    "ma": ("mBERT MA, thesis Table 6.1", (0.8083, 0.7245, 0.6757, 0.5616, 0.6710, 0.6788, 0.6508)),
    "mma": ("mBERT MMA, thesis Table 6.1", (0.8237, 0.7585, 0.7392, 0.7224, 0.7523, 0.7344, 0.7476)),
    "ma-ss": ("mBERT MA-SS, thesis Table 6.1", (0.8096, 0.7229, 0.7193, 0.6369, 0.6759, 0.6734, 0.6713)),
    "zs-mlm": ("mBERT ZS_MLM, thesis Table 6.4", (0.6662, 0.6711, 0.6637, 0.6716, 0.6716, 0.6721, 0.6419)),
    "house": ("XLM-R MMA, thesis Table 6.3", (0.8236, 0.7927, 0.7561, 0.7258, 0.7180, 0.7780, 0.7670)),
    "gae": ("GAE, thesis Table 4.2", (0.8333, 0.9565, 0.8333, 0.8799, 0.8461, 0.9565, None)),
    "hagnn": ("GNN with convolutions, thesis Table 7.7", (0.7013, 0.7178, 0.7013, 0.7013, 0.7467, 0.7013, 0.7013)),
}
XHATE_PROTOCOLS = {  # by system; {training_data} and {schedule} describe the task's
    "finetune": "The thesis fine-tunes mBERT on 83,014 English texts of up to 512 tokens; this task has "
    "{training_data}. We use the smaller DistilmBERT, 64 tokens and {schedule}, which is what two CPU cores can "
    "compute.",
    "house": "This is the thesis's best few-shot method, not this system. It trains on 83,014 English texts; this "
    "task has {training_data}.",
    "gae": "The thesis trains a model for each language on 70% of XHate-999's test texts, and tests on the rest. Ours "
    "is one model for all languages, trained on the shots and {training_data}, with a sparser graph and wider layers.",
    "hagnn": "The thesis trains a model for each language on its shots alone. Ours is one model for all languages, "
    "trained on the shots and {training_data}, with the Similarity Penalty of chapter 5.",
}
BLENDING_PROTOCOL = "It blends its own token embeddings, where the thesis blends mGPT's."

# Accuracy on PAN 2021's corpus, by system: the source, the English and Spanish values or their mean, and the protocol.
PAN_FIGURES: dict[str, tuple[str, dict[str, float] | float, str]] = {
    "char-ngram": (
        "PAN 2021's character n-gram baseline",
        0.76,
        "This is its test accuracy. Our hyperparameters are our own.",
    ),
    "word-ngram": (
        "PAN 2021's word n-gram baseline",
        0.74,
        "This is its test accuracy. Our hyperparameters are our own.",
    ),
    "shallow-cnn": (
        "The CNN of Siino et al. (2021), PAN 2021's winner",
        {"en": 0.73, "es": 0.85},
        "This is its test accuracy. Ours has only the same architecture.",
    ),
    "char-pca": (
        "Character n-grams, Finogeev et al. Table 1",
        {"en": 0.68, "es": 0.79},
        "This is ten-fold cross-validation on the training authors, which also chose the settings.",
    ),
    "mean-embedding": (
        "The submitted system, Finogeev et al. Table 1",
        {"en": 0.67, "es": 0.83},
        "This is test accuracy, with BERT adapted on 1.6 million tweets for English and with mBERT for Spanish. We use "
        "the smaller MiniLM without adaptation, which is what two CPU cores can compute.",
    ),
}
PAN_CORPUS = "PAN 2021's corpus, which has 200 training and 100 test authors in each language, with 200 tweets each"

# BERT on HatEval with HMRF's keywords, by strategy, then metric. Table 3.6 calls the bias metrics b1 and b2.
DEBIAS_FIGURES = {
    "original": {"bias_auc": 0.712, "bias_parity": 0.344, "f1": 0.8004},
    "v1": {"bias_auc": 0.705, "bias_parity": 0.332, "f1": 0.7927},
    "v2": {"bias_auc": 0.710, "bias_parity": 0.348, "f1": 0.7994},
    "v3": {"bias_auc": 0.710, "bias_parity": 0.339, "f1": 0.7975},
}
DEBIAS_TABLES = {"bias_auc": "3.6", "bias_parity": "3.6", "f1": "3.7"}
DEBIAS_PROTOCOL = (
    "Measured on other data than this task's: all of HatEval, with the thesis's own keywords. Its original is a "
    "ready-made BERT hate speech model, and its second fit uses 5,000 texts of two other corpora. We train the smaller "
    "MiniLM for one epoch, which is what two CPU cores can compute, and the second fit uses this task's {pool} texts."
)
