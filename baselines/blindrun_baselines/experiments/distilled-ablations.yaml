title: Ablations of multilingual MIXAG with DistilmBERT on XHate-999
note: >-
  Published scores are mBERT's, from the thesis's Table 6.3, without Spanish. The settings are those of the
  leaderboard's distilmbert-mma, so that a CPU can run them: 64 tokens, one epoch for each stage, and one draw.
  The model mixes its own token embeddings, where the thesis mixes mGPT's.

datasets:
  xhate999:
    source: xhate999
    path: xhate999

defaults:
  dataset: xhate999
  system: finetune
  options:
    {variant: mma, model: distilbert/distilbert-base-multilingual-cased, max_tokens: 64, epochs: 1, shot_epochs: 1}
  metrics: [f1, macro_f1]
  slices: [lang=en, lang=de, lang=ru, lang=tr, lang=hr, lang=sq]
  reference: mma

experiments:
  - name: mma
    published: {en: 0.8237, de: 0.7585, ru: 0.7392, tr: 0.7224, hr: 0.7523, sq: 0.7344}
  - name: nearest
    options: {pairs: nearest}
    published: {en: 0.8233, de: 0.7585, ru: 0.7201, tr: 0.6473, hr: 0.7523, sq: 0.7273}
  - name: angle
    options: {angle: 0.333}
    note: θ is a third of α, which may not be the thesis's other angle.
    published: {en: 0.8233, de: 0.7475, ru: 0.7169, tr: 0.6774, hr: 0.7415, sq: 0.7273}
  - name: embeddings-{pairs}
    options: {embeddings: FacebookAI/xlm-roberta-base}
    sweep: {pairs: [random, nearest]}
    note: XLM-R's token embeddings replace mT0's.
    published:
      embeddings-random: {en: 0.8238, de: 0.7585, ru: 0.7392, tr: 0.7224, hr: 0.7523, sq: 0.7344}
      embeddings-nearest: {en: 0.8254, de: 0.7687, ru: 0.7314, tr: 0.6696, hr: 0.7477, sq: 0.7314}
