// Products of truncated Taylor series.
//
// A jet holds the Taylor coefficients (derivative / n!) of a function over a set of multi-indices, one a channel.
// Each rule below gives one channel of a result as a weighted sum of products x[left] * y[right].
#pragma once

#include <type_traits>

#include "../api.h"
#include "portable.h"

namespace pdejet::PDEJET_TARGET {

enum Rule {
  kChain,    // f(z)_n from z and f'(z): the sum over k <= n of (k_j / n_j) z_k f'_{n-k}, on an axis j with n_j > 0
  kSquare,   // (x^2)_n: the sum over k <= n of x_k x_{n-k}, with equal pairs merged
  kAdjoint,  // the transpose of multiplying by y: the sum over m >= n of x_m y_{m-n}
  kRules
};

template <class T>
struct Product {
  std::uint16_t left = 0, right = 0;
  T weight = 0;
};

// The channel of multi-index of[a] - of[b], or -1.
constexpr int difference(const Orders& orders, int a, int b) {
  for (int axis = 0; axis < kMaxAxes; ++axis)
    if (orders.of[a][axis] < orders.of[b][axis]) return -1;
  for (int c = 0; c <= a; ++c) {
    bool same = true;
    for (int axis = 0; axis < kMaxAxes; ++axis) same &= orders.of[c][axis] == orders.of[a][axis] - orders.of[b][axis];
    if (same) return c;
  }
  return -1;
}

// n!, which turns a Taylor coefficient into a derivative.
constexpr double factorial(const Orders& orders, int channel) {
  double product = 1;
  for (int axis = 0; axis < kMaxAxes; ++axis)
    for (int k = 2; k <= orders.of[channel][axis]; ++k) product *= k;
  return product;
}

// Whether a channel is the first derivative along an axis.
constexpr bool is_slope(const Orders& orders, int channel, int axis) {
  for (int other = 0; other < kMaxAxes; ++other)
    if (orders.of[channel][other] != (other == axis)) return false;
  return true;
}

// The rules for any set of multi-indices, as tables read at run time.
template <class T, int Capacity = kMaxProducts>
struct Algebra {
  static constexpr int kChannels = kMaxChannels;
  int channels = 0;
  std::uint16_t start[kRules][kMaxChannels + 1] = {};
  Product<T> products[kRules][Capacity] = {};

  constexpr explicit Algebra(const Orders& orders) : channels(orders.channels) {
    for (int n = 0; n < channels; ++n) {
      auto add = [&](Rule rule, int left, int right, double weight) {
        products[rule][start[rule][n + 1]++] = {std::uint16_t(left), std::uint16_t(right), T(weight)};
      };
      for (auto& offsets : start) offsets[n + 1] = offsets[n];
      int axis = 0;  // The lowest nonzero order gives the shortest sum.
      for (int j = 1; j < kMaxAxes; ++j)
        if (orders.of[n][j] && (!orders.of[n][axis] || orders.of[n][j] < orders.of[n][axis])) axis = j;
      for (int k = 0; k < channels; ++k) {
        if (int rest = difference(orders, n, k); rest >= 0) {
          if (orders.of[k][axis]) add(kChain, k, rest, double(orders.of[k][axis]) / orders.of[n][axis]);
          if (k <= rest) add(kSquare, k, rest, k == rest ? 1 : 2);
        }
        if (int rest = difference(orders, k, n); rest >= 0) add(kAdjoint, k, rest, 1);
      }
    }
  }

  PDEJET_INLINE int size() const { return channels; }

  template <int First, class F>
  PDEJET_INLINE void each_channel(F&& f) const {
    for (int n = First; n < channels; ++n) f(n);
  }

  template <Rule R, class V>
  PDEJET_INLINE V sum(int n, const V* x, const V* y) const {
    V total{};
    for (int i = start[R][n]; i < start[R][n + 1]; ++i) {
      const Product<T>& p = products[R][i];
      total += (R == kAdjoint ? x[p.left] : p.weight * x[p.left]) * y[p.right];
    }
    return total;
  }
};

// Time derivatives up to `time`, and all spatial ones up to `space` over one to three axes; by total order, then
// lexically.
constexpr Orders standard_orders(int time, int space, int space_axes) {
  Orders orders;
  for (int total = 0; total <= time || total <= space; ++total) {
    for (int x = space_axes == 1 ? total : 0; x <= total && total <= space; ++x) {
      for (int y = space_axes < 3 ? total - x : 0; x + y <= total; ++y) {
        orders.of[orders.channels][1] = x;
        orders.of[orders.channels][2] = y;
        orders.of[orders.channels++][3] = total - x - y;
      }
    }
    if (total && total <= time) orders.of[orders.channels++][0] = total;
  }
  return orders;
}

// The same rules for one common set, unrolled so that a jet stays in registers.
template <class T, int Time, int Space, int SpaceAxes = 1>
struct FixedAlgebra {
  static constexpr Orders kOrders = standard_orders(Time, Space, SpaceAxes);
  static constexpr int kChannels = kOrders.channels;
  static constexpr Algebra<T, kChannels * kChannels> kTables{kOrders};

  static bool matches(const Orders& orders) {
    bool same = orders.channels == kChannels;
    for (int c = 0; c < kChannels; ++c)
      for (int axis = 0; axis < kMaxAxes; ++axis) same &= orders.of[c][axis] == kOrders.of[c][axis];
    return same;
  }

  PDEJET_INLINE int size() const { return kChannels; }

  template <int First, class F>
  PDEJET_INLINE void each_channel(F&& f) const {
    unrolled<First, kChannels>(f);
  }

  template <Rule R, int N, class V>
  PDEJET_INLINE V sum(Int<N>, const V* x, const V* y) const {
    V total{};
    unrolled<kTables.start[R][N], kTables.start[R][N + 1]>([&](auto i) PDEJET_LAMBDA {
      constexpr Product<T> p = kTables.products[R][decltype(i)::value];
      total += p.weight * x[p.left] * y[p.right];
    });
    return total;
  }
};

// If the set is one of these, calls f(std::type_identity<its FixedAlgebra>) and returns true.
template <class... Fixed, class F>
bool with_one_of(const Orders& orders, F&& f) {
  return ((Fixed::matches(orders) && (f(std::type_identity<Fixed>{}), true)) || ...);
}

// The same for the common sets.
template <class T, class F>
bool with_fixed_algebra(const Orders& orders, F&& f) {
  return with_one_of<FixedAlgebra<T, 0, 0>, FixedAlgebra<T, 1, 0>, FixedAlgebra<T, 2, 0>, FixedAlgebra<T, 1, 1>,
                     FixedAlgebra<T, 1, 2>, FixedAlgebra<T, 1, 3>, FixedAlgebra<T, 1, 4>, FixedAlgebra<T, 2, 2>,
                     FixedAlgebra<T, 1, 2, 2>>(orders, f);
}

// The tables themselves, or the fixed rules that need none.
template <class Rules, class T>
PDEJET_INLINE decltype(auto) rules_from([[maybe_unused]] const Algebra<T>* tables) {
  if constexpr (std::is_same_v<Rules, Algebra<T>>) {
    return *tables;
  } else {
    return Rules{};
  }
}

}  // namespace pdejet::PDEJET_TARGET
