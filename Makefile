# `make demo` and `make test` set up all that they need: a virtual environment, and PostgreSQL if it is missing.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench lock postgresql

demo: .venv/installed postgresql
	$(BIN)/risiti demo $(ARGS)

test: .venv/installed postgresql
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed postgresql
	scripts/install-packages wrk redis-server
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

postgresql: .venv/installed
	@$(BIN)/python -c 'from risiti.infra.db import programs; programs.find()' 2>/dev/null || { \
		echo "PostgreSQL 15 or newer is missing. Installing the system's package."; \
		scripts/install-packages postgresql; }

.venv/installed: requirements.lock pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes --no-deps -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --generate-hashes \
		--no-emit-package pip --no-header --no-annotate --quiet --output-file requirements.lock
