// Library terms from rows of jets: their weighted sums, the adjoint of those, and their Gram matrix.
// Terms are formed a few vectors of samples at a time, so the library matrix is never stored.
#pragma once

#include <algorithm>

#include "../api.h"
#include "../math/terms.h"
#include "matmul.h"
#include "pack.h"
#include "parallel.h"

namespace pdejet::PDEJET_TARGET {

template <class T>
using Samples = Pack<T, 4>;
inline constexpr std::int64_t kLibraryGrain = 8;  // So many of those are worth a thread.

// The nonzero entries of a (sums, terms) matrix, term by term.
template <class T>
class SparseMix {
 public:
  struct Entry {
    int sum;
    T weight;
  };

  SparseMix(const T* mix, int sums, int terms) : entries_(1, std::int64_t(sums) * terms), start_(1, terms + 1) {
    std::int64_t count = 0;
    for (int k = 0; k < terms; ++k) {
      start_[0][k] = count;
      for (int s = 0; s < sums; ++s)
        if (T weight = mix[std::int64_t(s) * terms + k]; weight != 0) entries_[0][count++] = {s, weight};
    }
    start_[0][terms] = count;
  }

  const Entry* begin(int term) const { return entries_[0] + start_[0][term]; }
  const Entry* end(int term) const { return begin(term + 1); }

 private:
  Scratch<Entry> entries_;
  Scratch<std::int64_t> start_;
};

// Reads every row at the samples from `point` on.
template <class To, class T>
PDEJET_INLINE void read_rows(const T* from, int rows, std::int64_t count, std::int64_t point, To* to) {
  for (int r = 0; r < rows; ++r) to[r] = To::read(from + r * count + point, count - point);
}

// Calls f(k, factors, row, extra, out) for each term in use at each pack of samples, and stores the `outputs` packs
// that it has summed in `out`. `extra` holds the `extra_rows` rows of `extras` there.
template <class T, class F>
void each_used_term(const Terms<T>& terms, const SparseMix<T>& mix, const T* extras, int extra_rows, int outputs,
                    T* result, const Launch& launch, F&& f) {
  using P = Samples<T>;
  const Partition partition(ceil_div<std::int64_t>(terms.count, P::kSamples), launch.threads, kLibraryGrain);
  const Scratch<P> inputs(partition.parts, terms.row_count + extra_rows), sums(partition.parts, outputs);
  partition.run([&](int, int part, std::int64_t begin, std::int64_t end) {
    P *rows = inputs[part], *extra = rows + terms.row_count;
    const auto row = [&](int r) PDEJET_LAMBDA { return rows[r]; };
    for (std::int64_t point = begin * P::kSamples; point < end * P::kSamples; point += P::kSamples) {
      P* out = sums.zeroed(part);
      read_rows(terms.rows, terms.row_count, terms.count, point, rows);
      read_rows(extras, extra_rows, terms.count, point, extra);
      for (int k = 0; k < terms.terms; ++k)
        if (mix.begin(k) != mix.end(k)) f(k, terms.factors + std::int64_t(k) * terms.depth, row, extra, out);
      for (int i = 0; i < outputs; ++i) out[i].write(result + i * terms.count + point, terms.count - point);
    }
  });
}

template <class T>
void combine(const Terms<T>& terms, const T* weights, int sums, T* result, const Launch& launch) {
  using P = Samples<T>;
  const SparseMix<T> mix(weights, sums, terms.terms);
  each_used_term<T>(terms, mix, nullptr, 0, sums, result, launch,
                    [&](int k, const std::int32_t* factors, auto& row, const P*, P* out) PDEJET_LAMBDA {
                      const P ones = P::made([](int) PDEJET_LAMBDA { return splat(T(1)); });
                      const P value = term_value(ones, factors, terms.depth, row);
                      for (auto* entry = mix.begin(k); entry != mix.end(k); ++entry)
                        out[entry->sum] += entry->weight * value;
                    });
}

template <class T>
void combine_backward(const Terms<T>& terms, const T* weights, int sums, const T* cotangent, T* gradient,
                      const Launch& launch) {
  using P = Samples<T>;
  const SparseMix<T> mix(weights, sums, terms.terms);
  each_used_term(terms, mix, cotangent, sums, terms.row_count, gradient, launch,
                 [&](int k, const std::int32_t* factors, auto& row, const P* pulls, P* out) PDEJET_LAMBDA {
                   P pull{};
                   for (auto* entry = mix.begin(k); entry != mix.end(k); ++entry)
                     pull += entry->weight * pulls[entry->sum];
                   term_backward(pull, factors, terms.depth, row,
                                 [&](int r, const P& share) PDEJET_LAMBDA { out[r] += share; });
                 });
}

// Terms are multiplied out in float64 too, so that columns which are dependent stay so to the last place.
template <class T>
void gram(const Terms<T>& terms, double* result, const Launch& launch) {
  using Outer = OuterProducts<double, true>;
  using P = Pack<double, 5>;  // With an odd length, a tile's rows spread over all of the cache.
  constexpr int kPacks = 5, kPackVectors = P::kSamples / kLanes<double>;
  const std::int64_t size = terms.terms;
  const auto partition =
      Partition::fixed(ceil_div<std::int64_t>(terms.count, P::kSamples), launch.threads, 2 * kLibraryGrain, 16);
  const Scratch<P> tiles(partition.workers, size * kPacks), rows(partition.workers, terms.row_count);
  const Scratch<Vec<double>> sums(partition.parts, Outer::vectors(terms.terms, terms.terms));
  partition.run([&](int worker, int part, std::int64_t begin, std::int64_t end) {
    sums.zeroed(part);
    P *tile = tiles[worker], *row = rows[worker];
    for (; begin < end; begin += kPacks) {
      const int packs = int(smaller<std::int64_t>(kPacks, end - begin));
      for (int pack = 0; pack < packs; ++pack) {
        const std::int64_t point = (begin + pack) * P::kSamples;
        double ones[P::kSamples];
        std::fill_n(ones, P::kSamples, 1.0);
        const P present = P::read(ones, terms.count - point);
        read_rows(terms.rows, terms.row_count, terms.count, point, row);
        for (std::int64_t k = 0; k < size; ++k)
          tile[k * packs + pack] = term_value(present, terms.factors + k * terms.depth, terms.depth,
                                              [&](int r) PDEJET_LAMBDA { return row[r]; });
      }
      const Stack<double> stack{tile->of, terms.terms, packs * kPackVectors, 1, 0};
      Outer::add(stack, stack, sums[part]);
    }
  });
  for (std::int64_t v = 0; v < Outer::vectors(terms.terms, terms.terms); ++v)
    for (int part = 1; part < partition.parts; ++part) sums[0][v] += sums[part][v];
  Outer::each(terms.terms, terms.terms, sums[0], [&](int i, int j, double sum) {
    if (j <= i) result[j * size + i] = result[i * size + j] = sum;
  });
}

}  // namespace pdejet::PDEJET_TARGET
