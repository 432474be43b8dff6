PYTHON ?= python3
DEMO ?= fashion
PORT ?= 7450
BIN := .venv/bin

.PHONY: up down test lint protos

up: .venv/installed
	@$(BIN)/fedmerit demo $(DEMO) --port $(PORT)

down:
	@$(if $(wildcard runs/*/run.lock),$(BIN)/fedmerit down $(dir $(wildcard runs/*/run.lock)),echo "Nothing is running.")

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

protos: .venv/installed-dev
	$(BIN)/python protos/generate.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fedmerit needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed
