title: EDA and SSMBA on 660 English texts
note: >-
  Published gains are from the thesis's Table 7.10, whose percentages are read as points of f1. The thesis splits the
  999 English test texts into 660 to train on and 339 to test on, and its mBERT is a distilled one. Here the 660 are
  sampled from the English training files, and all 999 are tested. The epochs are fixed, so a run with n new texts per
  original also takes n + 1 times the training steps of its reference.

datasets:
  english:
    source: xhate999
    path: xhate999
    options: {shots: 0, languages: en, resources: [wordnet]}

defaults:
  dataset: english
  system: finetune
  train_size: 660
  metrics: [f1, macro_f1]

experiments:
  - name: mbert
  - name: mbert-{variant}-{rounds}
    sweep:
      rounds: [2, 4, 8, 16, 32, 64]
      variant: [eda, ss]
    reference: mbert
    published_difference:
      mbert-eda-2: 0.0126
      mbert-eda-4: 0.0068
      mbert-eda-8: 0.0200
      mbert-eda-16: 0.0266
      mbert-eda-32: 0.0133
      mbert-eda-64: 0.0023
      mbert-ss-2: 0.0002
      mbert-ss-4: 0.0067
      mbert-ss-8: 0.0227
      mbert-ss-16: 0.0235
      mbert-ss-32: 0.0032
      mbert-ss-64: 0.0020

  - name: xlmr
    options: {model: FacebookAI/xlm-roberta-base}
  - name: xlmr-{variant}-{rounds}
    options: {model: FacebookAI/xlm-roberta-base}
    sweep:
      rounds: [2, 4, 8, 16, 32, 64]
      variant: [eda, ss]
    reference: xlmr
    published_difference:
      xlmr-eda-2: 0.0186
      xlmr-eda-4: 0.0201
      xlmr-eda-8: 0.0220
      xlmr-eda-16: 0.0268
      xlmr-eda-32: 0.0036
      xlmr-eda-64: 0.0062
      xlmr-ss-2: 0.0146
      xlmr-ss-4: 0.0130
      xlmr-ss-8: 0.0151
      xlmr-ss-16: 0.0167
      xlmr-ss-32: 0.0140
      xlmr-ss-64: 0.0102
