title: Low-resource debiasing on XHate-999 in English
note: >-
  The original model trains on the shots only, and each strategy fits on up to 100 texts of the development set. Published
  scores are from the thesis's Tables 7.4 and 7.5, for BERT; to fit one CPU core, ours is all-MiniLM-L6-v2. The thesis
  takes its keywords from the test set, and we from the training files. Our copy has no training or development file for
  Wul, which is therefore only a part of the dataset all.

datasets:  # min-class-size is 0, so subgroups of any size count
  gao: {source: xhate999, path: xhate999, options: {languages: en, domains: Gao}}
  gao-hmrf: {source: bias, from: gao, options: {min-class-size: 0}}
  gao-attention:
    source: bias
    from: gao
    options: {min-class-size: 0}
    keywords: {method: attention, top: 50, texts: 2000, model: sentence-transformers/all-MiniLM-L6-v2, epochs: 1}
  trac: {source: xhate999, path: xhate999, options: {languages: en, domains: Trac}}
  trac-hmrf: {source: bias, from: trac, options: {min-class-size: 0}}
  trac-attention:
    source: bias
    from: trac
    options: {min-class-size: 0}
    keywords: {method: attention, top: 50, texts: 2000, model: sentence-transformers/all-MiniLM-L6-v2, epochs: 1}
  all: {source: xhate999, path: xhate999, options: {languages: en}}
  all-hmrf: {source: bias, from: all, options: {min-class-size: 0}}
  all-attention:
    source: bias
    from: all
    options: {min-class-size: 0}
    keywords: {method: attention, top: 50, texts: 2000, model: sentence-transformers/all-MiniLM-L6-v2, epochs: 1}

defaults:
  system: debias
  options: {model: sentence-transformers/all-MiniLM-L6-v2, epochs: 3, batch_size: 2, pool: dev.jsonl, size: 100}
  train_size: 0
  seeds: [0, 1]
  metrics: [bias_auc, f1]
  reference: "{dataset}-original"
  mcnemar: true

experiments:
  - name: "{dataset}-{strategy}"
    sweep:
      dataset: [gao-hmrf, gao-attention, trac-hmrf, trac-attention, all-hmrf, all-attention]
      strategy: [original, v1, v2]
    published:
      gao-hmrf-original: {bias_auc: 0.989, f1: 0.4871}
      gao-hmrf-v1: {bias_auc: 0.595, f1: 0.5348}
      gao-hmrf-v2: {bias_auc: 0.652, f1: 0.5348}
      gao-attention-original: {bias_auc: 0.996, f1: 0.4871}
      gao-attention-v1: {bias_auc: 0.588, f1: 0.5444}
      gao-attention-v2: {bias_auc: 0.637, f1: 0.5}
      trac-hmrf-original: {bias_auc: 0.579, f1: 0.7961}
      trac-hmrf-v1: {bias_auc: 0.549, f1: 0.75}
      trac-hmrf-v2: {bias_auc: 0.644, f1: 0.7129}
      trac-attention-original: {bias_auc: 0.575, f1: 0.7961}
      trac-attention-v1: {bias_auc: 0.548, f1: 0.7928}
      trac-attention-v2: {bias_auc: 0.656, f1: 0.6809}
      all-hmrf-original: {bias_auc: 0.83, f1: 0.7403}
      all-hmrf-v1: {bias_auc: 0.785, f1: 0.7735}
      all-hmrf-v2: {bias_auc: 0.625, f1: 0.7101}
      all-attention-original: {bias_auc: 0.605, f1: 0.7403}
      all-attention-v1: {bias_auc: 0.575, f1: 0.7877}
      all-attention-v2: {bias_auc: 0.953, f1: 0.6769}
