PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := $(wildcard armnn_ep/runtime/native/*.[ch])
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-slow test-without test-features gpus gpus-quick wheels aarch64 windows lint conformance conformance-all soak soak-targets oclgrind versions abi pipelines driver

demo: driver
	$(BIN)/python -m examples.demo

test: driver
	$(BIN)/python -m pytest -q -n 2

# Emulated instructions, load, real models, the docs' samples, and processes that race for a cache.
test-slow: driver
	$(BIN)/python -m pytest -q -n 2 -m slow

# The suite and the types in a copy that lacks one target and its tests. TESTS names a part of the suite.
WITHOUT ?= nvidia
test-without: driver
	copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && \
	  cp -r armnn_ep benchmarks conformance docs examples gpus tests *.md LICENSE pyproject.toml "$$copy" && \
	  ln -s "$(CURDIR)/models" "$$copy" && cd "$$copy" && rm -r armnn_ep/targets/$(WITHOUT) && \
	  rm -rf tests/targets/$(WITHOUT) && "$(abspath $(BIN))/mypy" armnn_ep && \
	  PYTHONPATH="$$copy" "$(abspath $(BIN))/python" -m pytest -q -n 2 $(TESTS)

# What the compilers for Mali, Adreno, Intel and AMD make of the kernels. Needs micromamba.
gpus: driver
	$(BIN)/python -m gpus.setup
	$(BIN)/python -m gpus

# Wheels for Linux and Windows in dist, built from the sdist. `versions`, `aarch64` and `windows` try them.
ARCHITECTURES := x86_64 aarch64
wheels: $(VENV)/wheel-tools
	rm -rf build/wheels dist/*.whl
	$(BIN)/python -m build -q --sdist --outdir build/wheels
	set -e; export PATH="$(abspath $(BIN)):$$PATH"; for arch in $(ARCHITECTURES); do \
	  cc="$$(python -c 'import ziglang; print(*ziglang.__path__)')/zig cc -target $$arch-linux-gnu.2.17"; \
	  CC="$$cc" LDSHARED="$$cc -shared -s" CFLAGS=-O2 pip wheel -q --no-deps --no-cache-dir -w build/wheels \
	    --config-settings=--build-option=--plat-name=linux_$$arch build/wheels/*.tar.gz; \
	  auditwheel repair -w dist build/wheels/*_$$arch.whl; \
	done
	ZIG="$$($(BIN)/python -c 'import ziglang; print(*ziglang.__path__)')/zig" $(BIN)/pip wheel -q --no-deps \
	  --no-cache-dir -w dist --config-settings=--build-option=--plat-name=win_amd64 build/wheels/*.tar.gz

# The wheel for 64-bit Arm in an empty folder, and a small model checked with it under qemu.
aarch64: wheels
	$(BIN)/python -m gpus.setup mali
	$(BIN)/python -m gpus.aarch64

# The kernels on Intel's CPU runtime, which executes half, sub-groups and dot products. Needs micromamba.
test-features: $(VENV)/installed
	$(BIN)/python -m gpus.setup intel-cpu
	$(BIN)/python -m gpus.on_intel_cpu $(BIN)/python -m pytest -q -n 2 -m needs_features
	$(BIN)/python -m gpus.on_intel_cpu $(BIN)/python -m pytest -q -n 2 -m '' tests/kernels/test_kernels.py

gpus-quick: driver
	$(BIN)/python -m gpus.setup mali
	$(BIN)/python -m gpus --quick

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
	ARMNN_EP_GRAPHS=$(GRAPHS) ARMNN_EP_SOAK=1 $(BIN)/python -m pytest -q -n 2 -m 'slow or not slow' tests/test_random_graphs.py tests/test_load.py

# All node cases and 1,000 random graphs for each of Mali, Adreno, Intel and AMD, on Intel's CPU runtime.
soak-targets: $(VENV)/installed
	$(BIN)/python -m gpus.setup intel-cpu
	ARMNN_EP_GRAPHS=1000 ARMNN_EP_SOAK=1 $(BIN)/python -m gpus.on_intel_cpu $(BIN)/python -m pytest -q -n 2 \
	  -m needs_features -k 'random_graphs or node_cases' tests/targets

# Needs Debian's oclgrind.
oclgrind: $(VENV)/installed
	$(BIN)/python -m pytest -q -n 2 -m oclgrind

# The wheel on other versions of ONNX Runtime and Python. NEWEST_PYTHON is an interpreter's path.
versions: driver wheels
	$(BIN)/python -m pytest -q -m versions

# Our declarations of the ABI against ONNX Runtime's headers, and the C example. The headers come from
# conda-forge, unless ONNXRUNTIME_INCLUDE names a folder that has them, of version 1.24 or later.
HEADERS := .headers/include/onnxruntime/core/session
ONNXRUNTIME_INCLUDE ?= $(HEADERS)
abi: driver wheels $(ONNXRUNTIME_INCLUDE)/onnxruntime_c_api.h
	@test -e "$$($(BIN)/python -c 'import sysconfig; print(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"), sep="/")')" || { \
	  echo "The C example needs Python's shared library, so Debian's libpython3-dev is being installed."; \
	  sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	  $$sudo apt-get update -q && $$sudo apt-get install -qy libpython3-dev; }
	ONNXRUNTIME_INCLUDE="$(ONNXRUNTIME_INCLUDE)" $(BIN)/python -m pytest -q -m abi tests/plugin tests/deployment

# The wheel for Windows under Wine, on Intel's CPU driver. Needs micromamba.
windows: wheels $(ONNXRUNTIME_INCLUDE)/onnxruntime_c_api.h
	ONNXRUNTIME_INCLUDE="$(ONNXRUNTIME_INCLUDE)" $(BIN)/python -m gpus.windows

$(HEADERS)/onnxruntime_c_api.h:
	@command -v micromamba >/dev/null || { \
	  echo "Install micromamba to fetch ONNX Runtime's headers, or set ONNXRUNTIME_INCLUDE to their folder."; \
	  exit 1; }
	rm -rf .headers
	micromamba create -qy --no-deps -p "$(CURDIR)/.headers" --override-channels -c conda-forge 'onnxruntime-cpp=1.24.2=*cpu'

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

$(VENV)/wheel-tools: $(VENV)/installed
	$(BIN)/pip install -q -e '.[wheels]'
	touch $@

# onnxruntime-genai's builder needs a newer transformers than optimum-onnx allows, so that lies apart.
.venv-pipelines/installed: examples/pipelines/requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv-pipelines
	.venv-pipelines/bin/pip install -q -r examples/pipelines/requirements.txt -e .
	.venv-pipelines/bin/pip install -q --upgrade --target .venv-pipelines/builder 'transformers>=5'
	touch $@
