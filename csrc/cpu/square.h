// A matrix times its own transpose, on and below the diagonal: the curvature of a Gauss-Newton step.
// Torch has only the full product, which is twice the work.
#pragma once

#include "../api.h"
#include "matmul.h"
#include "parallel.h"

namespace pdejet::PDEJET_TARGET {

// Copies `height` rows of `depth` numbers, `step` apart, to the lanes of (depth, Vectors) vectors. Spare lanes are
// zero.
template <int Vectors, class T>
void pack_transposed(const T* from, std::int64_t step, int height, int depth, Vec<T>* to) {
  for (int v = 0; v < Vectors; ++v) {
    for (int k = 0; k < depth; k += kLanes<T>) {
      Vec<T> block[kLanes<T>];
      unrolled<0, kLanes<T>>([&](int lane) PDEJET_LAMBDA {
        const int row = v * kLanes<T> + lane;
        block[lane] = row < height ? load(from + row * step + k, depth - k) : Vec<T>{};
      });
      transpose<T>(block);
      unrolled<0, kLanes<T>>([&](int lane) PDEJET_LAMBDA { to[(k + lane) * Vectors + v] = block[lane]; });
    }
  }
}

// Each panel of result columns is summed by one thread, so the bits do not depend on the thread count.
template <class T>
void add_square(const T* matrix, int rows, std::int64_t columns, T* result, const Launch& launch) {
  constexpr int kVectors = 3, kPanel = kVectors * kLanes<T>, kDepth = 1024;
  const Partition partition(ceil_div(rows, kPanel), launch.threads, 1, 1);
  const Scratch<Vec<T>> panels(partition.workers, kDepth * kVectors), products(partition.workers, rows * kVectors);
  partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
    for (int first = int(begin) * kPanel; first < end * kPanel; first += kPanel) {
      const int width = smaller(kPanel, rows - first);
      for (std::int64_t column = 0; column < columns; column += kDepth) {
        const int depth = int(smaller<std::int64_t>(kDepth, columns - column));
        const T* corner = matrix + first * columns + column;
        pack_transposed<kVectors>(corner, columns, width, depth, panels[worker]);
        multiply<T>({corner, columns, 1}, panels[worker], rows - first, depth, kVectors, products[worker]);
        for (std::int64_t i = 0; i < rows - first; ++i) {
          T* row = result + (first + i) * rows + first;
          const T* product = reinterpret_cast<const T*>(products[worker] + i * kVectors);
          for (int j = 0; j < smaller<std::int64_t>(width, i + 1); ++j) row[j] += product[j];
        }
      }
    }
  });
}

}  // namespace pdejet::PDEJET_TARGET
