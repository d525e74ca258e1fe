# Each target first installs what it needs into .venv. All need Python 3.11 and a C++20 compiler.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
NATIVE := $(shell find native -type f)
CPP := $(filter %.h %.cpp,$(NATIVE))

.PHONY: demo test test-core test-python lint benchmark

demo: $(VENV)/installed
	$(BIN)/python examples/cifar_grid.py demo.png

test: test-core test-python

test-python: $(VENV)/installed $(VENV)/dev-tools
	$(BIN)/pytest -q

# The core alone, under AddressSanitizer and UndefinedBehaviorSanitizer.
test-core: $(VENV)/dev-tools
	$(BIN)/cmake -S native -B build/core-tests --log-level=WARNING \
	  -DCMAKE_CXX_FLAGS="-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
	$(BIN)/cmake --build build/core-tests --parallel 2
	$(BIN)/ctest --test-dir build/core-tests --output-on-failure

lint: $(VENV)/installed $(VENV)/dev-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPP)

benchmark: $(VENV)/installed
	benchmarks/install.sh $(BIN)/python
	$(BIN)/python -m benchmarks.compare

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[hardware,explore]"
	touch $@

$(VENV)/dev-tools: requirements-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --requirement $<
	touch $@
