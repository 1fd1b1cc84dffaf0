PYTHON ?= python3
BIN := .venv/bin
OUT := demo-output

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The main job on the example tickets or, with DATA=file.csv, on your own file.
demo: install
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh "$(OUT)" "$(DATA)" "$(TEST)"

test: install $(if $(shell command -v npm),examples/web/node_modules)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

examples/web/node_modules: examples/web/package.json
	cd examples/web && npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
