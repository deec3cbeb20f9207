title: Keywords and bias on TweetEval and HateCheck
note: >-
  The thesis's ch. 2 uses OffensEval 2019 (TweetEval's offensive) and 2020, and its ch. 3 HatEval (TweetEval's hate),
  with two other corpora and two pretrained hate models. To fit one CPU core, our model is all-MiniLM-L6-v2, fine-tuned
  for one epoch, and shared by the seeds. Each strategy fits on up to 300 texts of the development set, at the thesis's
  learning rate of 1e-7, or 1e-5 in the rows that end in -firm. A dataset's name ends in the extractor of its 20
  keywords. HateCheck's systems train on the dataset hate. Published scores are from Tables 3.6 and 3.7, for BERT on all
  of HatEval.

datasets:  # min-class-size is 0, so subgroups of any size count
  hate: {source: tweeteval, path: tweeteval, options: {dataset: hate}}
  offensive: {source: tweeteval, path: tweeteval, options: {dataset: offensive}}
  hatecheck:
    source: hatecheck
    path: hatecheck
    options: {train: tweeteval, dataset: hate, map: [hateful=hate, non-hateful=not-hate]}  # to share hate's model
  hate-hmrf: {source: bias, from: hate, options: {top: 20, min-class-size: 0}}
  hate-yake: {source: bias, from: hate, options: {min-class-size: 0}, keywords: {method: yake, both_classes: true}}
  offensive-hmrf: {source: bias, from: offensive, options: {top: 20, min-class-size: 0}}
  offensive-yake: {source: bias, from: offensive, options: {min-class-size: 0}, keywords: {method: yake, both_classes: true}}
  hatecheck-targets: {source: bias, from: hatecheck, options: {column: target_ident, min-class-size: 0}}

defaults:
  system: debias
  options: {model: sentence-transformers/all-MiniLM-L6-v2, epochs: 1, learning_rate: 1e-4, base_seed: 0, pool: dev.jsonl, size: 300}
  metrics: [bias_auc, bias_parity, f1]
  reference: "{dataset}-original"
  mcnemar: true

experiments:
  - name: "{dataset}-{strategy}"
    sweep:
      dataset: [hate-hmrf, hate-yake, offensive-hmrf, offensive-yake, hatecheck-targets]
      strategy: [original, v1, v2, v3]
    published:
      hate-hmrf-original: {bias_auc: 0.712, bias_parity: 0.344, f1: 0.8004}
      hate-hmrf-v1: {bias_auc: 0.705, bias_parity: 0.332, f1: 0.7927}
      hate-hmrf-v2: {bias_auc: 0.710, bias_parity: 0.348, f1: 0.7994}
      hate-hmrf-v3: {bias_auc: 0.710, bias_parity: 0.339, f1: 0.7975}
      hate-yake-original: {bias_auc: 0.754, bias_parity: 0.219, f1: 0.8004}
      hate-yake-v1: {bias_auc: 0.735, bias_parity: 0.240, f1: 0.7890}
      hate-yake-v2: {bias_auc: 0.754, bias_parity: 0.219, f1: 0.8003}
      hate-yake-v3: {bias_auc: 0.747, bias_parity: 0.219, f1: 0.7975}

  - name: "{dataset}-{strategy}-firm"
    options: {fit_learning_rate: 1e-5}
    sweep: {dataset: [hate-hmrf], strategy: [v1, v2, v3]}

studies:
  - name: hate-keywords
    command: >-
      keywords {hate} --on {hate} {offensive} {hatecheck} --lexicon hurtlex
      --set model=sentence-transformers/all-MiniLM-L6-v2 epochs=1 learning_rate=1e-4 explained=300 steps=8
  - name: offensive-keywords
    command: >-
      keywords {offensive} --on {offensive} {hate} --lexicon hurtlex
      --set model=sentence-transformers/all-MiniLM-L6-v2 epochs=1 learning_rate=1e-4 explained=300 steps=8
  - name: hate-keywords-on-offensive
    command: keywords {hate} --on {offensive} --lstm 1 --method hmrf attention tf tfidf textrank rake yake
      --set model=sentence-transformers/all-MiniLM-L6-v2 epochs=1 learning_rate=1e-4
  - name: hate-hmrf-package
    command: keywords {hate} --on {hate} {offensive} {hatecheck} --lexicon hurtlex --method hmrf --set hmrf=package
  - name: offensive-hmrf-package
    command: keywords {offensive} --on {offensive} {hate} --lexicon hurtlex --method hmrf --set hmrf=package
  - name: topics
    command: analyse topics {hate}
