// Several vectors that follow one table together: a channel of several neurons, or a row at several runs of samples.
// That shares the reading of the table, and fills the time that one sum would spend waiting on itself.
#pragma once

#include "simd.h"

namespace pdejet::PDEJET_TARGET {

template <class T, int Size>
struct Pack {
  static constexpr int kSamples = Size * kLanes<T>;
  Vec<T> of[Size];

  template <class F>
  static PDEJET_INLINE Pack made(F&& f) {
    Pack pack;
    unrolled<0, Size>([&](auto i) PDEJET_LAMBDA { pack.of[i] = f(i); });
    return pack;
  }

  // Reads up to `available` numbers in a row; the other lanes are zero.
  template <class From>
  static PDEJET_INLINE Pack read(const From* from, std::int64_t available) {
    return made([&](int i) PDEJET_LAMBDA {
      const std::int64_t first = smaller<std::int64_t>(i * kLanes<T>, available);
      return __builtin_convertvector((load<From, kLanes<T>>(from + first, available - first)), Vec<T>);
    });
  }

  PDEJET_INLINE void write(T* to, std::int64_t available) const {
    for (int i = 0; i < Size && i * kLanes<T> < available; ++i)
      store(to + i * kLanes<T>, of[i], available - i * kLanes<T>);
  }

  PDEJET_INLINE Pack operator-() const {
    return made([&](int i) PDEJET_LAMBDA { return -of[i]; });
  }
  PDEJET_INLINE Pack operator*(const Pack& other) const {
    return made([&](int i) PDEJET_LAMBDA { return of[i] * other.of[i]; });
  }
  PDEJET_INLINE friend Pack operator*(T weight, const Pack& pack) {
    return made([&](int i) PDEJET_LAMBDA { return weight * pack.of[i]; });
  }
  PDEJET_INLINE void operator*=(const Pack& other) { *this = *this * other; }
  PDEJET_INLINE void operator+=(const Pack& other) {
    unrolled<0, Size>([&](auto i) PDEJET_LAMBDA { of[i] += other.of[i]; });
  }
  PDEJET_INLINE void operator+=(T number) {
    unrolled<0, Size>([&](auto i) PDEJET_LAMBDA { of[i] += number; });
  }
};

}  // namespace pdejet::PDEJET_TARGET
