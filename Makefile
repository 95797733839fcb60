PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
QUIET := --quiet --benchmark-quiet --disable-warnings -rfE

.PHONY: demo test bench gpu lint packaging lowest fuzz install peer scatter

demo: install
	$(BIN)/python -c "from pyg_skeleton.datasets import generate_ntu; generate_ntu('build/demo')"
	$(BIN)/pyg-skeleton train build/demo --epochs 20 --out build/demo-run --overwrite
	$(BIN)/pyg-skeleton predict build/demo-run build/demo/S002C001P003*

test: install
	$(BIN)/python -m pytest $(ARGS)

# ARGS=--full adds the whole kernel grid and the compiled baselines.
bench: peer
	mkdir -p build
	$(BIN)/python -m pytest benchmarks $(QUIET) --benchmark-json build/bench.json $(ARGS)
	$(BIN)/python -m benchmarks.report build/bench.json build/bench.md

# Installs nothing, so that it runs offline, in the environment that has CUDA.
gpu:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'no GPU'"
	mkdir -p build
	$(PYTHON) -m pytest tests/test_devices.py -k cuda
	$(PYTHON) -m pytest benchmarks $(QUIET) --benchmark-json build/gpu.json -k "cuda or epoch"
	$(PYTHON) -m benchmarks.report build/gpu.json build/gpu.md

# Damages small files of each format for three minutes, or for ARGS seconds.
fuzz: install
	$(BIN)/python -m tests.fuzz $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

packaging: install
	tests/packaging.sh

# The tests again, with each lower bound of setup.cfg but torch's, which has no small build.
lowest: install
	rm -rf build/lowest && $(BIN)/python -m venv build/lowest
	grep '^torch==' constraints.txt > build/lowest/pins.txt
	sed -nE '/^ +torch(>|-scatter)/d; s/^ +([a-z-]+)>=([0-9.]+).*/\1==\2/p' setup.cfg >> build/lowest/pins.txt
	build/lowest/bin/pip install --quiet -r build/lowest/pins.txt hypothesis psutil pytest
	build/lowest/bin/python -m pytest -m "not compile" $(ARGS)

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
