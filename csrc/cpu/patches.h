// The jets' kernels over many small networks at once. Arrays hold all patches' points side by side in their last
// dimension; each patch works on a dense copy of its own stretch.
#pragma once

#include <algorithm>

#include "jets.h"
#include "square.h"

namespace pdejet::PDEJET_TARGET {

template <class T>
void copy_rows(const T* from, std::int64_t from_step, T* to, std::int64_t to_step, std::int64_t rows,
               std::int64_t length) {
  for (std::int64_t row = 0; row < rows; ++row)
    __builtin_memcpy(to + row * to_step, from + row * from_step, length * sizeof(T));
}

template <class T>
void clear(T* array, std::int64_t size) {
  __builtin_memset(array, 0, size * sizeof(T));
}

template <class T>
int jet_rows(const Patches<T>& patches) {
  return patches.all.widths[patches.all.layers] * patches.all.orders->channels;
}

template <class T>
Network<T> network_of(const Patches<T>& patches, int p) {
  Network<T> net = patches.all;
  net.points += patches.starts[p] * net.widths[0];
  net.weights += std::int64_t(p) * patches.weight_count;
  net.count = patches.starts[p + 1] - patches.starts[p];
  net.activation = patches.sine[p] ? Activation::kSine : Activation::kTanh;
  return net;
}

// Calls run(patch, its network, launch) for the active patches, the largest first, and skip(patch) for the others.
template <class T, class Run, class Skip>
void each_patch(const Patches<T>& patches, const Launch& launch, Run&& run, Skip&& skip) {
  const Scratch<int> scratch(1, patches.count);
  auto size = [&](int p) { return patches.starts[p + 1] - patches.starts[p]; };
  int *order = scratch[0], count = 0;
  for (int p = 0; p < patches.count; ++p) {
    if (patches.active[p] && size(p))
      order[count++] = p;
    else
      skip(p);
  }
  std::sort(order, order + count, [&](int a, int b) { return size(a) != size(b) ? size(a) > size(b) : a < b; });
  each_job(count, launch,
           [&](int job, const Launch& inner) { run(order[job], network_of(patches, order[job]), inner); });
}

template <class T>
void patch_jets(const Patches<T>& patches, T* out, const Launch& launch) {
  const std::int64_t rows = jet_rows(patches), total = patches.all.count, *starts = patches.starts;
  each_patch(
      patches, launch,
      [&](int p, const Network<T>& net, const Launch& inner) {
        const Scratch<T> patch_out(1, rows * net.count);
        jets(net, patch_out[0], inner);
        copy_rows(patch_out[0], net.count, out + starts[p], total, rows, net.count);
      },
      [&](int p) {
        for (std::int64_t row = 0; row < rows; ++row) clear(out + row * total + starts[p], starts[p + 1] - starts[p]);
      });
}

// gradients is (patches, weights).
template <class T>
void patch_backward(const Patches<T>& patches, const T* cotangent, T* gradients, const Launch& launch) {
  const std::int64_t rows = jet_rows(patches), size = patches.weight_count;
  each_patch(
      patches, launch,
      [&](int p, const Network<T>& net, const Launch& inner) {
        const Scratch<T> patch_cotangent(1, rows * net.count);
        copy_rows(cotangent + patches.starts[p], patches.all.count, patch_cotangent[0], net.count, rows, net.count);
        jets_backward(net, patch_cotangent[0], gradients + p * size, inner);
      },
      [&](int p) { clear(gradients + p * size, size); });
}

// For the Jacobian J (weights, points) of each residual: adds J Jᵀ to `start` (null for zero) in
// lower (patches, weights, weights), and writes columns Jᵀ to coupling (patches, residuals, columns, weights).
// J is made for a few points at a time, and used while it is still in the cache.
template <class T>
void patch_curvature(const Patches<T>& patches, const Slopes<T>& slopes, const T* start, T* lower, T* coupling,
                     const Launch& launch) {
  constexpr std::int64_t kChunk = 192;
  const std::int64_t rows = jet_rows(patches), total = patches.all.count, size = patches.weight_count;
  const std::int64_t square = size * size, border = slopes.column_count * size, borders = slopes.residuals * border;
  auto begin = [&](int p) {
    start ? copy_rows(start + p * square, 0, lower + p * square, 0, 1, square) : clear(lower + p * square, square);
    clear(coupling + p * borders, borders);
  };
  auto run = [&](int p, const Network<T>& net, const Launch& inner) {
    const Scratch<T> cotangent(1, rows * kChunk), matrix(1, (size + slopes.column_count) * kChunk);
    begin(p);
    for (std::int64_t first = 0; first < net.count; first += kChunk) {
      Network<T> chunk = net;
      chunk.points += first * net.widths[0];
      const std::int64_t count = chunk.count = smaller(kChunk, net.count - first), at = patches.starts[p] + first;
      if (border) copy_rows(slopes.columns + at, total, matrix[0] + size * count, count, slopes.column_count, count);
      for (int r = 0; r < slopes.residuals; ++r) {
        copy_rows(slopes.by_jets + r * rows * total + at, total, cotangent[0], count, rows, count);
        jets_jacobian(chunk, cotangent[0], matrix[0], inner);
        add_bordered_square(matrix[0], int(size), slopes.column_count, count, lower + p * square,
                            coupling + p * borders + r * border, inner.threads);
      }
    }
  };
  each_patch(patches, launch, run, begin);
}

}  // namespace pdejet::PDEJET_TARGET
