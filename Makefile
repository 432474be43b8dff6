PYTHON ?= python3
DEMO ?= fashion
PORT ?= 7450
# The torch that the participant binary ships. See docs/deployment.md for a CPU build.
BINARY_TORCH ?= torch==2.13.0
BINARY_VENV ?= build/binary-venv
BIN := .venv/bin
COMPOSE := docker compose --file docker/compose.yaml

.PHONY: up down test lint protos participant-binary test-namespaces up-docker down-docker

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

participant-binary:
	$(PYTHON) -m venv $(BINARY_VENV)
	$(BINARY_VENV)/bin/pip install '$(BINARY_TORCH)'
	$(BINARY_VENV)/bin/python deploy/build_binary.py

dist/fedmerit-participant:
	$(MAKE) participant-binary

test-namespaces: .venv/installed-dev dist/fedmerit-participant
	$(BIN)/pytest --capture=no tests/integration/namespaces.py

up-docker:
	$(COMPOSE) up --build

down-docker:
	$(COMPOSE) down

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fedmerit needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed
