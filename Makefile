PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test faults lint bench

demo: .venv/.installed
	$(BIN)/beacon demo

# The fault suite judges by timing, so it has the machine to itself.
test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --ignore tests/faults/test_faults.py
	$(BIN)/pytest tests/faults/test_faults.py

# For example: make faults ARGS="--seed 7 --receipts off"
faults: .venv/.installed
	$(BIN)/python -m tests.faults $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# It takes over an hour. To try one out: make bench ARGS="drain --runs 1 --scale 0.1"
bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Each stamp stands for one install, which is done again when pyproject.toml changes.
.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[$*]'
	@touch $@ .venv/.installed
