// What lets one header serve every instruction set, and CUDA.
#pragma once

#include <utility>

// Each build of the kernels has its own namespace. Otherwise the linker could keep the AVX-512 copy of an inline
// function and hand it to every caller.
#ifndef PDEJET_TARGET
#define PDEJET_TARGET host
#endif

#ifdef __CUDACC__
#define PDEJET_INLINE __host__ __device__ __forceinline__
#define PDEJET_LAMBDA
#else
#define PDEJET_INLINE inline __attribute__((always_inline))
#define PDEJET_LAMBDA __attribute__((always_inline))
#endif

namespace pdejet::PDEJET_TARGET {

template <int N>
struct Int {
  static constexpr int value = N;
  PDEJET_INLINE constexpr operator int() const { return N; }
};

template <class T>
PDEJET_INLINE constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
PDEJET_INLINE constexpr T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
PDEJET_INLINE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
PDEJET_INLINE void exchange(T& a, T& b) {
  const T first = a;
  a = b;
  b = first;
}

// Calls f(Int<i>) for Begin <= i < End.
template <int Begin, int End, class F>
PDEJET_INLINE void unrolled(F&& f) {
  if constexpr (Begin < End) {
    f(Int<Begin>{});
    unrolled<Begin + 1, End>(f);
  }
}

}  // namespace pdejet::PDEJET_TARGET
