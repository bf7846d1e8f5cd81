// Cholesky factors of many matrices, and what is computed from them. All of it is substitution on panels.
#pragma once

#include "square.h"

namespace pdejet::PDEJET_TARGET {

// Calls `await(rows)` before it reads so many rows of a factor. This one is for a factor that is complete.
inline constexpr auto kComplete = [](int) {};

// Replaces a panel by L⁻¹ or L⁻ᵀ times it, for the (size, size) factor L whose rows are `step` apart. Entries more than
// `reach` left of the diagonal are zero, and only the nearest few of those are read.
template <bool Transposed, class T, class Await = decltype(kComplete)>
void substitute_panel(const T* factor, std::int64_t step, int size, int vectors, Vec<T>* panel, int reach = INT32_MAX,
                      Await await = kComplete) {
  constexpr int kBlock = 8;
  const std::int64_t down = Transposed ? 1 : step, across = Transposed ? step : 1;
  for (int done = 0; done < size; done += kBlock) {
    const int height = smaller(kBlock, size - done), depth = smaller(done, reach);
    const std::int64_t first = Transposed ? size - done - height : done;
    const std::int64_t solved = Transposed ? first + height : done - depth;
    Vec<T> known[kBlock * kPanelVectors];
    await(done + height);
    if (depth)
      multiply<T>({factor + first * down + solved * across, down, across}, panel + solved * vectors, height, depth,
                  vectors, known);
    auto place = [&](int r) { return Transposed ? first + height - 1 - r : first + r; };
    for (int r = 0; r < height; ++r) {
      const std::int64_t i = place(r);
      const T inverse = 1 / factor[i * (step + 1)];
      for (int v = 0; v < vectors; ++v) {
        Vec<T> value = panel[i * vectors + v];
        if (depth) value -= known[(i - first) * vectors + v];
        for (int q = 0; q < r; ++q) value -= factor[i * down + place(q) * across] * panel[place(q) * vectors + v];
        panel[i * vectors + v] = value * inverse;
      }
    }
  }
}

// Adds the `height` rows in a panel to a factor that has `above` rows so far. From a pivot that is not positive on, it
// is NaN. The new rows are written up to the last one's diagonal, with zeros beyond their own.
template <class T, class Await = decltype(kComplete)>
void extend_factor(T* factor, std::int64_t step, int above, int height, Vec<T>* panel, Await await = kComplete) {
  const int vectors = ceil_div(height, kLanes<T>);
  Vec<T>* corner = panel + above * vectors;
  auto entry = [&](int row, int column) -> T& { return reinterpret_cast<T*>(corner + column * vectors)[row]; };
  if (above) {
    Vec<T> known[kPanelRows<T> * kPanelVectors];
    substitute_panel<false>(factor, step, above, vectors, panel, above, await);
    multiply<T>({reinterpret_cast<T*>(panel), 1, vectors * kLanes<T>}, panel, height, above, vectors, known);
    for (int i = 0; i < height * vectors; ++i) corner[i] -= known[i];
  }
  for (int k = 0; k < height; ++k) {
    const T pivot = entry(k, k),
            inverse = pivot > 0 && __builtin_isfinite(pivot) ? T(1 / __builtin_sqrt(pivot)) : T(__builtin_nan(""));
    for (int v = 0; v < vectors; ++v) corner[k * vectors + v] *= inverse;
    for (int column = k + 1; column < height; ++column) {
      const T share = entry(column, k);
      for (int v = column / kLanes<T>; v < vectors; ++v)
        corner[column * vectors + v] -= share * corner[k * vectors + v];
    }
  }
  for (int column = 1; column < height; ++column) __builtin_memset(&entry(0, column), 0, column * sizeof(T));
  unpack_panel(panel, height, above + height, vectors, factor + above * step, step);
}

// The factor of lower + diag(diagonal), a panel of rows at a time. Each panel follows close behind the one above it.
template <class T>
void cholesky_one(const T* lower, const T* diagonal, int size, T* factor, int threads) {
  constexpr int kPanelsPerWorker = 4;
  const Partition partition(ceil_div(size, kPanelRows<T>), threads, kPanelsPerWorker);
  const Scratch<Vec<T>> scratch(partition.workers, panel_size<T>(size));
  Pipeline pipeline;
  partition.run([&](int worker, int, std::int64_t, std::int64_t) {
    Vec<T>* panel = scratch[worker];
    for (std::int64_t first; (first = pipeline.take(kPanelRows<T>)) < size;) {
      const int height = smaller(kPanelRows<T>, int(size - first)), vectors = ceil_div(height, kLanes<T>);
      const int depth = int(first) + height;
      pack_panel(lower + first * size, size, height, depth, vectors, panel);
      for (int k = 0; k < height; ++k) reinterpret_cast<T*>(panel + (first + k) * vectors)[k] += diagonal[first + k];
      for (std::int64_t i = first; i < depth; ++i)
        __builtin_memset(factor + i * size + depth, 0, (size - depth) * sizeof(T));
      extend_factor(factor, size, int(first), height, panel, [&](int rows) { pipeline.await(rows); });
      pipeline.finish(depth);
    }
  });
}

template <class T>
void cholesky(const Triangles<T>& lower, const T* diagonals, T* factors, const Launch& launch) {
  const std::int64_t size = lower.size;
  each_job(lower.count, launch, [&](int p, const Launch& inner) {
    cholesky_one(lower.at + p * size * size, diagonals + p * size, lower.size, factors + p * size * size,
                 inner.threads);
  });
}

// sides and out are (count, rows, size): each row is one right-hand side.
template <class T>
void substitute(const Triangles<T>& factors, const T* sides, int rows, bool transposed, T* out, const Launch& launch) {
  const int size = factors.size, panels = ceil_div(rows, kPanelRows<T>);
  each_job(factors.count * panels, launch, [&](int job, const Launch&) {
    const std::int64_t p = job / panels, first = job % panels * kPanelRows<T>, at = (p * rows + first) * size;
    const int height = smaller(kPanelRows<T>, int(rows - first)), vectors = ceil_div(height, kLanes<T>);
    const Scratch<Vec<T>> panel(1, panel_size<T>(size));
    pack_panel(sides + at, size, height, size, vectors, panel[0]);
    if (transposed)
      substitute_panel<true>(factors.at + p * size * size, size, size, vectors, panel[0]);
    else
      substitute_panel<false>(factors.at + p * size * size, size, size, vectors, panel[0]);
    unpack_panel(panel[0], height, size, vectors, out + at, size);
  });
}

// tr((L Lᵀ)⁻¹ S), for the symmetric S in `lower`. In float64, since the terms of the sum are far larger than it is.
// The inverse is made a panel at a time, from the diagonal down, for which the trailing part of L is enough.
template <class T>
void inverse_trace(const Triangles<T>& factors, const T* lower, double* traces, const Launch& launch) {
  constexpr int kRows = kPanelRows<double>;
  const std::int64_t size = factors.size;
  each_job(factors.count, launch, [&](int p, const Launch& inner) {
    const Scratch<double> factor(1, size * size), sums(1, ceil_div<std::int64_t>(size, kRows));
    const T *given = factors.at + p * size * size, *other = lower + p * size * size;
    for (std::int64_t i = 0; i < size; ++i)
      for (std::int64_t j = 0; j <= i; ++j) factor[0][i * size + j] = given[i * size + j];
    const Partition partition(ceil_div<std::int64_t>(size, kRows), inner.threads, 1, 1);
    const Scratch<Vec<double>> panels(partition.workers, panel_size<double>(factors.size));
    partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
      for (std::int64_t first = begin * kRows; first < end * kRows; first += kRows) {
        const int rest = int(size - first), width = smaller(kRows, rest);
        double* inverse = reinterpret_cast<double*>(panels.zeroed(worker));
        for (int k = 0; k < width; ++k) inverse[k * kRows + k] = 1;
        substitute_panel<false>(factor[0] + first * (size + 1), size, rest, kPanelVectors, panels[worker]);
        substitute_panel<true>(factor[0] + first * (size + 1), size, rest, kPanelVectors, panels[worker]);
        double columns[kRows] = {}, sum = 0;
        for (int i = 0; i < rest; ++i)
          for (int k = 0; k < smaller(i, width); ++k)
            columns[k] += inverse[i * kRows + k] * other[(first + i) * size + first + k];
        for (int k = 0; k < width; ++k)
          sum += 2 * columns[k] + inverse[k * kRows + k] * other[(first + k) * (size + 1)];
        sums[0][first / kRows] = sum;
      }
    });
    traces[p] = 0;
    for (std::int64_t panel = 0; panel < partition.items; ++panel) traces[p] += sums[0][panel];
  });
}

}  // namespace pdejet::PDEJET_TARGET
