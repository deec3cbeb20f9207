# The site, its background jobs and the worker. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t blindrun .
# The base needs Python 3.14 or later with its venv module, and libstdc++. With no network, put the wheels of
# requirements.txt in deploy/wheels/, and pass --build-arg PIP_NO_INDEX=1.
ARG BASE=python:3.15-slim

FROM ${BASE} AS build
ARG PIP_NO_INDEX=0
ENV PIP_FIND_LINKS=/source/deploy/wheels PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY . /source
RUN python3 -m venv /opt/blindrun \
    && /opt/blindrun/bin/pip install --quiet --only-binary :all: --no-deps --requirement /source/requirements.txt /source \
    && chmod -R a+rX /opt/blindrun

FROM ${BASE}
# A worker formats the volume of a training stage's output with it. `blindrun doctor` reports if it is missing.
RUN test -x /usr/sbin/mke2fs || (apt-get update && apt-get install --yes --no-install-recommends e2fsprogs \
    && rm -r /var/lib/apt/lists/*) || echo 'e2fsprogs could not be installed.'
COPY --from=build /opt/blindrun /opt/blindrun
# A new volume inherits the owner of its mount point.
RUN echo 'blindrun:x:10001:10001::/data:/bin/sh' >>/etc/passwd && echo 'blindrun:x:10001:' >>/etc/group \
    && install -d -o blindrun -m 700 /data \
    && install -d -o blindrun -m 755 /certificate
ENV PATH=/opt/blindrun/bin:/usr/local/bin:/usr/bin:/bin BLINDRUN_HOME=/data LANG=C.UTF-8 PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
EXPOSE 8000
CMD ["blindrun", "serve", "--host", "0.0.0.0"]
