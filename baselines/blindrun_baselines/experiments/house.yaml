title: house on XHate-999, few-shot
note: >-
  The system was designed by cross-validation on the shots of draw 0. Those texts are test items in other draws, so only
  draw 0 is scored. The published scores are the thesis's best few-shot transfer, XLM-R with multilingual MIXAG (Table
  6.3), which trained on 83,014 English texts. The copy used for our scores has 11,260, and none from Wul.

datasets:
  xhate999: {source: xhate999, path: xhate999}

experiments:
  - name: house
    dataset: xhate999
    system: house
    metrics: [f1, macro_f1]
    slices: [lang=en, lang=de, lang=ru, lang=tr, lang=hr, lang=sq]
    published: {en: 0.8236, de: 0.7927, ru: 0.7561, tr: 0.7258, hr: 0.7180, sq: 0.7780}
