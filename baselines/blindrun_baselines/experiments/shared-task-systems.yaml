title: The shared-task systems on TweetEval and composed authors
note: >-
  Every published score is from another corpus (PAN 2021, HaSpeeDe or HaSpeeDe3), so it is context, not a target. A
  composed author is 30 tweets of TweetEval's hate set, where PAN's have 200 of their own. That set's test tweets differ
  from its training tweets, so scores on them are far below those on its development set. To fit one CPU core, the
  encoder is all-MiniLM-L6-v2, not the papers' base-size models.

datasets:
  hate: {source: tweeteval, path: tweeteval, options: {dataset: hate}}
  offensive: {source: tweeteval, path: tweeteval, options: {dataset: offensive}}
  authors: {source: composed, path: tweeteval}

defaults:
  dataset: hate
  seeds: [0, 1, 2]
  metrics: [macro_f1, f1]
  reference: hate-char-ngram

experiments:
  - name: "{dataset}-{system}"
    sweep:
      dataset: [hate, offensive]
      system: [char-ngram, word-ngram, ngram-stack, char-pca, shallow-cnn]
    reference: "{dataset}-char-ngram"

  - name: "{dataset}-dense-embedding"
    system: dense-embedding
    sweep: {dataset: [hate, offensive]}
    reference: "{dataset}-char-ngram"
    published: {hate-dense-embedding: 0.720}
    note: >-
      The published score is for in-domain training on HaSpeeDe's Italian tweets. TweetEval has one domain, so nothing
      is merged.

  - name: "{dataset}-cbow-tfidf"
    system: cbow
    options: {features: tfidf}
    sweep: {dataset: [hate, offensive]}
    reference: "{dataset}-char-ngram"

  - name: hate-mean-embedding-{classifier}
    system: mean-embedding
    options: {model: sentence-transformers/all-MiniLM-L6-v2}
    sweep: {classifier: [svm, logistic]}

  - name: hate-cbow-{classifier}
    system: cbow
    options: {model: sentence-transformers/all-MiniLM-L6-v2}
    sweep: {classifier: [svm, knn, naive-bayes, network]}

  - name: hate-ngram-cnn
    system: ngram-cnn
    options: {model: sentence-transformers/all-MiniLM-L6-v2}

  - name: hate-frozen-sequence-{head}
    system: frozen-sequence
    options: {model: sentence-transformers/all-MiniLM-L6-v2, hidden: 128}
    sweep: {head: [bilstm, transformer-deep]}
    published: {hate-frozen-sequence-bilstm: 0.826}
    note: >-
      The published score is for the submitted AlBERTo BiLSTM on HaSpeeDe3's Italian tweets. Our head has 128 units,
      where the paper's has 768.

  - name: authors-{system}
    dataset: authors
    metrics: [mean_accuracy]
    reference: authors-char-ngram
    sweep: {system: [char-ngram, word-ngram, ngram-stack, char-pca, shallow-cnn, dense-embedding]}
    published: {authors-char-ngram: 0.76, authors-word-ngram: 0.74, authors-char-pca: 0.68, authors-shallow-cnn: 0.73}
    note: >-
      The published scores are PAN 2021's: the mean of English and Spanish for the two n-gram baselines, English
      cross-validation for char-pca, and the English test set for shallow-cnn.

  - name: authors-{system}
    dataset: authors
    metrics: [mean_accuracy]
    reference: authors-char-ngram
    options: {model: sentence-transformers/all-MiniLM-L6-v2}
    sweep: {system: [mean-embedding, cbow, ngram-cnn]}
    published: {authors-mean-embedding: 0.70}
    note: >-
      The published score is for English cross-validation at PAN 2021, with BERT and without adaptation. Adapted on
      1.6 million tweets, it scored 0.72 there and 0.67 on the test set.

  - name: authors-frozen-sequence
    dataset: authors
    metrics: [mean_accuracy]
    reference: authors-char-ngram
    system: frozen-sequence
    options: {model: sentence-transformers/all-MiniLM-L6-v2, hidden: 128}
