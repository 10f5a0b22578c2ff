PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := $(wildcard armnn_ep/*/*.c armnn_ep/*/*.h)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint conformance conformance-all soak oclgrind versions pipelines driver

demo: driver
	$(BIN)/python -m examples.demo

test: driver
	$(BIN)/python -m pytest -q -n 2

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ONNX's node tests and the real models. The second also takes those that PyTorch must export.
conformance: driver
	$(BIN)/python -m conformance

conformance-all: driver
	$(BIN)/python -m conformance --exported

GRAPHS ?= 3000
soak: driver
	ARMNN_EP_GRAPHS=$(GRAPHS) ARMNN_EP_SOAK=1 $(BIN)/python -m pytest -q -n 2 tests/test_random_graphs.py tests/test_load.py

# Needs Debian's oclgrind.
oclgrind: $(VENV)/installed
	$(BIN)/python -m pytest -q -n 2 -m oclgrind

# The wheel on other versions of ONNX Runtime and Python. NEWEST_PYTHON is an interpreter's path.
versions: driver
	$(BIN)/python -m pytest -q -m versions

# Needs Debian's chromium.
pipelines: driver .venv-pipelines/installed
	.venv-pipelines/bin/python -m pytest -q -m pipelines tests/pipelines

driver: $(VENV)/installed
	@$(BIN)/armnn-ep devices >/dev/null 2>&1 || { \
	  echo "No OpenCL device works, so Debian's pocl-opencl-icd is being installed: OpenCL on the CPU."; \
	  sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	  $$sudo apt-get update -q && $$sudo apt-get install -qy pocl-opencl-icd && $(BIN)/armnn-ep devices; }

$(VENV)/installed: pyproject.toml setup.py $(NATIVE)
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || { \
	  echo "Python cannot make environments, so Debian's python3-venv is being installed."; \
	  sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	  $$sudo apt-get update -q && $$sudo apt-get install -qy python3-venv; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

.venv-pipelines/installed: examples/pipelines/requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv-pipelines
	.venv-pipelines/bin/pip install -q -r examples/pipelines/requirements.txt -e .
	touch $@
