PYTHON ?= python3
BIN := .venv/bin
OUT := demo-output
CORE := src/alberti/engine/native/_core.abi3.so
C_SOURCES := $(shell find src -name '*.[ch]')
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest
IN_PARALLEL := --numprocesses 2 --dist worksteal

.PHONY: install demo bench test test-quick test-sanitized test-emulated test-spark floors lint

# Where Python writes no bytecode, each process that a test starts would compile the package again.
install: .venv/installed
	@$(MAKE) --silent $(CORE)
	@$(BIN)/python -m compileall -q src

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	ALBERTI_BUILD=strict $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(CORE): $(C_SOURCES) setup.py
	ALBERTI_BUILD=strict $(BIN)/python setup.py --quiet build_ext --inplace --force
	touch $@

# The main job on the example tickets or, with DATA=file.csv, on your own file.
demo: install
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh "$(OUT)" "$(DATA)" "$(TEST)"

# The headline benchmarks. It resumes, and then rewrites their tables and plot in the docs.
bench: install .venv/peers
	$(BIN)/python benchmarks/run.py headline

.venv/peers: .venv/installed
	ALBERTI_BUILD=strict $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[peers]'
	touch $@

test: install $(if $(shell command -v npm),examples/onnx/node_modules)
	$(PYTEST) $(IN_PARALLEL)

# All but the tests that are marked slow, and those that tests/quick.py finds to be.
test-quick: install
	$(PYTEST) $(IN_PARALLEL) -p quick -m "not slow and not spark" -rfE

# The native engine's tests on a copy of the package, under AddressSanitizer and UBSan.
# Python itself is not built with them, so their library must load first, and it would report leaks.
# test_fuzz.py builds a sanitized program of its own, which `make test` runs.
test-sanitized: install
	ALBERTI_BUILD=sanitized $(BIN)/python setup.py --quiet build --build-base build/sanitized \
		--build-lib build/sanitized/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/sanitized/lib \
		$(PYTEST) --noconftest --capture sys tests/native --ignore tests/native/test_fuzz.py

# The kernels for other processors. The script names the emulators that it needs.
test-emulated:
	sh tests/native/emulated/run.sh

# The recipe for Spark, which is too large to install for every run. It needs Java 17 or later, and
# takes one from conda-forge if the system has none.
JAVA := $(if $(shell command -v java),,.venv/java)
test-spark: install $(JAVA)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt pyspark
	$(if $(JAVA),JAVA_HOME="$(CURDIR)/$(JAVA)/lib/jvm") $(PYTEST) -m spark tests/test_recipes.py

.venv/java:
	@command -v micromamba >/dev/null || { echo "Install Java 17 or later, or micromamba."; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge openjdk=17

# The tests that touch a dependency, on the oldest versions that pyproject.toml allows.
floors:
	OMP_NUM_THREADS=1 $(PYTHON) scripts/check_floors.py .venv-floors

examples/onnx/node_modules: examples/onnx/package.json
	cd examples/onnx && npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES) $(shell find tests -name '*.[ch]')
	$(BIN)/mypy
	$(BIN)/lint-imports
