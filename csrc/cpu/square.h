// A matrix times its own transpose, on and below the diagonal: the curvature of a Gauss-Newton step.
// Torch has only the full product, which is twice the work.
#pragma once

#include "../api.h"
#include "matmul.h"
#include "parallel.h"

namespace pdejet::PDEJET_TARGET {

// A *panel* is a few rows of a matrix turned into lanes: (columns, vectors) vectors.
inline constexpr int kPanelVectors = 3;
template <class T>
inline constexpr int kPanelRows = kPanelVectors * kLanes<T>;

// Room for a panel of `depth` columns, which is packed in whole blocks.
template <class T>
std::int64_t panel_size(int depth) {
  return std::int64_t(depth + kLanes<T>) * kPanelVectors;
}

// Copies `height` rows of `depth` numbers, `step` apart, to a panel. Spare lanes are zero.
template <class T>
void pack_panel(const T* from, std::int64_t step, int height, int depth, int vectors, Vec<T>* to) {
  for (int v = 0; v < vectors; ++v) {
    for (int k = 0; k < depth; k += kLanes<T>) {
      Vec<T> block[kLanes<T>];
      unrolled<0, kLanes<T>>([&](int lane) PDEJET_LAMBDA {
        const int row = v * kLanes<T> + lane;
        block[lane] = row < height ? load(from + row * step + k, depth - k) : Vec<T>{};
      });
      transpose<T>(block);
      unrolled<0, kLanes<T>>([&](int lane) PDEJET_LAMBDA { to[(k + lane) * vectors + v] = block[lane]; });
    }
  }
}

template <class T>
void unpack_panel(const Vec<T>* from, int height, int depth, int vectors, T* to, std::int64_t step) {
  for (int v = 0; v < vectors; ++v) {
    for (int k = 0; k < depth; k += kLanes<T>) {
      Vec<T> block[kLanes<T>];
      unrolled<0, kLanes<T>>([&](int lane) PDEJET_LAMBDA { block[lane] = from[(k + lane) * vectors + v]; });
      transpose<T>(block);
      for (int row = v * kLanes<T>; row < smaller(height, (v + 1) * kLanes<T>); ++row)
        store(to + row * step + k, block[row % kLanes<T>], depth - k);
    }
  }
}

// The matrix has `border` more rows, whose products with the others are added to `bordering` (border, rows).
// Each panel of result columns is summed by one thread, so the bits do not depend on the thread count.
template <class T>
void add_bordered_square(const T* matrix, int rows, int border, std::int64_t columns, T* result, T* bordering,
                         int threads) {
  constexpr int kDepth = 1024;
  const Partition partition(ceil_div(rows, kPanelRows<T>), threads, 1, 1);
  const Scratch<Vec<T>> panels(partition.workers, panel_size<T>(int(smaller<std::int64_t>(kDepth, columns))));
  const Scratch<Vec<T>> products(partition.workers, panel_size<T>(rows + border));
  partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
    for (int first = int(begin) * kPanelRows<T>; first < end * kPanelRows<T>; first += kPanelRows<T>) {
      const int width = smaller(kPanelRows<T>, rows - first), vectors = ceil_div(width, kLanes<T>);
      for (std::int64_t column = 0; column < columns; column += kDepth) {
        const int depth = int(smaller<std::int64_t>(kDepth, columns - column));
        const T* corner = matrix + first * columns + column;
        pack_panel(corner, columns, width, depth, vectors, panels[worker]);
        multiply<T>({corner, columns, 1}, panels[worker], rows + border - first, depth, vectors, products[worker]);
        for (std::int64_t i = first; i < rows + border; ++i) {
          T* row = (i < rows ? result + i * rows : bordering + (i - rows) * rows) + first;
          const Vec<T>* product = products[worker] + (i - first) * vectors;
          for (int left = int(smaller<std::int64_t>(width, i - first + 1)); left > 0;
               left -= kLanes<T>, row += kLanes<T>)
            store(row, load(row, left) + *product++, left);
        }
      }
    }
  });
}

template <class T>
void add_square(const T* matrix, int rows, std::int64_t columns, T* result, const Launch& launch) {
  add_bordered_square<T>(matrix, rows, 0, columns, result, nullptr, launch.threads);
}

}  // namespace pdejet::PDEJET_TARGET
