PYTHON ?= python3
DEMO ?= fashion
PORT ?= 7450
# The torch that the participant binary ships. See docs/deployment.md for a CPU build.
BINARY_TORCH ?= torch==2.13.0
BINARY_VENV ?= build/binary-venv
# For `make bench`: the folder of CIFAR-10, and options of `python -m benchmarks.speed`.
DATA ?= data
BENCH ?=
PEERS_VENV ?= build/peers
BIN := .venv/bin
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
# A worker for each core. A file's tests stay together, since they share its federations.
SIDE_BY_SIDE := --numprocesses=logical --maxprocesses=6 --dist=loadfile --no-loadscope-reorder
COMPOSE := docker compose --file docker/compose.yaml

.PHONY: up down test lint bench protos participant-binary test-namespaces up-docker down-docker

up: .venv/installed
	@$(BIN)/fedmerit demo $(DEMO) --port $(PORT)

down:
	@$(if $(wildcard runs/*/run.lock),$(BIN)/fedmerit down $(dir $(wildcard runs/*/run.lock)),echo "Nothing is running.")

test: .venv/installed-dev
	$(BIN)/pytest $(SIDE_BY_SIDE)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev $(PEERS_VENV)/installed
	@$(BIN)/python -m benchmarks.speed $(DATA) --peers $(PEERS_VENV) $(BENCH)

# The peers' own packages come first. For torch they fall back on .venv, so all run one build.
$(PEERS_VENV)/installed: benchmarks/speed/peers.txt | $(BIN)/pip
	$(BIN)/python -m venv --clear $(PEERS_VENV)
	$(PEERS_VENV)/bin/pip install --requirement $<
	$(BIN)/python $(SITE_PACKAGES) > "$$($(PEERS_VENV)/bin/python $(SITE_PACKAGES))/main.pth"
	@touch $@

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
