title: HaGNN's learning curve on TweetEval's hate (HatEval)
note: >-
  The thesis's Figure 5.3 cross-validates within HatEval's training data, and gives no numbers. We score its test set,
  which was collected differently and on which every system scores lower. Names end in the number of training
  texts.

datasets:
  hate: {source: tweeteval, path: tweeteval, options: {dataset: hate}}

defaults:
  dataset: hate
  seeds: [0, 1, 2]
  draws: [0, 1, 2]
  paired: true
  metrics: [f1, macro_f1]
  reference: char-ngram-{train_size}

experiments:
  - name: "{system}-{train_size}"
    sweep: {system: [char-ngram, hagnn], train_size: [100, 250, 500, 1000]}

  - name: no-penalty-{train_size}
    system: hagnn
    options: {penalty: false}
    sweep: {train_size: [100, 250, 500, 1000]}

  - name: feed-forward-{train_size}
    system: hagnn
    options: {layer: none, penalty: false}
    sweep: {train_size: [100, 250, 500, 1000]}

  - name: transformer-{train_size}
    system: finetune
    options: {model: sentence-transformers/all-MiniLM-L6-v2, epochs: 3, batch_size: 16, learning_rate: 1e-4}
    sweep: {train_size: [100, 500]}
    note: A six-layer MiniLM, where the thesis fine-tunes BERT and ALBERT.
