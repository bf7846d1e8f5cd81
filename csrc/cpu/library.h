// Library terms from rows of jets: their weighted sums, the adjoint of those, and their Gram matrix.
// Terms are formed a vector of samples at a time, so the library matrix is never stored.
#pragma once

#include "../api.h"
#include "../math/terms.h"
#include "matmul.h"
#include "parallel.h"

namespace pdejet::PDEJET_TARGET {

inline constexpr std::int64_t kLibraryGrain = 32;  // Vectors of samples that are worth a thread.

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

// Calls f(k, factors, row, point, out) for each term in use at each vector of samples, and stores the `outputs` vectors
// that it has summed in `out`.
template <class T, class F>
void each_used_term(const Terms<T>& terms, const SparseMix<T>& mix, int outputs, T* result, const Launch& launch,
                    F&& f) {
  const Partition partition(ceil_div<std::int64_t>(terms.count, kLanes<T>), launch.threads, kLibraryGrain);
  const Scratch<Vec<T>> scratch(partition.parts, outputs);
  partition.run([&](int, int part, std::int64_t begin, std::int64_t end) {
    for (std::int64_t point = begin * kLanes<T>; point < end * kLanes<T>; point += kLanes<T>) {
      const std::int64_t left = terms.count - point;
      Vec<T>* out = scratch.zeroed(part);
      auto row = [&](int r) PDEJET_LAMBDA { return load(terms.rows + r * terms.count + point, left); };
      for (int k = 0; k < terms.terms; ++k)
        if (mix.begin(k) != mix.end(k)) f(k, terms.factors + std::int64_t(k) * terms.depth, row, point, out);
      for (int i = 0; i < outputs; ++i) store(result + i * terms.count + point, out[i], left);
    }
  });
}

template <class T>
void combine(const Terms<T>& terms, const T* weights, int sums, T* result, const Launch& launch) {
  const SparseMix<T> mix(weights, sums, terms.terms);
  each_used_term(terms, mix, sums, result, launch,
                 [&](int k, const std::int32_t* factors, auto& row, std::int64_t, Vec<T>* out) PDEJET_LAMBDA {
                   const Vec<T> value = term_value(splat(T(1)), factors, terms.depth, row);
                   for (auto* entry = mix.begin(k); entry != mix.end(k); ++entry)
                     out[entry->sum] += entry->weight * value;
                 });
}

template <class T>
void combine_backward(const Terms<T>& terms, const T* weights, int sums, const T* cotangent, T* gradient,
                      const Launch& launch) {
  const SparseMix<T> mix(weights, sums, terms.terms);
  each_used_term(terms, mix, terms.row_count, gradient, launch,
                 [&](int k, const std::int32_t* factors, auto& row, std::int64_t point, Vec<T>* out) PDEJET_LAMBDA {
                   Vec<T> pull{};
                   for (auto* entry = mix.begin(k); entry != mix.end(k); ++entry)
                     pull += entry->weight * load(cotangent + entry->sum * terms.count + point, terms.count - point);
                   term_backward(pull, factors, terms.depth, row,
                                 [&](int r, Vec<T> share) PDEJET_LAMBDA { out[r] += share; });
                 });
}

// Terms are multiplied out in float64 too, so that columns which are dependent stay so to the last place.
template <class T>
void gram(const Terms<T>& terms, double* result, const Launch& launch) {
  using Outer = OuterProducts<double, true>;
  using V = Vec<double>;
  constexpr int kStep = kLanes<double>, kColumns = 25;
  const std::int64_t size = terms.terms;
  const auto partition =
      Partition::fixed(ceil_div<std::int64_t>(terms.count, kStep), launch.threads, 2 * kLibraryGrain, 16);
  const Scratch<V> tiles(partition.workers, size * kColumns), rows(partition.workers, terms.row_count);
  const Scratch<V> sums(partition.parts, Outer::vectors(terms.terms, terms.terms));
  partition.run([&](int worker, int part, std::int64_t begin, std::int64_t end) {
    sums.zeroed(part);
    V *tile = tiles[worker], *row = rows[worker];
    for (; begin < end; begin += kColumns) {
      const int columns = int(smaller<std::int64_t>(kColumns, end - begin));
      for (int column = 0; column < columns; ++column) {
        const std::int64_t point = (begin + column) * kStep, left = terms.count - point;
        V present = splat(1.0);
        for (std::int64_t lane = left; lane < kStep; ++lane) present[lane] = 0;
        for (int r = 0; r < terms.row_count; ++r)
          row[r] = __builtin_convertvector((load<T, kStep>(terms.rows + r * terms.count + point, left)), V);
        for (std::int64_t k = 0; k < size; ++k)
          tile[k * columns + column] = term_value(present, terms.factors + k * terms.depth, terms.depth,
                                                  [&](int r) PDEJET_LAMBDA { return row[r]; });
      }
      const Stack<double> stack{tile, terms.terms, columns, 1, 0};
      Outer::add(stack, stack, sums[part]);
    }
  });
  for (std::int64_t i = 0; i < size * size; ++i) result[i] = 0;
  for (int part = 0; part < partition.parts; ++part)
    Outer::each(terms.terms, terms.terms, sums[part], [&](int i, int j, double sum) {
      if (j <= i) result[j * size + i] = result[i * size + j] += sum;
    });
}

}  // namespace pdejet::PDEJET_TARGET
