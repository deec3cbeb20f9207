title: The graph models on XHate-999
note: >-
  As in the thesis, these learn from a part of the test corpus alone (70% or 10%), with the other texts as nodes without
  labels. Names start with the thesis's table. Here a text and its translations are always in one split, which the thesis
  does not say of Table 4.3. Spanish is omitted, since the public corpus lacks it.

datasets:
  most: {source: xhate999, path: xhate999, options: {shots: 0.7}}
  few: {source: xhate999, path: xhate999}
  english: {source: xhate999, path: xhate999, options: {languages: en}}

defaults:
  seeds: [0, 1, 2]
  draws: [0, 1, 2]
  paired: true
  metrics: [f1, macro_f1]

experiments:
  - name: "4.1-{system}"
    dataset: most
    train_size: 0
    sweep: {system: [char-ngram, gae]}
    apart: [lang, domain]
    slices: ["lang,domain"]
    reference: 4.1-char-ngram
    published:
      4.1-gae: {
        "en,Gao": 0.9714, "de,Gao": 0.9565, "ru,Gao": 0.6667, "tr,Gao": 0.7826, "hr,Gao": 0.8799, "sq,Gao": 0.9565,
        "en,Trac": 0.8301, "de,Trac": 0.9900, "ru,Trac": 0.7238, "tr,Trac": 0.7567, "hr,Trac": 0.8214, "sq,Trac": 0.9600,
        "en,Wul": 0.9424, "de,Wul": 0.9569, "ru,Wul": 0.8453, "tr,Wul": 0.8936, "hr,Wul": 0.8958, "sq,Wul": 0.9673,
      }

  - name: 4.1-features-alone
    dataset: most
    train_size: 0
    system: gae
    options: {encoder_epochs: 0}
    apart: [lang, domain]
    slices: ["lang,domain"]
    reference: 4.1-char-ngram

  - name: "4.2-{system}"
    dataset: most
    train_size: 0
    sweep: {system: [char-ngram, gae]}
    apart: lang
    slices: lang
    reference: 4.2-char-ngram
    published:
      4.2-gae: {en: 0.8333, de: 0.9565, ru: 0.8333, tr: 0.8799, hr: 0.8461, sq: 0.9565}

  - name: "4.3-{system}"
    dataset: most
    train_size: 0
    sweep: {system: [char-ngram, gae]}
    apart: domain
    slices: domain
    reference: 4.3-char-ngram
    published:
      4.3-gae: {Gao: 0.3972, Trac: 0.6858, Wul: 0.6255}

  - name: 4.3-gae-use
    dataset: most
    train_size: 0
    system: gae
    options: {features: encoder}
    apart: domain
    slices: domain
    reference: 4.3-char-ngram
    published: {Gao: 0.9308, Trac: 0.9598, Wul: 0.9491}
    note: distiluse-base-multilingual-cased-v2 replaces the Universal Sentence Encoder.

  - name: 4.3-use-alone
    dataset: most
    train_size: 0
    system: gae
    options: {features: encoder, encoder_epochs: 0}
    apart: domain
    slices: domain
    reference: 4.3-char-ngram

  - name: 7.8-char-ngram
    dataset: few
    train_size: 0
    system: char-ngram
    apart: [lang, domain]
    slices: ["lang,domain"]

  - name: "7.8-{layer}"
    dataset: few
    train_size: 0
    system: hagnn
    options: {features: tfidf, penalty: false}
    sweep: {layer: [gcn, transformer, sage, none]}
    apart: [lang, domain]
    slices: ["lang,domain"]
    reference: 7.8-char-ngram
    note: The gcn rows are also those of Table 7.7.
    published:
      7.8-gcn: {
        "en,Gao": 0.8696, "de,Gao": 0.9600, "ru,Gao": 0.7692, "tr,Gao": 0.8000, "hr,Gao": 0.9231, "sq,Gao": 0.8000,
        "en,Trac": 0.8302, "de,Trac": 0.7500, "ru,Trac": 0.7344, "tr,Trac": 0.7931, "hr,Trac": 0.8654, "sq,Trac": 0.7234,
        "en,Wul": 0.9000, "de,Wul": 0.7888, "ru,Wul": 0.9072, "tr,Wul": 0.8901, "hr,Wul": 0.8879, "sq,Wul": 0.9898,
      }
      7.8-transformer: {
        "en,Gao": 0.8462, "de,Gao": 0.9565, "ru,Gao": 0.6923, "tr,Gao": 0.7333, "hr,Gao": 0.8571, "sq,Gao": 0.9231,
        "en,Trac": 0.9231, "de,Trac": 0.8713, "ru,Trac": 0.7500, "tr,Trac": 0.8350, "hr,Trac": 0.7963, "sq,Trac": 0.9804,
        "en,Wul": 0.9744, "de,Wul": 0.9899, "ru,Wul": 0.8242, "tr,Wul": 0.8287, "hr,Wul": 0.9263, "sq,Wul": 0.9899,
      }
      7.8-sage: {
        "en,Gao": 0.8148, "de,Gao": 0.9091, "ru,Gao": 0.6677, "tr,Gao": 0.6897, "hr,Gao": 0.8462, "sq,Gao": 0.8148,
        "en,Trac": 0.8687, "de,Trac": 0.8868, "ru,Trac": 0.7579, "tr,Trac": 0.8000, "hr,Trac": 0.8033, "sq,Trac": 0.9000,
        "en,Wul": 0.9000, "de,Wul": 0.9314, "ru,Wul": 0.8400, "tr,Wul": 0.8343, "hr,Wul": 0.8774, "sq,Wul": 0.8796,
      }

  - name: 7.8-all-char-ngram
    dataset: few
    train_size: 0
    system: char-ngram
    apart: lang
    slices: lang

  - name: "7.8-all-{layer}"
    dataset: few
    train_size: 0
    system: hagnn
    options: {features: tfidf, penalty: false}
    sweep: {layer: [gcn, transformer, sage, none]}
    apart: lang
    slices: lang
    reference: 7.8-all-char-ngram
    published:
      7.8-all-gcn: {en: 0.7013, de: 0.7178, ru: 0.7013, tr: 0.7013, hr: 0.7467, sq: 0.7013}
      7.8-all-transformer: {en: 0.9565, de: 0.9408, ru: 0.8389, tr: 0.8202, hr: 0.8882, sq: 0.9908}
      7.8-all-sage: {en: 0.8712, de: 0.8780, ru: 0.8182, tr: 0.7419, hr: 0.8800, sq: 0.8758}

  - name: 7.8-high-char-ngram
    dataset: english
    system: char-ngram
    apart: domain
    slices: domain

  - name: "7.8-high-{layer}"
    dataset: english
    system: hagnn
    options: {features: tfidf, penalty: false}
    sweep: {layer: [gcn, transformer, sage]}
    apart: domain
    slices: domain
    reference: 7.8-high-char-ngram
    note: With the English training files too. Our copy has none for Wul, which therefore has only its 60 shots.
    published:
      7.8-high-gcn: {Gao: 0.6824, Trac: 0.6915, Wul: 0.8823}
      7.8-high-transformer: {Gao: 0.8315, Trac: 0.9620, Wul: 0.8906}
      7.8-high-sage: {Gao: 0.6824, Trac: 0.9874, Wul: 0.8894}

  - name: 7.8-high-all-char-ngram
    dataset: english
    system: char-ngram

  - name: "7.8-high-all-{layer}"
    dataset: english
    system: hagnn
    options: {features: tfidf, penalty: false}
    sweep: {layer: [gcn, transformer, sage]}
    reference: 7.8-high-all-char-ngram
    published: {7.8-high-all-gcn: 0.7801, 7.8-high-all-transformer: 0.7890, 7.8-high-all-sage: 0.7856}

studies:
  - name: tsne-gae
    command: analyse tsne {english} --system gae
  - name: tsne-hagnn
    command: analyse tsne {english} --system hagnn --set features=tfidf
