PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs notebooks

demo: $(VENV)/ready
	$(BIN)/jhdbm demo

test: $(VENV)/ready
	$(BIN)/pytest -n 2 --dist loadgroup --durations 15

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/ready
	$(BIN)/python docs/reference.py

notebooks: $(VENV)/ready
	$(BIN)/python -m pip install --quiet --editable ".[notebooks]"
	$(BIN)/jupytext --to ipynb --update notebooks/*.py
	$(BIN)/jupyter lab notebooks

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
