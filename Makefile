# make demo      export a GEMM and call it, on the GPU if there is one, else on the simulator
# make test      every check: lint, test-rust, test-python and test-install
# make bench     our figures beside the peers', also in build/bench.json
# make prebuilt  the programs, bundle and Python package that tests and benchmarks run, in
#                build/debug, or with PROFILE=release in build/release
#
# Each sets up what it needs in .venv. On a machine with no Rust and no network, bring a prebuilt
# folder and use the Python that is there:
#
#   make demo test-python bench FERROCUTE_PREBUILT=FOLDER PYTHON=python3

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: demo test lint test-rust test-python test-install bench prebuilt clean

PROFILE ?= debug
TARGET := $(or $(CARGO_TARGET_DIR),target)/$(PROFILE)
BUILT := $(abspath $(or $(FERROCUTE_PREBUILT),build/$(PROFILE)))
PROGRAMS := first_kernel export_gemm call_gemm bench_engine

ifeq ($(origin PYTHON),command line)
needs =
else
PYTHON := $(CURDIR)/.venv/bin/python
needs = $(1:%=.venv/installed-%)
# The engine finds the ptxas of an active virtualenv.
export VIRTUAL_ENV := $(CURDIR)/.venv
endif
export PYTHON
export PYTHONPATH := $(BUILT)/python$(if $(PYTHONPATH),:$(PYTHONPATH))
export FERROCUTE_SIMULATOR := $(BUILT)/libferrocute_sim.so
export FERROCUTE_CACHE_DIR := $(CURDIR)/build/cache
# Every cargo command gets the same settings, or PyO3 and all above it would be built again.
export PYO3_BUILD_EXTENSION_MODULE := 1
export PYO3_NO_PYTHON := 1

HAS_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -m1 '^GPU')
# ptxas runs without the rest of the CUDA compiler.
PACKAGES_ptxas := --no-deps 'nvidia-cuda-nvcc>=13,<14'
PACKAGES_ffi := 'apache-tvm-ffi>=0.1.16,<0.2' numpy
PACKAGES_torch := 'torch==2.11.*'
PACKAGES_test := pytest ml_dtypes cuda-bindings flatbuffers 'jax$(if $(HAS_GPU),[cuda13])>=0.10' jax-tvm-ffi
# Without their dependencies, which include NVIDIA's compiler.
PACKAGES_libraries := --no-deps quack-kernels==0.6.5 flash-attn-4==4.0.0b43 einops==0.8.2
PACKAGES_lint := 'ruff==0.17.*' 'mypy==2.5.*'

.venv/bin/python:
	python3 -m venv .venv

.venv/installed-%: Makefile | .venv/bin/python
	$(PYTHON) -m pip install --quiet $(PACKAGES_$*)
	@touch $@

ifdef FERROCUTE_PREBUILT
prebuilt:
	@test -x $(BUILT)/call_gemm || { echo "$(BUILT) was not made by 'make prebuilt'"; exit 1; }
else
# These targets have the features that the tests have, so each dependency is built once.
prebuilt: $(call needs,ptxas)
	cargo build --workspace --lib --examples $(if $(filter release,$(PROFILE)),--release)
	@rm -rf $(BUILT) && mkdir -p $(BUILT)/python && cp -r python/ferrocute $(BUILT)/python
	@install -s $(PROGRAMS:%=$(TARGET)/examples/%) $(TARGET)/libferrocute_sim.so $(BUILT)
	@install -s $(TARGET)/lib_core.so $(BUILT)/python/ferrocute/_core.abi3.so
	$(BUILT)/export_gemm $(BUILT)
endif

if_installed = @if $(PYTHON) -c 'import importlib.util as u; exit(not u.find_spec("$1"))'; \
	then $(PYTHON) $2 $(BUILT)/gemm.so; else echo "skipped $2: 'make test' installs $1"; fi

demo: $(call needs,ffi) prebuilt
	@$(BUILT)/first_kernel
	@$(BUILT)/call_gemm $(BUILT)/gemm.so
	@examples/cpp/run.sh $(BUILT)/gemm.o
	$(call if_installed,torch,examples/torch/call_gemm.py)
	$(call if_installed,jax_tvm_ffi,examples/jax/call_gemm.py)

test: lint test-rust test-python test-install

lint: $(call needs,lint ffi torch test)
	cargo fmt --all --check
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m ruff check .
	PYTHONPATH= $(PYTHON) -m mypy python/ferrocute
	cargo clippy --workspace --all-targets -- -D warnings

# Naming ptxas makes a missing one a failure, where the tests would otherwise skip.
test-rust: $(call needs,ptxas)
	FERROCUTE_PTXAS=$${FERROCUTE_PTXAS:-$$(echo $(CURDIR)/.venv/lib/python*/site-packages/nvidia/cu13/bin/ptxas)} \
		cargo test --workspace

test-python: $(call needs,ffi torch test libraries) prebuilt
	FERROCUTE_PREBUILT=$(BUILT) $(PYTHON) -m pytest tests/python -k "not installed_package"

test-install: $(call needs,test)
	FERROCUTE_TEST_INSTALL=1 $(PYTHON) -m pytest tests/python/test_install.py -k installed_package

ifeq ($(PROFILE),release)
bench: $(call needs,ffi $(if $(HAS_GPU),torch libraries)) prebuilt
	@mkdir -p build
	FERROCUTE_PREBUILT=$(BUILT) $(PYTHON) benches/run.py --json build/bench.json $(PARTS)
else
bench:
	@$(MAKE) bench PROFILE=release
endif

clean:
	cargo clean
	rm -rf build
