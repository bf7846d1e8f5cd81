// The CUDA backend.
#include "jets.cuh"
#include "library.cuh"

namespace pdejet::PDEJET_TARGET {

template <class T>
Kernels<T> kernels() {
  auto no_record = [](const Network<T>&) { return std::size_t(0); };
  return {
      no_record, jets<T>, pull_back<T, false>, pull_back<T, true>, combine<T>, combine_backward<T>, gram<T>, nullptr,
      nullptr,   nullptr};
}

const Backend& backend() {
  static const Backend kBackend = {"cuda",  kernels<float>(), kernels<double>(), solve,  nullptr,
                                   nullptr, nullptr,          nullptr,           nullptr};
  return kBackend;
}

}  // namespace pdejet::PDEJET_TARGET
