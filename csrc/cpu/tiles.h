// Least squares whose rows are tiles of a mesh: the normal equations, their banded factor, and products with both.
// Each sum is taken by one thread, so the bits do not depend on the thread count.
#pragma once

#include "cholesky.h"

namespace pdejet::PDEJET_TARGET {

using Lanes = Vec<double>;

// Each worker owns a run of the unknowns, and adds what any row has for those.
inline void add_tile_square(const Tiles& tiles, double* stencil, int threads) {
  const auto [size, stride, height, width] = tiles.tiling;
  const int run = tiles.tiling.run(), vectors = ceil_div(width, kLanes<double>);
  const std::int64_t work = tiles.count * height * height * width * vectors / 2;
  const Partition partition(size, int(smaller<std::int64_t>(threads, 1 + work / kWorkPerWorker)), 1);
  const Scratch<Lanes> scratch(partition.workers, height * vectors);
  partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
    Lanes* lines = scratch[worker];
    Lanes is_inside;  // Of the last vector of a run.
    for (int lane = 0; lane < kLanes<double>; ++lane) is_inside[lane] = (vectors - 1) * kLanes<double> + lane < width;
    for (std::int64_t n = 0; n < tiles.count; ++n) {
      const std::int64_t first = tiles.firsts[n], room = (tiles.count - n) * height * width;
      if (first >= end || first + tiles.tiling.reach() < begin) continue;
      const double* row = tiles.rows + n * height * width;
      for (int r = 0; r < height; ++r)
        for (int v = 0; v < vectors; ++v) {
          const int at = r * width + v * kLanes<double>;
          const Lanes line = load(row + at, room - at);
          lines[r * vectors + v] = v + 1 < vectors ? line : is_inside > 0 ? line : Lanes{};
        }
      for (int r = 0; r < height; ++r)
        for (int j = 0; j < width; ++j) {
          const std::int64_t i = first + std::int64_t(r) * stride + j;
          const double entry = row[r * width + j];
          if (i < begin || i >= end || entry == 0) continue;
          for (int v = 0; v < vectors; ++v) {
            double* to = stencil + i * height * run + width - 1 - j + v * kLanes<double>;
            for (int d = 0; d <= r; ++d, to += run)
              store(to, load(to, kLanes<double>) + entry * lines[(r - d) * vectors + v], kLanes<double>);
          }
        }
    }
  });
}

// Calls f(Int<vectors>, in, out) for panels of the `count` columns, where `out` starts as zeros. `work` is for a
// vector.
template <class F>
void by_panels(const double* sides, std::int64_t in_rows, int count, double* out, std::int64_t out_rows,
               std::int64_t work, int threads, F&& f) {
  const int vectors = ceil_div(count, kLanes<double>);
  const Partition partition(vectors, threads, 1 + kWorkPerWorker / (work + 1));
  const int most = smaller(kPanelVectors, vectors);
  const Scratch<Lanes> ins(partition.workers, in_rows * most), outs(partition.workers, out_rows * most);
  partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
    blocks<kPanelVectors>(int(end - begin), [&](int first, auto size) {
      const int column = (int(begin) + first) * kLanes<double>, width = smaller(count - column, size * kLanes<double>);
      Lanes *in = ins.zeroed(worker), *sums = outs.zeroed(worker);
      for (std::int64_t i = 0; i < in_rows; ++i)
        __builtin_memcpy(in + i * size, sides + i * count + column, width * sizeof(double));
      f(size, in, sums);
      for (std::int64_t i = 0; i < out_rows; ++i)
        __builtin_memcpy(out + i * count + column, sums + i * size, width * sizeof(double));
    });
  });
}

// sum += Σ weights[j] · from[j], for `length` rows of a panel.
template <int Vectors>
PDEJET_INLINE void gather(Lanes* sum, const double* weights, const Lanes* from, int length) {
  Lanes part[Vectors] = {};
  for (int j = 0; j < length; ++j)
    unrolled<0, Vectors>([&](auto v) PDEJET_LAMBDA { part[v] += weights[j] * from[j * Vectors + v]; });
  unrolled<0, Vectors>([&](auto v) PDEJET_LAMBDA { sum[v] += part[v]; });
}

// to[j] += weights[j] · value, for `length` rows of a panel.
template <int Vectors>
PDEJET_INLINE void scatter(Lanes* __restrict to, const double* weights, const Lanes* __restrict value, int length) {
  for (int j = 0; j < length; ++j)
    unrolled<0, Vectors>([&](auto v) PDEJET_LAMBDA { to[j * Vectors + v] += weights[j] * value[v]; });
}

