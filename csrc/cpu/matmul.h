// The two matrix products of the core, on matrices whose entries are vectors of samples.
#pragma once

#include "simd.h"

namespace pdejet::PDEJET_TARGET {

template <int Most, class F>
PDEJET_INLINE void with_constant(int n, F&& f) {
  if constexpr (Most > 1) {
    if (n < Most) return with_constant<Most - 1>(n, f);
  }
  f(Int<Most>{});
}

// Cuts [0, total) into nearly equal blocks of at most Most, and calls f(first, Int<size>) on each.
template <int Most, class F>
PDEJET_INLINE void blocks(int total, F&& f) {
  int count = ceil_div(total, Most), size = Most;
  for (int first = 0; first < total; first += size, --count) {
    while ((size - 1) * count >= total - first) --size;
    with_constant<Most>(size, [&](auto fixed) PDEJET_LAMBDA { f(first, fixed); });
  }
}

// A matrix of plain numbers: entry (i, j) is at[i * row_step + j * column_step].
template <class T>
struct Strided {
  const T* at;
  std::int64_t row_step, column_step;
};

template <int Rows, int Columns, class T>
PDEJET_INLINE void multiply_block(Strided<T> weights, const Vec<T>* in, int inner, std::int64_t stride, Vec<T>* out) {
  Vec<T> sums[Rows * Columns] = {};
  const T* weight = weights.at;
  do {
    Vec<T> x[Columns];
    unrolled<0, Columns>([&](auto c) PDEJET_LAMBDA { x[c] = in[c]; });
    unrolled<0, Rows>([&](auto r) PDEJET_LAMBDA {
      const Vec<T> w = splat(weight[r * weights.row_step]);
      unrolled<0, Columns>([&](auto c) PDEJET_LAMBDA { sums[r * Columns + c] += w * x[c]; });
    });
    in += stride;
    weight += weights.column_step;
  } while (--inner);
  unrolled<0, Rows * Columns>([&](auto i) PDEJET_LAMBDA { out[i / Columns * stride + i % Columns] = sums[i]; });
}

// out (rows, columns) = weights (rows, inner) times in (inner, columns), for inner >= 1.
template <class T>
__attribute__((noinline)) void multiply(const Strided<T>& matrix, const Vec<T>* in, int rows, int inner, int columns,
                                        Vec<T>* out) {
  const Strided<T> weights{matrix.at, matrix.row_step, matrix.column_step};
  blocks<kRegisters == 32 ? 6 : 3>(columns, [&](int column, auto width) PDEJET_LAMBDA {
    constexpr int kWidth = decltype(width)::value;
    blocks<smaller(8, (kRegisters - 1 - kWidth) / kWidth)>(rows, [&](int row, auto height) PDEJET_LAMBDA {
      multiply_block<decltype(height)::value, kWidth, T>(
          {weights.at + row * weights.row_step, weights.row_step, weights.column_step}, in + column, inner, columns,
          out + std::int64_t(row) * columns + column);
    });
  });
}

// `count` matrices of (rows, columns) vectors, `step` vectors apart.
template <class T>
struct Stack {
  const Vec<T>* at;
  int rows, columns, count;
  std::int64_t step;
};

// Sums of left[i] * right[j] over all samples. They are kept in the order in which the registers give them up, block
// by block, and sorted out by `each` at the end. Lower leaves out the blocks above the diagonal.
template <class T, bool Lower = false>
struct OuterProducts {
  static constexpr int kHeight = kRegisters == 32 ? 5 : 3, kWidth = kRegisters == 32 ? 5 : 4;
  static constexpr int kBlockVectors = ceil_div(kHeight * kWidth, kLanes<T>);

  static std::int64_t vectors(int rows, int columns) {
    return std::int64_t(ceil_div(rows, kHeight)) * ceil_div(columns, kWidth) * kBlockVectors;
  }

  __attribute__((noinline)) static void add(const Stack<T>& left, const Stack<T>& right, Vec<T>* sums) {
    walk(left.rows, right.rows, [&](int i, auto height, int j, auto width, std::int64_t at) PDEJET_LAMBDA {
      add_block<decltype(height)::value, decltype(width)::value>(left, i, right, j, sums + at);
    });
  }

  // Calls f(i, j, sum).
  template <class F>
  static void each(int rows, int columns, const Vec<T>* sums, F&& f) {
    walk(rows, columns, [&](int i, int height, int j, int width, std::int64_t at) {
      const T* value = reinterpret_cast<const T*>(sums + at);
      for (int r = 0; r < height; ++r)
        for (int c = 0; c < width; ++c) f(i + r, j + c, *value++);
    });
  }

 private:
  template <class F>
  static PDEJET_INLINE void walk(int rows, int columns, F&& f) {
    std::int64_t at = 0;
    blocks<kHeight>(rows, [&](int i, auto height) PDEJET_LAMBDA {
      blocks<kWidth>(columns, [&](int j, auto width) PDEJET_LAMBDA {
        if (!Lower || j < i + height) f(i, height, j, width, at);
        at += kBlockVectors;
      });
    });
  }

  template <int Height, int Width>
  static PDEJET_INLINE void add_block(const Stack<T>& left, int i, const Stack<T>& right, int j, Vec<T>* out) {
    Vec<T> sums[Height * Width] = {};
    const std::int64_t columns = left.columns;
    const Vec<T>*x = left.at + i * columns, *y = right.at + j * columns;
    for (int todo = left.count * left.columns, column = 0; todo; --todo) {
      Vec<T> held[Height];
      unrolled<0, Height>([&](auto r) PDEJET_LAMBDA { held[r] = x[r * columns]; });
      unrolled<0, Width>([&](auto c) PDEJET_LAMBDA {
        const Vec<T> other = y[c * columns];
        unrolled<0, Height>([&](auto r) PDEJET_LAMBDA { sums[r * Width + c] += held[r] * other; });
      });
      const bool last = ++column == columns;
      x += last ? left.step - columns + 1 : 1;
      y += last ? right.step - columns + 1 : 1;
      column = last ? 0 : column;
    }
    unrolled<0, ceil_div(Height * Width, kLanes<T>)>(
        [&](auto v) PDEJET_LAMBDA { out[v] += lane_sums<T, Height * Width, decltype(v)::value * kLanes<T>>(sums); });
  }
};

}  // namespace pdejet::PDEJET_TARGET
