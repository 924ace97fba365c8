PYTHON ?= python$(shell cat .python-version)
MARKS ?= not slow
BIN := .venv/bin

.PHONY: install demo test lint pytest

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

# Without --no-compile, pip spends most of its time on modules that nothing imports. The tests compile the rest.
# pydicos, which checks our DICOS files, has no build for a later Python than 3.11.
.venv/installed-dev: setup.cfg constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev,itk]"
	$(BIN)/python -m pip install --quiet --no-compile --no-warn-conflicts --python-version 3.11 --only-binary :all: --upgrade --target .venv/dicos pydicos
	touch $@ .venv/installed

demo: install
	$(BIN)/baggage-seg demo

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint pytest

pytest: .venv/installed-dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q --numprocesses 2 --dist loadfile -m "$(MARKS)"
