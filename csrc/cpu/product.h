// The product of two matrices, which skips the zeros outside a band. Torch's own keeps to one thread during a job, and
// to AVX2 on AMD's processors. Each entry is summed by one thread, so the bits do not depend on the thread count.
#pragma once

#include "square.h"

namespace pdejet::PDEJET_TARGET {

struct Span {
  int begin, end;
};

// What is left of [0, depth) without the places at either end where is_zero(k) holds.
template <class F>
PDEJET_INLINE Span nonzero_span(int depth, F&& is_zero) {
  Span span{0, depth};
  while (span.begin < span.end && is_zero(span.begin)) ++span.begin;
  while (span.begin < span.end && is_zero(span.end - 1)) --span.end;
  return span;
}

// The same for `count` runs of `depth` numbers, whose entry (i, k) is at[i * row_step + k * column_step].
template <class T>
Span nonzero_span(const Strided<T>& runs, int count, int depth) {
  return nonzero_span(depth, [&](int k) PDEJET_LAMBDA {
    for (int i = 0; i < count; ++i)
      if (runs.at[i * runs.row_step + k * runs.column_step] != 0) return false;
    return true;
  });
}

// Copies `width` columns of `depth` numbers to a panel. One of the matrix's steps is 1.
template <class T>
void pack_columns(const Strided<T>& matrix, int width, int depth, int vectors, Vec<T>* panel) {
  if (matrix.column_step != 1) return pack_panel(matrix.at, matrix.column_step, width, depth, vectors, panel);
  for (int k = 0; k < depth; ++k)
    for (int v = 0; v < vectors; ++v)
      *panel++ = load(matrix.at + k * matrix.row_step + v * kLanes<T>, width - v * kLanes<T>);
}

template <class T>
class BlockProduct {
 public:
  // A block of the right matrix stays in the second-level cache, and a few rows of the left one in the first.
  static constexpr int kPanels = 6, kWidth = kPanels * kPanelRows<T>, kDepth = 256, kHeight = 24;

  // `panels` has room for kPanels of this depth.
  BlockProduct(const Strided<T>& right, int width, int depth, Vec<T>* panels)
      : width_(width), depth_(depth), panels_(panels) {
    each_panel([&](int p, int columns, int vectors) {
      const T* corner = right.at + p * kPanelRows<T> * right.column_step;
      pack_columns<T>({corner, right.row_step, right.column_step}, columns, depth, vectors, panel(p));
      spans_[p] = nonzero_span<T>({reinterpret_cast<T*>(panel(p)), 1, vectors * kLanes<T>}, columns, depth);
    });
  }

  // Writes or adds the product with `height` rows, at most kHeight, to `out`.
  void apply(const Strided<T>& left, int height, bool is_added, T* out, std::int64_t step) const {
    const Span of_left = nonzero_span(left, height, depth_);
    each_panel([&](int p, int columns, int vectors) {
      const int begin = larger(of_left.begin, spans_[p].begin), depth = smaller(of_left.end, spans_[p].end) - begin;
      Vec<T> sums[kHeight * kPanelVectors];
      if (depth > 0)
        multiply<T>({left.at + begin * left.column_step, left.row_step, left.column_step}, panel(p) + begin * vectors,
                    height, depth, vectors, sums);
      else if (is_added)
        return;
      for (int i = 0; i < height; ++i)
        for (int v = 0; v < vectors; ++v) {
          T* to = out + i * step + p * kPanelRows<T> + v * kLanes<T>;
          const int available = columns - v * kLanes<T>;
          const Vec<T> sum = depth > 0 ? sums[i * vectors + v] : Vec<T>{};
          store(to, is_added ? load(to, available) + sum : sum, available);
        }
    });
  }

 private:
  Vec<T>* panel(int p) const { return panels_ + p * panel_size<T>(depth_); }

  template <class F>
  PDEJET_INLINE void each_panel(F&& f) const {
    for (int p = 0; p * kPanelRows<T> < width_; ++p) {
      const int columns = smaller(kPanelRows<T>, width_ - p * kPanelRows<T>);
      f(p, columns, ceil_div(columns, kLanes<T>));
    }
  }

  int width_, depth_;
  Vec<T>* panels_;
  Span spans_[kPanels];
};

template <class T>
void product(const MatrixProduct<T>& job, const Launch& launch) {
  using Block = BlockProduct<T>;
  const std::int64_t strips = ceil_div<std::int64_t>(job.rows, Block::kHeight);
  const std::int64_t blocks = ceil_div<std::int64_t>(job.columns, Block::kWidth), items = job.count * blocks * strips;
  const std::int64_t work = job.count * job.rows * job.inner * ceil_div<std::int64_t>(job.columns, kLanes<T>);
  const Partition partition(items, int(smaller<std::int64_t>(launch.threads, 1 + work / kWorkPerWorker)), 1, 16);
  const int most_depth = int(smaller<std::int64_t>(Block::kDepth, job.inner));
  const Scratch<Vec<T>> panels(partition.workers, Block::kPanels * panel_size<T>(most_depth));
  const auto corner = [](const Matrices<T>& of, std::int64_t which, std::int64_t row, std::int64_t column) {
    return Strided<T>{of.at + which * of.step + row * of.row_step + column * of.column_step, of.row_step,
                      of.column_step};
  };
  partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
    for (std::int64_t stop; begin < end; begin = stop) {
      stop = smaller(end, (begin / strips + 1) * strips);
      const std::int64_t which = begin / strips / blocks, column = begin / strips % blocks * Block::kWidth;
      const int width = int(smaller<std::int64_t>(Block::kWidth, job.columns - column));
      for (std::int64_t k = 0; k == 0 || k < job.inner; k += Block::kDepth) {
        const int depth = int(smaller<std::int64_t>(Block::kDepth, job.inner - k));
        const Block block(corner(job.right, which, k, column), width, depth, panels[worker]);
        for (std::int64_t item = begin; item < stop; ++item) {
          const std::int64_t row = item % strips * Block::kHeight;
          block.apply(corner(job.left, which, row, k), int(smaller<std::int64_t>(Block::kHeight, job.rows - row)),
                      job.is_added || k, job.out + which * job.out_step + row * job.out_row_step + column,
                      job.out_row_step);
        }
      }
    }
  });
}

}  // namespace pdejet::PDEJET_TARGET
