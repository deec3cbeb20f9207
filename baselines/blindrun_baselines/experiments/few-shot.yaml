title: Few-shot cross-lingual transfer with mBERT on XHate-999
note: >-
  Published scores are from the thesis's Tables 6.1 and 6.4, over all domains and without Spanish, which the public
  corpus lacks. The thesis trains on 83,014 English texts. The copy used for our scores has 11,260, and none from
  Wul, which is 60% of the test set. English training runs one epoch, and all runs share that model (base_seed), so
  the standard deviations exclude its variance.
  MIXUP and MIXAG mix mBERT's own token embeddings, where the thesis mixes mGPT's.

datasets:
  xhate999:
    source: xhate999
    path: xhate999
    options: {resources: [hurtlex]}

defaults:
  dataset: xhate999
  system: finetune
  options: {base_seed: 7, epochs: 1}
  seeds: [0, 1, 2]
  draws: [0, 1, 2]
  paired: true
  metrics: [f1, macro_f1]
  slices: [lang=en, lang=de, lang=ru, lang=tr, lang=hr, lang=sq]
  reference: fs

experiments:
  - name: "{variant}"
    sweep:
      variant: [zs, fs, ss, ss-hl, mu, mmu, mu-ss, ma, mma, ma-ss, zs-mlm]
    published:
      zs: {en: 0.8085, de: 0.7156, ru: 0.6308, tr: 0.3627, hr: 0.6214, sq: 0.6127}
      fs: {en: 0.8112, de: 0.7141, ru: 0.6329, tr: 0.4063, hr: 0.6316, sq: 0.6238}
      ss: {en: 0.8077, de: 0.7253, ru: 0.7071, tr: 0.6568, hr: 0.6965, sq: 0.6990}
      ss-hl: {en: 0.8097, de: 0.7273, ru: 0.6987, tr: 0.6689, hr: 0.6725, sq: 0.6909}
      mu: {en: 0.8102, de: 0.7404, ru: 0.7013, tr: 0.6740, hr: 0.7116, sq: 0.7001}
      mmu: {en: 0.8284, de: 0.7500, ru: 0.7312, tr: 0.7113, hr: 0.7371, sq: 0.7128}
      mu-ss: {en: 0.8176, de: 0.7531, ru: 0.7233, tr: 0.6839, hr: 0.7186, sq: 0.6881}
      ma: {en: 0.8083, de: 0.7245, ru: 0.6757, tr: 0.5616, hr: 0.6710, sq: 0.6788}
      mma: {en: 0.8237, de: 0.7585, ru: 0.7392, tr: 0.7224, hr: 0.7523, sq: 0.7344}
      ma-ss: {en: 0.8096, de: 0.7229, ru: 0.7193, tr: 0.6369, hr: 0.6759, sq: 0.6734}
      zs-mlm: {en: 0.6662, de: 0.6711, ru: 0.6637, tr: 0.6716, hr: 0.6716, sq: 0.6721}
