PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/ncars demo
	@echo "To have the ncars command in this shell: source $(BIN)/activate"

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

node_modules/installed: package-lock.json
	npm ci --no-audit --no-fund
	touch $@
