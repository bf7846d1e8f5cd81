// Stands in for csrc/cuda/runtime.cuh: a host thread for each CUDA thread, real barriers, and blocks one at a time.
// The device is small, so that small inputs already take several tiles a block and overflow shared memory.
#pragma once

#include <math.h>

#include <barrier>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

#include "../../../csrc/api.h"

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)

namespace pdejet::PDEJET_TARGET {

struct Index {
  unsigned x;
};

inline thread_local Index threadIdx, blockIdx, blockDim, gridDim;
inline thread_local std::barrier<>* block_barrier;
inline thread_local void* block_memory;

inline void __syncthreads() { block_barrier->arrive_and_wait(); }
inline void* dynamic_shared() { return block_memory; }

class Device {
 public:
  explicit Device(const Launch&) {}

  int multiprocessors() const { return 1; }
  int shared_bytes() const { return 64 << 10; }

  template <class... Parameters, class... Arguments>
  void run(void (*kernel)(Parameters...), int blocks, int threads, std::size_t shared, Arguments... arguments) const {
    static_assert((sizeof(Parameters) + ...) <= 4096, "too large for kernel arguments");
    if (blocks < 1 || threads < 1 || threads > 1024 || shared > std::size_t(shared_bytes()))
      throw std::runtime_error("invalid launch configuration");
    const auto memory = std::make_unique<char[]>(shared);
    std::barrier<> barrier(threads);
    std::vector<std::thread> team;
    for (int thread = 0; thread < threads; ++thread) {
      team.emplace_back([&, thread] {
        threadIdx.x = thread, blockDim.x = threads, gridDim.x = blocks;
        block_barrier = &barrier, block_memory = memory.get();
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
          if (thread == 0) std::memset(block_memory, 0xff, shared);  // NaN, for whatever is read before it is written.
          __syncthreads();
          kernel(arguments...);
          __syncthreads();
        }
      });
    }
    for (std::thread& member : team) member.join();
  }
};

}  // namespace pdejet::PDEJET_TARGET