inline void tile_product(const Tiles& tiles, bool transposed, const double* sides, int count, double* out,
                         int threads) {
  const Tiling& t = tiles.tiling;
  const std::int64_t in_rows = transposed ? tiles.count : t.size, out_rows = transposed ? t.size : tiles.count;
  const std::int64_t work = tiles.count * t.height * t.width;
  by_panels(sides, in_rows, count, out, out_rows, work, threads, [&](auto vectors, const Lanes* in, Lanes* sums) {
    for (std::int64_t n = 0; n < tiles.count; ++n)
      for (std::int64_t r = 0; r < t.height; ++r) {
        const double* weights = tiles.rows + (n * t.height + r) * t.width;
        const std::int64_t at = (tiles.firsts[n] + r * t.stride) * vectors;
        if (transposed)
          scatter<vectors>(sums + at, weights, in + n * vectors, t.width);
        else
          gather<vectors>(sums + n * vectors, weights, in + at, t.width);
      }
  });
}

// Calls f(d, column, entries, length) for each run of row i, within the matrix.
template <class F>
PDEJET_INLINE void each_run(const Tiling& t, const double* stencil, std::int64_t i, F&& f) {
  for (std::int64_t d = 0; d < t.height; ++d) {
    const std::int64_t left = i - d * t.stride - (t.width - 1), column = larger<std::int64_t>(left, 0);
    const std::int64_t length = smaller(left + 2 * t.width - 1, t.size) - column;
    if (length > 0) f(d, column, stencil + (i * t.height + d) * t.run() + column - left, int(length));
  }
}

inline void stencil_product(const Tiling& t, const double* stencil, const double* sides, int count, double* out,
                            int threads) {
  const std::int64_t work = 4 * t.size * t.height * t.width;
  by_panels(sides, t.size, count, out, t.size, work, threads, [&](auto vectors, const Lanes* in, Lanes* sums) {
    for (std::int64_t i = 0; i < t.size; ++i)
      each_run(t, stencil, i, [&](std::int64_t d, std::int64_t column, const double* entries, int length) {
        gather<vectors>(sums + i * vectors, entries, in + column * vectors, length);
        if (d) scatter<vectors>(sums + column * vectors, entries, in + i * vectors, length);
      });
  });
}

// A band's entry (i, j) is at [i · step + j] from its first diagonal entry, as in a dense matrix whose rows overlap.
inline std::int64_t band_step(const Tiling& t) { return t.reach() + 2 * Tiling::kMargin - 1; }

// Workers take the panels in turn. One needs the rows of the panel before it only for its last columns, so several are
// under way at once.
inline void band_cholesky(const Tiling& t, const double* stencil, double* band, int threads) {
  constexpr int kRows = kPanelRows<double>, kReachPerWorker = 64;  // With less, they would mostly wait for each other.
  static_assert(kRows <= Tiling::kMargin);
  const std::int64_t step = band_step(t);
  const int reach = t.reach();
  double* factor = band + reach + Tiling::kMargin;
  const Partition partition(reach, threads, kReachPerWorker);
  const Scratch<Lanes> panels(partition.workers, panel_size<double>(reach + kRows));
  Pipeline pipeline;
  partition.run([&](int worker, int, std::int64_t, std::int64_t) {
    for (std::int64_t first; (first = pipeline.take(kRows)) < t.size;) {
      const int height = int(smaller<std::int64_t>(kRows, t.size - first)), vectors = ceil_div(height, kLanes<double>);
      const std::int64_t start = larger<std::int64_t>(first - reach, 0);
      double* panel = reinterpret_cast<double*>(panels.zeroed(worker));
      for (std::int64_t i = first; i < first + height; ++i)
        each_run(t, stencil, i, [&](std::int64_t, std::int64_t column, const double* entries, int length) {
          for (std::int64_t j = column; j < smaller(column + length, i + 1); ++j)
            panel[(j - start) * vectors * kLanes<double> + i - first] += entries[j - column];
        });
      __builtin_memset(band + first * (step + 1), 0, height * (step + 1) * sizeof(double));
      const auto await = [&](std::int64_t rows) { pipeline.await(start + rows); };
      extend_factor(factor + start * (step + 1), step, int(first - start), height, panels[worker], await);
      pipeline.finish(first + height);
    }
  });
}

inline void band_solve(const Tiling& t, const double* band, const double* sides, int count, double* out, int threads) {
  const double* factor = band + t.reach() + Tiling::kMargin;
  by_panels(sides, t.size, count, out, t.size, 2 * t.size * t.reach(), threads,
            [&](auto vectors, Lanes* in, Lanes* to) {
              substitute_panel<false>(factor, band_step(t), int(t.size), vectors, in, t.reach());
              substitute_panel<true>(factor, band_step(t), int(t.size), vectors, in, t.reach());
              __builtin_memcpy(to, in, t.size * vectors * sizeof(Lanes));
            });
}

}  // namespace pdejet::PDEJET_TARGET
