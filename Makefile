PYTHON ?= python3
BIN := .venv/bin

AGENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3
HARBOR := harbor==0.26.0

.PHONY: demo test test-agents lint example schemas

demo: .venv/installed
	$(BIN)/trialctl demo

test: lint .cache/harbor/installed
	$(BIN)/pytest -n auto --ignore tests/agents

test-agents: .venv/installed-dev .cache/agents/installed
	REQUIRE_TOOLS=1 $(BIN)/pytest -n auto tests/agents

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: .venv/installed
	$(BIN)/python -m ledgerd.schemas contracts

example: .venv/installed .cache/model-server/installed
	$(BIN)/python examples/capitals/run.py .cache/model-server/bin/transformers

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch .venv/installed $@

.cache/model-server/installed:
	$(PYTHON) -m venv .cache/model-server
	.cache/model-server/bin/pip install --quiet torch==2.13.0 'transformers[serving]'
	touch $@

# Harbor asks for Python 3.12 and hundreds of megabytes. Its trajectory models need only pydantic.
.cache/harbor/installed: Makefile | $(BIN)/python
	rm -rf .cache/harbor
	$(BIN)/pip install --quiet --no-deps --no-compile --ignore-requires-python --target .cache/harbor $(HARBOR)
	touch $@

.cache/agents/installed: Makefile
	mkdir -p .cache/agents
	npm install --prefix .cache/agents --no-fund --no-audit --no-package-lock $(AGENTS)
	touch $@
