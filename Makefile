VENV ?= .venv
BIN := $(VENV)/bin
PIN := $(BIN)/uv pip compile --config-file deploy/pinning.toml --quiet --no-header --no-annotate --only-binary :all: --python-version 3.14
PIN_ALL_SYSTEMS := $(PIN) --universal --fork-strategy fewest
WORKERS ?= 3
# The tests start hundreds of processes, each of which would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install install-dev services demo lint test pytest test-3.15 test-slow test-engines bench soak references requirements
.NOTPARALLEL:

help:
	@echo "make demo [DATA=directory] [PORT=n] [DEMO_HOME=directory]   a seeded site with a worker"
	@echo "make install        .venv, with the blindrun command"
	@echo "make test           every check and test"
	@echo "make test-3.15 [SELECT=expression]   the tests on Python 3.15, in .venv-3.15; SELECT is for pytest -k"
	@echo "make test-slow      the tests that take minutes, such as the baseline image with torch"
	@echo "make test-engines [ENGINE=name]   the container tests on current Docker, Podman and cgroup v2; needs root"
	@echo "make lint           only the static checks"
	@echo "make bench          the benchmarks"
	@echo "make soak           1,000 runs while processes are killed and services restart; needs root"
	@echo "make references [DATA=directory] [TASKS=patterns] [ONLY=patterns] [STAGES=directory] [FORCE=1]   precompute the demo's baselines"
	@echo "make requirements   pin the dependencies in pyproject.toml; UPGRADE=1 also upgrades existing pins"

install:
	@sh deploy/install.sh requirements.txt "$(VENV)" "$(PYTHON)"

install-dev:
	@sh deploy/install.sh requirements-dev.txt "$(VENV)" "$(PYTHON)"

services: install-dev
	@$(BIN)/python -m blindrun_runners.provision

# The shell reads the variables, so that any path is safe; with exec, Ctrl-C reaches the demo and make waits for it.
demo: install
	@exec $(BIN)/blindrun demo --home "$${DEMO_HOME:-.blindrun}" $${DATA:+--data "$$DATA"} $${PORT:+--port "$$PORT"}

lint: install-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --num-workers auto
	$(BIN)/lint-imports

test: services lint pytest

# The test processes already occupy every core, so BLAS and OpenMP threads would only wait for one another.
pytest: services
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal $(if $(SELECT),-k "$(SELECT)")

test-3.15:
	$(MAKE) pytest VENV=.venv-3.15 PYTHON=3.15

test-slow: services
	$(BIN)/pytest -m slow

test-engines: services
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/python -m tests.engines $(addprefix --engine=,$(ENGINE))

bench: services
	$(BIN)/python -m tests.benchmarks

soak: services
	$(BIN)/python -m tests.soak $(SOAK)

references: install-dev
	@exec $(BIN)/python -m blindrun_baselines.precompute $${DATA:+--data "$$DATA"} --tasks "$$TASKS" --only "$$ONLY" \
		--stages "$${STAGES:-build/stages}" $${FORCE:+--force}

requirements: install-dev
	$(PIN_ALL_SYSTEMS) $(if $(UPGRADE),--upgrade) pyproject.toml --all-extras --group dev -o requirements-dev.txt
	$(PIN_ALL_SYSTEMS) pyproject.toml -c requirements-dev.txt -o requirements.txt
	for image in small full; do \
		$(PIN) --python-platform linux --group $$image-image -c requirements-dev.txt \
			-o baselines/blindrun_baselines/image/$$image.txt || exit; \
	done
