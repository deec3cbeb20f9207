title: Ablations of multilingual MIXAG on XHate-999
note: >-
  Published scores are from the thesis's Table 6.3, without Spanish. The data and the protocol are those of the
  few-shot experiments: no training text from Wul, and one English model for all runs.
  Each model mixes its own token embeddings, where the thesis mixes mGPT's.

datasets:
  xhate999:
    source: xhate999
    path: xhate999
    options: {resources: [hurtlex]}

defaults:
  dataset: xhate999
  system: finetune
  options: {variant: mma, base_seed: 7, epochs: 1}
  seeds: [0, 1, 2]
  draws: [0, 1, 2]
  paired: true
  metrics: [f1, macro_f1]
  slices: [lang=en, lang=de, lang=ru, lang=tr, lang=hr, lang=sq]
  reference: mbert-mma

experiments:
  - name: mbert-mma
    published: {en: 0.8237, de: 0.7585, ru: 0.7392, tr: 0.7224, hr: 0.7523, sq: 0.7344}
  - name: mbert-nearest
    options: {pairs: nearest}
    published: {en: 0.8233, de: 0.7585, ru: 0.7201, tr: 0.6473, hr: 0.7523, sq: 0.7273}
  - name: mbert-angle
    options: {angle: 0.333}
    note: θ is a third of α, which may not be the thesis's other angle.
    published: {en: 0.8233, de: 0.7475, ru: 0.7169, tr: 0.6774, hr: 0.7415, sq: 0.7273}
  - name: mbert-embeddings-{pairs}
    options: {embeddings: FacebookAI/xlm-roberta-base}
    sweep: {pairs: [random, nearest]}
    note: XLM-R's token embeddings replace mT0's.
    published:
      mbert-embeddings-random: {en: 0.8238, de: 0.7585, ru: 0.7392, tr: 0.7224, hr: 0.7523, sq: 0.7344}
      mbert-embeddings-nearest: {en: 0.8254, de: 0.7687, ru: 0.7314, tr: 0.6696, hr: 0.7477, sq: 0.7314}

  - name: xlmr-mma
    options: {model: FacebookAI/xlm-roberta-base}
    published: {en: 0.8236, de: 0.7927, ru: 0.7561, tr: 0.7258, hr: 0.7180, sq: 0.7780}
  - name: xlmr-nearest
    options: {model: FacebookAI/xlm-roberta-base, pairs: nearest}
    reference: xlmr-mma
    published: {en: 0.8251, de: 0.7942, ru: 0.7328, tr: 0.7267, hr: 0.7180, sq: 0.7797}
  - name: xlmr-angle
    options: {model: FacebookAI/xlm-roberta-base, angle: 0.333}
    reference: xlmr-mma
    note: θ is a third of α, which may not be the thesis's other angle.
    published: {en: 0.8251, de: 0.7940, ru: 0.7521, tr: 0.7267, hr: 0.7216, sq: 0.7797}
  - name: xlmr-embeddings-{pairs}
    options: {model: FacebookAI/xlm-roberta-base, embeddings: google-bert/bert-base-multilingual-cased}
    sweep: {pairs: [random, nearest]}
    reference: xlmr-mma
    note: mBERT's token embeddings replace mT0's.
    published:
      xlmr-embeddings-random: {en: 0.8245, de: 0.7952, ru: 0.7503, tr: 0.7281, hr: 0.7243, sq: 0.7798}
      xlmr-embeddings-nearest: {en: 0.8245, de: 0.7940, ru: 0.7503, tr: 0.7297, hr: 0.7180, sq: 0.7803}
