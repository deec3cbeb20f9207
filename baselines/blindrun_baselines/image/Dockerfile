# The libraries of the baseline images, for the targets `small` and `full`. It builds with no network from a context
# that holds wheels/: small.txt or full.txt beside this file, downloaded for the base's Python.
# `blindrun baselines image` runs it, and adds our own sources to /opt/blindrun/lib as one more layer.
ARG BASE=python:3.14-slim

FROM ${BASE} AS unpacked
COPY wheels /wheels
# A wheel is a zip file, so the base needs no pip. The root is read-only in a run, so byte code is written now, except
# for the hundreds of architectures in transformers, of which a run imports one or two.
RUN mkdir -p /opt/blindrun/bin /opt/blindrun/lib && cd /opt/blindrun/lib \
    && for wheel in /wheels/*.whl; do python3 -m zipfile -e "$wheel" . || exit; done \
    && find . -type d -name tests -prune -exec rm -r {} + \
    && rm -rf torch/include torch/test torch/bin/*[tT]est* \
    && { python3 -m compileall -qq -j 0 --invalidation-mode unchecked-hash \
        -x 'transformers/models/(?!auto/|bert/|roberta/|xlm_roberta/|distilbert/|gpt2/|__init__)' "$PWD" || true; } \
    && printf '#!/bin/sh\nexec python3 -m blindrun_baselines "$@"\n' >../bin/blindrun-baseline \
    && chmod -R a+rX /opt/blindrun && find /opt/blindrun -path '*/bin/*' -type f -exec chmod a+x {} + \
    && if [ -d torch ]; then python3 -c 'import torch'; else python3 -c 'import sklearn'; fi

FROM ${BASE} AS full
COPY --from=unpacked /opt/blindrun /opt/blindrun
ENV PATH=/opt/blindrun/bin:/usr/local/bin:/usr/bin:/bin PYTHONPATH=/opt/blindrun/lib LANG=C.UTF-8 \
    MPLCONFIGDIR=/tmp/.cache/matplotlib
CMD ["blindrun-baseline", "char-ngram"]

FROM full AS small
# These systems use one core, and an idle thread per host core would count against a run's process limit.
ENV OMP_NUM_THREADS=1
