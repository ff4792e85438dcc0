# The version in .python-version, if it is installed. orjson's build for 3.15 needs glibc 2.39, which Debian 12 lacks.
PYTHON ?= $(firstword $(shell command -v python$$(cat .python-version)) python3)
# For the peers and clients that do not run on a current Python.
OLDER_PYTHON ?= python3.12
BIN := .venv/bin

.PHONY: run test check bench load openapi

run: .venv/.run
	$(BIN)/statserve serve $(ARGS)

test: .venv/.dev
	$(BIN)/python -m compileall -q service  # compile once, not in every test process
	$(BIN)/python -m statserve.operations.compiling
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -ra $(ARGS)  # or the long, lone tests come last

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.dev .venv-peers/.ready .venv-adelie/.ready .venv-mlserver/.ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m tests.benchmarks $(ARGS)

load: .venv/.dev
	$(BIN)/python -m tests.benchmarks.load $(ARGS)

openapi: .venv/.run
	$(BIN)/statserve openapi > openapi/openapi.json

$(BIN)/python:
	@$(PYTHON) -c "import sys; sys.exit('statserve needs Python 3.14 or later: make PYTHON=python3.14' if sys.version_info < (3, 14) else 0)"
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@ .venv/.run

# Peers live apart from the product. One that does not install is reported as skipped.
.venv-peers/.ready: tests/benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	-.venv-peers/bin/pip install --quiet -r $<
	touch $@

# Each of these needs an older Python, and older libraries of its own.
packages_of_adelie := adelie pandas
packages_of_kserve := kserve
packages_of_mlserver := mlserver mlserver-sklearn

.venv-%/.ready:
	-$(OLDER_PYTHON) -m venv $(@D) && $(@D)/bin/pip install --quiet $(packages_of_$*) && touch $@
