// A matrix times its own transpose, on and below the diagonal: the curvature of a Gauss-Newton step.
// Torch has only the full product, which is twice the work.
#pragma once

#include "../api.h"
#include "matmul.h"
#include "parallel.h"

namespace pdejet::PDEJET_TARGET {

// Each panel of result columns is summed by one thread, so the bits do not depend on the thread count.
template <class T>
void add_square(const T* matrix, int rows, std::int64_t columns, T* result, const Launch& launch) {
  constexpr int kVectors = 3, kPanel = kVectors * kLanes<T>, kDepth = 512;
  const Partition partition(ceil_div(rows, kPanel), launch.threads, 1, 1);
  const Scratch<Vec<T>> panels(partition.workers, kDepth * kVectors), products(partition.workers, rows * kVectors);
  partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
    T* panel = reinterpret_cast<T*>(panels.zeroed(worker));
    for (int first = int(begin) * kPanel; first < end * kPanel; first += kPanel) {
      const int width = smaller(kPanel, rows - first);
      for (std::int64_t column = 0; column < columns; column += kDepth) {
        const int depth = int(smaller<std::int64_t>(kDepth, columns - column));
        const T* corner = matrix + first * columns + column;
        for (int k = 0; k < depth; ++k)
          for (int j = 0; j < width; ++j) panel[k * kPanel + j] = corner[j * columns + k];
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
