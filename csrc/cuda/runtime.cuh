// Everything that the kernels ask of the CUDA runtime. The tests swap this one file for threads on the host.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "../api.h"

namespace pdejet::PDEJET_TARGET {

inline void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("A pdejet CUDA kernel failed: ") + cudaGetErrorString(status) +
                             ". The kernels need compute capability 8.0 or newer; device='cpu' always works.");
}

__device__ inline void* dynamic_shared() {
  extern __shared__ double2 shared_memory[];
  return shared_memory;
}

// Makes the tensors' device current while it lives. Nothing here waits for the device.
class Device {
 public:
  explicit Device(const Launch& launch) : launch_(launch) {
    check(cudaGetDevice(&previous_));
    check(cudaSetDevice(launch.device));
  }
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() { cudaSetDevice(previous_); }

  int multiprocessors() const { return attribute(cudaDevAttrMultiProcessorCount); }
  int shared_bytes() const { return attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin); }

  template <class... Parameters, class... Arguments>
  void run(void (*kernel)(Parameters...), int blocks, int threads, std::size_t shared, Arguments... arguments) const {
    if (shared > 48 << 10)
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes()));
    kernel<<<blocks, threads, shared, static_cast<cudaStream_t>(launch_.stream)>>>(arguments...);
    check(cudaGetLastError());
  }

 private:
  int attribute(cudaDeviceAttr which) const {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, launch_.device));
    return value;
  }

  const Launch& launch_;
  int previous_ = 0;
};

}  // namespace pdejet::PDEJET_TARGET
