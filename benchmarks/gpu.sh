#!/usr/bin/env bash
# Build, test and check the CUDA kernels, and time a step, `discover` and `fit`, on a machine with no network.
#
#   benchmarks/gpu.sh [--cpu] [WHEELS]
#
# --cpu rehearses every stage that needs no GPU. WHEELS is a folder of wheels for packages that the machine lacks.
# Needs Python 3.11+, torch, nvcc, CMake, ninja, pybind11, pytest, hypothesis and pdejet's own dependencies.
# JAX is optional.
set -euo pipefail
device=cuda
if [[ ${1:-} == --cpu ]]; then
  device=cpu
  shift
fi
wheels=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
python=$(command -v "${PYTHON:-python3}")
site=$PWD/build/gpu/site
mkdir -p "$site"
export PYTHONPATH=$site PYTHONUNBUFFERED=1
if [[ -n $wheels ]]; then
  "$python" -m pip install -q --no-index --no-deps --upgrade --target "$site" "$wheels"/*.whl
fi
"$python" -c "import hypothesis, numpy, pandas, pybind11, pytest, scipy, sklearn, threadpoolctl, torch, tqdm"

cmake -S . -B build/gpu -G Ninja -DPython_EXECUTABLE="$python" >build/gpu/log
cmake --build build/gpu >>build/gpu/log || { tail -n 40 build/gpu/log; exit 1; }
cp -r pymod/pdejet "$site/"
cp build/gpu/_core*.so "$site/pdejet/"
"$python" -m pdejet info

# Later stages still run after a failure, since time on such a machine is scarce.
failed=0
stage() {
  echo "== ${*:2}"
  timeout "$@" || failed=1
}
if [[ $device == cuda ]]; then
  "$python" -c "import pdejet; pdejet.ops.checked_device('cuda')"
  stage 120 "$python" -m pytest -q tests/cuda -k "not emulated and not without_gpu"
  for tool in memcheck racecheck; do
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 stage 60 compute-sanitizer --tool "$tool" --error-exitcode 1 \
      --kernel-name kns=pdejet "$python" -m pytest -q tests/cuda/test_kernels.py -k "not emulated and not f64"
  done
else
  stage 300 "$python" -m pytest -q tests/cuda
fi
stage 400 "$python" benchmarks/gpu.py "$device"
exit $failed
