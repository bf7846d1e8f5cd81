// Vectors of the build's own width, on the compiler's vector extensions. Lanes hold samples.
#pragma once

#include <cstdint>
#include <type_traits>

#include "../math/portable.h"

namespace pdejet::PDEJET_TARGET {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kVectorBytes = 16, kRegisters = 32;
#else
inline constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int Lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};

template <class T, int Lanes = kLanes<T>>
using Vec = typename VectorOf<T, Lanes>::type;

template <class T>
using Bits = Vec<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <class T>
PDEJET_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// Reads up to `available` numbers; the other lanes are zero.
template <class T, int Lanes = kLanes<T>>
PDEJET_INLINE Vec<T, Lanes> load(const T* from, std::int64_t available) {
  Vec<T, Lanes> value{};
  if (available >= Lanes) {
    __builtin_memcpy(&value, from, sizeof value);
  } else {
    Vec<T, Lanes> part{};
    for (int lane = 0; lane < available; ++lane) part[lane] = from[lane];
    value = part;
  }
  return value;
}

template <class T>
PDEJET_INLINE void store(T* to, Vec<T> value, std::int64_t available) {
  if (available >= kLanes<T>) {
    __builtin_memcpy(to, &value, sizeof value);
  } else {
    const Vec<T> part = value;
    for (int lane = 0; lane < available; ++lane) to[lane] = part[lane];
  }
}

// Lane i is lane i + Shift of a where bit Stride of i is clear, and lane i + Shift - Stride of b where it is set.
template <class T, int Stride, int Shift, int... Lane>
PDEJET_INLINE Vec<T> interleave(Vec<T> a, Vec<T> b, std::integer_sequence<int, Lane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (Lane + Shift + (Lane & Stride ? kLanes<T> - Stride : 0))...);
#else
  return __builtin_shuffle(a, b, Bits<T>{(Lane + Shift + (Lane & Stride ? kLanes<T> - Stride : 0))...});
#endif
}

// Lane j of vector i and lane i of vector j change places.
template <class T, int Stride = kLanes<T> / 2>
PDEJET_INLINE void transpose(Vec<T> (&block)[kLanes<T>]) {
  constexpr auto kEach = std::make_integer_sequence<int, kLanes<T>>{};
  unrolled<0, kLanes<T> / 2>([&](int pair) PDEJET_LAMBDA {
    const int i = pair / Stride * 2 * Stride + pair % Stride;
    const Vec<T> a = block[i], b = block[i + Stride];
    block[i] = interleave<T, Stride, 0>(a, b, kEach);
    block[i + Stride] = interleave<T, Stride, Stride>(a, b, kEach);
  });
  if constexpr (Stride > 1) transpose<T, Stride / 2>(block);
}

// Lane i is the sum of all lanes of values[First + i]. A tree makes this three operations a vector.
template <class T, int Count, int First, int Span = kLanes<T>>
PDEJET_INLINE Vec<T> lane_sums(const Vec<T> (&values)[Count]) {
  if constexpr (First >= Count) {
    return Vec<T>{};
  } else if constexpr (Span == 1) {
    return values[First];
  } else {
    constexpr int kHalf = Span / 2;
    constexpr auto kEach = std::make_integer_sequence<int, kLanes<T>>{};
    const Vec<T> a = lane_sums<T, Count, First, kHalf>(values), b = lane_sums<T, Count, First + kHalf, kHalf>(values);
    return interleave<T, kHalf, 0>(a, b, kEach) + interleave<T, kHalf, kHalf>(a, b, kEach);
  }
}

}  // namespace pdejet::PDEJET_TARGET
