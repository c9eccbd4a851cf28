PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench clean

demo: .venv/demo.installed
	$(BIN)/plantwatch demo

test: .venv/test.installed
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA names the folder of public data sets; without it, only the speed benchmarks run.
bench: .venv/bench.installed
	$(BIN)/python -m benchmarks $(DATA)

clean:
	rm -rf .venv dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
