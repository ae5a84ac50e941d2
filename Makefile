PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
UV ?= $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: install check-interpreter serve test lint gpu

install: check-interpreter
	@$(MAKE) --no-print-directory --silent .venv/.installed

# Removes a .venv whose interpreter is gone or has another version.
check-interpreter:
	@$(BIN)/python --version 2>/dev/null | grep -qF ' $(PYTHON_VERSION).' || rm -rf .venv

.venv/.installed: pyproject.toml | $(filter .uv/%,$(UV))
	test -x $(BIN)/python || $(UV) venv --quiet --seed --python $(PYTHON_VERSION) .venv || { \
	  echo "Python $(PYTHON_VERSION) was not found and could not be downloaded." \
	    "Install it so that python$(PYTHON_VERSION) is on PATH, then run make again." >&2; exit 1; }
	echo "Installing LoomSC and its dependencies into .venv"
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --upgrade --editable '.[test]'
	touch $@

# From /, since a version manager would read .python-version here and might lack that version.
.uv/bin/uv:
	(cd / && $(PYTHON) -m venv "$(CURDIR)/.uv") && .uv/bin/python -m pip install --quiet uv || { \
	  echo "uv could not be installed. Install uv, or Python 3 with its venv module" \
	    "(Debian: python3-venv), then run make again." >&2; exit 1; }

serve: install
	$(BIN)/loomsc serve

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# In directory order, so that the slow end-to-end files do not all come last.
test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# On a GPU machine, in an environment that has LoomSC installed, and pytest.
gpu:
	$(PYTHON) -m pytest -m cuda tests/core tests/worker
	$(PYTHON) -m benchmarks synthetic $(if $(DATA),step deep_coil100 --data $(DATA)) --device cuda
