PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The version that the figures in the docs were measured with. The package itself takes a range.
TORCH ?= torch==2.13.0
NATIVE := CMakeLists.txt $(shell find cpp -type f)

.PHONY: demo test lint sanitize package gpu

demo: $(VENV)/.installed
	$(BIN)/rlctl train dqn --env CartPole-v1
	@echo
	@echo "To run rlctl by its name in this shell: source $(BIN)/activate"

test: $(VENV)/.tested-with
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.tested-with
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	find cpp tests examples -name '*.cpp' -o -name '*.h' | xargs $(BIN)/clang-format --dry-run --Werror

sanitize: $(VENV)/.tested-with
	PATH="$(abspath $(BIN)):$$PATH" tests/native/run

package:
	PYTHON="$(PYTHON)" TORCH="$(TORCH)" tests/package/run

gpu: $(VENV)/.tested-with
	$(BIN)/pytest -m cuda
	$(BIN)/rlctl benchmark speed --device cuda --case sac-wide --case minatar

$(VENV)/.torch:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo "rlctl needs Python 3.11 or later. Name one, as in: make PYTHON=python3.13"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --upgrade pip "$(TORCH)"
	touch $@

$(VENV)/.installed: pyproject.toml $(NATIVE) | $(VENV)/.torch
	@echo "Installing rlctl. Its C++ takes a minute or two to compile."
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.tested-with: pyproject.toml $(NATIVE) | $(VENV)/.torch
	@echo "Installing rlctl. Its C++ takes a minute or two to compile."
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip install --quiet --no-deps citylearn==3.0.2
	touch $@ $(VENV)/.installed
