// The CUDA backend.
#include "jets.cuh"
#include "library.cuh"

namespace pdejet::PDEJET_TARGET {

template <class T>
Kernels<T> kernels() {
  return {jets<T>, pull_back<T, false>, pull_back<T, true>, combine<T>, combine_backward<T>, gram<T>};
}

const Backend& backend() {
  static const Backend kBackend = {"cuda", kernels<float>(), kernels<double>(), solve};
  return kBackend;
}

}  // namespace pdejet::PDEJET_TARGET
