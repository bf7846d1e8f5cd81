// Vector tanh, sine and cosine: a range reduction, then a Taylor polynomial good to the last place or two.
#pragma once

#include "simd.h"

namespace pdejet::PDEJET_TARGET {

template <class T>
struct Elementary {
  using V = Vec<T>;
  static constexpr bool kSingle = sizeof(T) == 4;
  static constexpr int kMantissa = kSingle ? 23 : 52;
  // Adding this rounds to an integer, and leaves that integer in the low bits.
  static constexpr T kRounder = T(1.5) * T(std::int64_t(1) << kMantissa);

  static constexpr T inverse_factorial(int n) {
    double value = 1;
    for (int k = 2; k <= n; ++k) value /= k;
    return T(value);
  }

  // The sum over i of x^i / (First + Step i)!, up to the factorial of Last.
  template <int First, int Step, int Last>
  static PDEJET_INLINE V series(V x) {
    constexpr T kCoefficient = inverse_factorial(First);
    if constexpr (First + Step > Last) {
      return splat(kCoefficient);
    } else {
      return series<First + Step, Step, Last>(x) * x + kCoefficient;
    }
  }

  // NaN passes through.
  static PDEJET_INLINE V clamp(V x, T bound) {
    const V high = splat(bound), low = splat(-bound);
    return low > x ? low : high < x ? high : x;
  }

  // tanh x = e / (e + 2) with e = expm1(2x), which keeps its relative accuracy near zero.
  static PDEJET_INLINE V tanh(V x) {
    constexpr double kLn2High = 0.693359375, kLn2Low = -2.1219444005469058277e-4;
    const V y = clamp(x + x, 40);
    const V shifted = y * T(1.4426950408889634074) + kRounder, n = shifted - kRounder;
    const V r = y - n * T(kLn2High) - n * T(kLn2Low);
    const V power = V((Bits<T>(shifted) << kMantissa) + Bits<T>(splat(T(1))));
    const V e = (power * r) * series<1, 1, kSingle ? 7 : 13>(r) + (power - 1);
    return e / (e + 2);
  }

  // x = n pi + r, with pi in three parts so that the leading products are exact.
  static PDEJET_INLINE void sincos(V x, V& sine, V& cosine) {
    constexpr double kPiHigh = 3.140625, kPiMiddle = 9.67502593994140625e-4, kPiLow = 1.5099579909783764338e-7;
    const V shifted = x * T(0.31830988618379067154) + kRounder, n = shifted - kRounder;
    const V r = clamp(x - n * T(kPiHigh) - n * T(kPiMiddle) - n * T(kPiLow), 2), square = -r * r;
    const Bits<T> sign = Bits<T>(shifted) << (8 * sizeof(T) - 1);
    sine = V(Bits<T>(r) ^ sign) * series<1, 2, kSingle ? 11 : 21>(square);
    cosine = V(Bits<T>(series<0, 2, kSingle ? 12 : 20>(square)) ^ sign);
  }
};

}  // namespace pdejet::PDEJET_TARGET
