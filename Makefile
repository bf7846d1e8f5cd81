PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Two processes share the tests, so neither's idle threads may spin.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile
SOURCES := $(shell find csrc -type f) CMakeLists.txt setup.py pyproject.toml
CXX_FILES := $(shell find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test test-avx2 lint sanitize sanitize-cuda peers benchmark clean

demo: $(VENV)/built
	$(BIN)/pdejet demo

test: $(VENV)/built
	$(PYTEST)

# The end-to-end tests as most laptops would round them: with AVX2 in every library, and here on one thread.
test-avx2: $(VENV)/built
	PDEJET_ISA=avx2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 OPENBLAS_CORETYPE=Haswell OMP_NUM_THREADS=1 \
	$(PYTEST) tests/discovery tests/backends tests/test_comparison.py

lint: $(VENV)/built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

# The ops' and the integrator's tests on kernels built with ASan and UBSan, in a copy of the package. Needs GCC.
sanitize: $(VENV)/built
	$(BIN)/pip install -q pybind11
	cmake -S . -B build/sanitize -DPython_EXECUTABLE=$(abspath $(BIN)/python) -DPDEJET_SANITIZE=address,undefined
	cmake --build build/sanitize --parallel 2
	cp -r pymod/pdejet build/sanitize/
	cp build/sanitize/_core*.so build/sanitize/pdejet/
	PYTHONPATH=build/sanitize ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" $(BIN)/pytest tests/ops tests/integration

sanitize-cuda: $(VENV)/built
	for tool in address:asan thread:tsan; do \
	  PDEJET_SHIM_FLAGS="-g -fsanitize=$${tool%:*}" ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1 OMP_NUM_THREADS=1 \
	  LD_PRELOAD="$$($(CXX) -print-file-name=lib$${tool#*:}.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  $(BIN)/python -m pytest -s tests/cuda -k emulated || exit 1; \
	done

peers: $(VENV)/built
	$(BIN)/pip install -q jax pysindy deepxde amici pypesto petab fides antimony tensorboard natsort "setuptools<80"
	$(BIN)/pip install -q --no-deps deepymod==2.2.0

benchmark: $(VENV)/built
	$(BIN)/pytest benchmarks

clean:
	rm -rf $(VENV) build pymod/*.egg-info pymod/pdejet/*.so

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q torch==2.13.0
	touch $@

$(VENV)/built: $(VENV)/created $(SOURCES)
	$(BIN)/pip install -q -e ".[test,lint,benchmark]"
	touch $@
