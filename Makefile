PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
KERNELS := $(shell find rt_core pipeline -name "*.pyx" -o -name "*.pxi")

.PHONY: install demo test lint bench

install: .venv/.installed

.venv/.installed: pyproject.toml setup.py $(KERNELS)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/dustlane demo

test: install
	$(BIN)/pytest -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(KERNELS)
	$(BIN)/mypy --strict pipeline rt_core

# SKIRT=/path/to/skirt times the peer in the same run.
bench: install
	$(BIN)/python -m benchmarks.engine $(if $(SKIRT),--skirt $(SKIRT))
