PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint install peer scatter

demo: install
	$(BIN)/python -c "from pyg_skeleton.datasets import generate_ntu; generate_ntu('build/demo')"
	$(BIN)/python examples/train_ntu.py build/demo \
		--widths 32 32 64 64 --frames 32 --epochs 15 --batch-size 16

test: install
	$(BIN)/python -m pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/.install
peer: .venv/.peer
scatter: .venv/.scatter

.venv/.install: setup.cfg constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dev]"
	touch $@

# mmaction2's own requirements are stale, so it gets a set that works.
.venv/.peer: .venv/.install benchmarks/requirements.txt
	$(INSTALL) --requirement benchmarks/requirements.txt
	$(INSTALL) --no-deps mmaction2
	touch $@

# Compiled against the installed torch, which takes a few minutes.
.venv/.scatter: .venv/.install
	$(INSTALL) setuptools wheel
	$(INSTALL) --no-build-isolation --editable ".[scatter]"
	touch $@
