PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
RESULTS := benchmarks/results
TEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n logical --maxprocesses 4 --dist worksteal
QUIET := --quiet --benchmark-quiet --disable-warnings -rfE

.PHONY: demo test test-slow docs bench kernels gpu rehearsal lint packaging lowest fuzz install peer scatter

demo: install
	$(BIN)/python -c "from pyg_skeleton.datasets import generate_ntu; generate_ntu('build/demo')"
	$(BIN)/pyg-skeleton train build/demo --epochs 20 --out build/demo-run --overwrite
	$(BIN)/pyg-skeleton predict build/demo-run build/demo/S002C001P003*

test: install
	$(TEST) -m "not (slow or compile)" $(ARGS)

test-slow: install
	$(TEST) -m "slow or compile" $(ARGS)

# The guides and the reference, which need no network to build or to read.
docs: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

# All but the kernels, into each device's file, and then the report.
bench: peer
	$(BIN)/python -m pytest benchmarks --ignore benchmarks/test_kernels.py $(QUIET) --full --results $(RESULTS) $(ARGS)
	$(BIN)/python -m benchmarks.report $(RESULTS) docs/benchmarks.md

# The whole grid on each device here, into that device's file, and then its page.
kernels: install
	$(BIN)/python -m pytest benchmarks/test_kernels.py $(QUIET) --full --results $(RESULTS) $(ARGS)
	$(BIN)/python -m benchmarks.kernel_report $(RESULTS) docs/kernels.md

# Each part is sized for under three minutes, and keeps its results as it goes. They install
# nothing, so that they run offline, in the environment that has CUDA.
DEVICE := cuda
NETWORKS := STGCN STGCNPlusPlus GSTN
PART = $(PYTHON) -m pytest $(QUIET) --full --device $(DEVICE) --results $(RESULTS) --seconds 160 $(ARGS)
BATCHES = benchmarks/test_networks.py::test_batches

gpu: gpu-kernels-large gpu-kernels-small $(NETWORKS:%=gpu-inference-%) $(NETWORKS:%=gpu-training-%) gpu-tests

gpu-kernels-%:
	$(PART) benchmarks/test_kernels.py -k "$* or torch_scatter"

gpu-inference-%:
	$(PART) "$(BATCHES)[$(DEVICE)-$*-inference-bfloat16]" "$(BATCHES)[$(DEVICE)-$*-inference-float32]"

gpu-training-%:
	$(PART) "$(BATCHES)[$(DEVICE)-$*-training-bfloat16]"

gpu-tests:
	$(PYTHON) -m pytest tests/test_devices.py -k $(DEVICE) $(TESTS)

# All of those parts and their reports, on the CPU at a tiny size.
rehearsal: install
	rm -rf build/rehearsal
	$(MAKE) gpu PYTHON=$(BIN)/python DEVICE=cpu RESULTS=build/rehearsal ARGS=--tiny TESTS="-m 'not compile'"
	$(BIN)/python -m benchmarks.kernel_report build/rehearsal build/rehearsal/kernels.md
	$(BIN)/python -m benchmarks.report build/rehearsal build/rehearsal/networks.md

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

# The tests again, with the oldest Python and packages that setup.cfg allows.
lowest:
	rm -rf build/lowest && PYENV_VERSION=3.12 python3.12 -m venv build/lowest
	sed -nE '/^ +torch-scatter/d; s/^ +([a-z-]+)>=([0-9.]+).*/\1==\2/p' setup.cfg > build/lowest/pins.txt
	build/lowest/bin/pip install --quiet -r build/lowest/pins.txt hypothesis psutil pytest pytest-xdist
	$(subst $(BIN),build/lowest/bin,$(TEST)) -m "not compile" $(ARGS)

install: .venv/.install
peer: .venv/.peer
scatter: .venv/.scatter

.venv/.install: setup.cfg constraints.txt
	test -x $(BIN)/pip || python$(shell cat .python-version) -m venv .venv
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
