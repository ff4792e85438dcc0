PYTHON ?= python3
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

bench: .venv/.dev .venv-peers/.ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m tests.benchmarks $(ARGS)

load: .venv/.dev
	$(BIN)/python -m tests.benchmarks.load $(ARGS)

openapi: .venv/.run
	$(BIN)/statserve openapi > openapi/openapi.json

$(BIN)/python:
	@$(PYTHON) -c "import sys; sys.exit('statserve needs Python 3.11 or later: make PYTHON=python3.11' if sys.version_info < (3, 11) else 0)"
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@ .venv/.run

# Peers live apart from the product, and adelie apart from them, as it needs an older numpy.
# One that does not install is reported as skipped.
.venv-peers/.ready: tests/benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	-.venv-peers/bin/pip install --quiet -r $<
	$(PYTHON) -m venv .venv-adelie
	-.venv-adelie/bin/pip install --quiet adelie pandas
	touch $@
