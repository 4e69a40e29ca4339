PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test lint format bench

install: $(INSTALLED)

# torch goes first and pinned, so that pip does not resolve to a newer build than the one that is tested.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/python examples/demo_data.py build/demo
	$(BIN)/packtrain run examples/demo.yaml --json > build/demo/run.json
	$(BIN)/python examples/demo_result.py build/demo/run.json

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

TRL_VENV ?= .venv-trl

$(TRL_VENV)/.installed:
	$(PYTHON) -m venv $(TRL_VENV)
	$(TRL_VENV)/bin/pip install --quiet torch==2.13.0
	$(TRL_VENV)/bin/pip install --quiet trl==1.12.0 peft
	touch $@

bench: $(INSTALLED) $(TRL_VENV)/.installed
	$(BIN)/python tests/benchmarks/against_trl.py --trl-python $(TRL_VENV)/bin/python $(BENCH)
