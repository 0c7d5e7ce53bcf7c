PYTHON ?= python3
BIN := .venv/bin
PYTEST := pytest --numprocesses 4 --dist worksteal

.PHONY: demo test test-lowest test-newest bench lock

demo: .venv/installed
	@$(BIN)/shiftwatch demo

test: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m tests.compile_kernels
	$(BIN)/$(PYTEST)

# With each dependency at the oldest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv/lowest
	sed -n '/^dependencies/,/^bench/p' pyproject.toml | grep -oE '[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' \
		| sed -E 's/(\[.*\])?>=/==/' > .venv/lowest/constraints.txt
	.venv/lowest/bin/pip install --quiet --constraint .venv/lowest/constraints.txt --editable '.[dev]'
	.venv/lowest/bin/python -m tests.compile_kernels
	.venv/lowest/bin/$(PYTEST)

# With the newest Python on PATH, and the newest dependencies that it can have.
NEWEST_PYTHON ?= $(shell for minor in $$(seq 20 -1 11); do python3.$$minor -V > /dev/null 2>&1 && echo python3.$$minor && break; done)
test-newest:
	$(NEWEST_PYTHON) -m venv --clear .venv/newest
	.venv/newest/bin/pip install --quiet --editable '.[dev]'
	.venv/newest/bin/python -m tests.compile_kernels
	.venv/newest/bin/$(PYTEST)

# One at a time, as in `make bench NAME=fleet`. docs/benchmarks.md lists them.
NAME ?= detectors
bench: .venv/installed-dev
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks.$(NAME)

# Moves every dependency to the newest version that pyproject.toml allows.
lock:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed
