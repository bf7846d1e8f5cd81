// Where a block keeps its working arrays, and how blocks' partial sums are joined.
#pragma once

#include <cstring>
#include <runtime.cuh>

#include "../math/portable.h"

namespace pdejet::PDEJET_TARGET {

inline constexpr int kWarp = 32;
inline constexpr int kThreads = 128;

template <class T>
T* allocate(const Launch& launch, std::int64_t count) {
  return static_cast<T*>(launch.allocate(launch.owner, larger<std::int64_t>(count, 1) * sizeof(T)));
}

// Each block takes every so-many-th of `items`. Enough blocks to fill the device, but not so many that their own
// arrays, of `bytes` each, grow large.
inline int resident_blocks(const Device& device, std::int64_t items, std::int64_t bytes = 1) {
  constexpr std::int64_t kBudget = std::int64_t(1) << 28;
  const std::int64_t most =
      smaller<std::int64_t>(4 * device.multiprocessors(), kBudget / larger<std::int64_t>(bytes, 1));
  return int(larger<std::int64_t>(1, smaller(items, most)));
}

// A block's array of `size` numbers: in shared memory, after `reserved` bytes, if it fits there, and otherwise in
// global memory. So every shape runs the same code.
template <class T>
struct BlockArray {
  std::int64_t size;
  std::size_t reserved;
  T* spill = nullptr;

  BlockArray(const Device& device, const Launch& launch, int blocks, std::int64_t count, std::size_t before = 0)
      : size(count), reserved(before) {
    if (reserved + size * sizeof(T) > std::size_t(device.shared_bytes())) spill = allocate<T>(launch, blocks * size);
  }

  std::size_t shared_bytes() const { return reserved + (spill ? 0 : size * sizeof(T)); }

  __device__ T* get() const {
    return spill ? spill + blockIdx.x * size : reinterpret_cast<T*>(static_cast<char*>(dynamic_shared()) + reserved);
  }
};

// Calls f(i) for this thread's share of [0, count), within its block or over the whole grid.
template <class F>
__device__ void across_block(std::int64_t count, F&& f) {
  for (std::int64_t i = threadIdx.x; i < count; i += blockDim.x) f(i);
}

template <class F>
__device__ void across_grid(std::int64_t count, F&& f) {
  const std::int64_t step = std::int64_t(gridDim.x) * blockDim.x;
  for (std::int64_t i = std::int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += step) f(i);
}

// partials is (parts, size). They are added in order, so a result repeats to the bit.
template <class T>
__global__ void sum_partials(const double* partials, int parts, std::int64_t size, T* out) {
  across_grid(size, [&](std::int64_t i) {
    double total = 0;
    for (int part = 0; part < parts; ++part) total += partials[part * size + i];
    out[i] = T(total);
  });
}

template <class T>
void join(const Device& device, const double* partials, int parts, std::int64_t size, T* out) {
  const int blocks = resident_blocks(device, ceil_div<std::int64_t>(size, kThreads));
  device.run(sum_partials<T>, blocks, kThreads, 0, partials, parts, size, out);
}

struct Parcel {
  unsigned char bytes[3584];
};

template <class Byte>
__global__ void unpack(const __grid_constant__ Parcel parcel, int count, Byte* to) {
  across_block(count, [&](std::int64_t i) { to[i] = parcel.bytes[i]; });
}

// Host memory travels as kernel arguments, which a graph captures by value. A copy would read it again on replay.
inline void upload(const Device& device, const void* from, std::size_t count, void* to) {
  for (std::size_t done = 0; done < count; done += sizeof(Parcel)) {
    Parcel parcel{};
    const std::size_t size = smaller(sizeof(Parcel), count - done);
    std::memcpy(parcel.bytes, static_cast<const char*>(from) + done, size);
    device.run(unpack<unsigned char>, 1, kThreads, 0, parcel, int(size), static_cast<unsigned char*>(to) + done);
  }
}

}  // namespace pdejet::PDEJET_TARGET
