PYTHON ?= python3
BIN := .venv/bin
# More workers than two cores would suggest, because many tests mostly wait.
PYTEST := $(BIN)/pytest -q -n 4 --dist worksteal
# The tests start the command a hundred times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo simulate test test-postgres test-packaging test-client soak bench lint

run: .venv/installed
	@echo "The hookstate command is in $(BIN); \`. $(BIN)/activate\` puts it on your PATH."
	@exec $(BIN)/hookstate serve

demo: .venv/installed-dev
	@$(BIN)/python -m fixtures.demo

simulate: .venv/installed-dev
	@exec $(BIN)/python -m fixtures.simulate $(ARGS)

test: .venv/installed-dev
	$(PYTEST)

test-postgres: .venv/installed-dev
	$(BIN)/python -m fixtures.postgres $(PYTEST) -m 'database and not soak and not packaging and not typescript'

test-packaging: .venv/installed-dev
	$(PYTEST) -m packaging --timeout 900

test-client: .venv/installed-dev
	$(PYTEST) -m typescript --timeout 600

soak: .venv/installed-dev
	$(PYTEST) -m soak --timeout 1800

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ONLY)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,postgres]'
	@touch $@ .venv/installed
