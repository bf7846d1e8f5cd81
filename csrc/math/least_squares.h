// One masked least-squares problem, by Cholesky factorisation with diagonal pivoting.
#pragma once

#include <math.h>

#include "../api.h"
#include "portable.h"

namespace pdejet::PDEJET_TARGET {

// A unit column is dependent when less than this share of its square is left by the columns already taken.
inline constexpr double kDependent = 1e-12;

PDEJET_INLINE std::int64_t solve_workspace(int terms) { return std::int64_t(terms) * (terms + 3); }

// Several running sums let the compiler use vectors, and keep each addition from waiting for the last.
PDEJET_INLINE double dot(const double* a, const double* b, int length) {
  constexpr int kSums = 8;
  double sums[kSums] = {}, total = 0;
  int j = 0;
  for (; j + kSums <= length; j += kSums)
    for (int i = 0; i < kSums; ++i) sums[i] += a[j + i] * b[j + i];
  for (; j < length; ++j) total += a[j] * b[j];
  for (double sum : sums) total += sum;
  return total;
}

// Minimises |target - columns c|^2 + ridge * sum_k |column_k|^2 c_k^2, and returns the minimum. Zero and dependent
// columns get c = 0. `work` holds solve_workspace(terms) numbers and `columns` holds `terms`.
PDEJET_INLINE double solve_one(const Regressions& problem, std::int64_t which, double* work, int* columns,
                               double* coefficients) {
  const std::int64_t terms = problem.terms, target = problem.targets[which];
  auto gram = [&](std::int64_t i, std::int64_t j) { return problem.gram[i * terms + j]; };
  // By column number: 1 / norm, the unexplained square, the projected target, and a row of the factor.
  double *unit = work, *left = work + terms, *projected = work + 2 * terms, *factor = work + 3 * terms;

  int active = 0;
  double poison = 0 * gram(target, target);  // NaN if any entry in use is not finite
  for (int k = 0; k < terms; ++k) {
    coefficients[k] = 0;
    if (!problem.masks[which * terms + k]) continue;
    poison += 0 * gram(k, k) + 0 * gram(k, target);
    if (!(gram(k, k) > 0)) continue;
    columns[active++] = k;
    unit[k] = 1 / sqrt(gram(k, k));
    left[k] = 1 + problem.ridge;
    projected[k] = gram(k, target) * unit[k];
  }

  double residual = gram(target, target);
  int rank = 0;
  for (; rank < active; ++rank) {
    int best = rank;
    for (int i = rank + 1; i < active; ++i)
      if (left[columns[i]] > left[columns[best]]) best = i;
    const int pivot = columns[best];
    if (!(left[pivot] > kDependent)) break;
    for (int i = best; i > rank; --i) columns[i] = columns[i - 1];  // Ties keep going to the earlier column.
    columns[rank] = pivot;
    double* pivot_row = factor + pivot * terms;
    const double inverse = pivot_row[rank] = 1 / sqrt(left[pivot]);
    projected[pivot] *= inverse;
    residual -= projected[pivot] * projected[pivot];
    for (int i = rank + 1; i < active; ++i) {
      const int k = columns[i];
      double* row = factor + k * terms;
      double entry = gram(pivot, k) * unit[pivot] * unit[k] - dot(row, pivot_row, rank);
      row[rank] = entry *= inverse;
      left[k] -= entry * entry;
      projected[k] -= entry * projected[pivot];
    }
  }

  for (int i = rank - 1; i >= 0; --i) {
    const int k = columns[i];
    const double* row = factor + k * terms;
    const double value = projected[k] * row[i];
    for (int j = 0; j < i; ++j) projected[columns[j]] -= row[j] * value;
    coefficients[k] = value * unit[k];
  }
  for (int k = 0; k < terms; ++k)
    if (problem.masks[which * terms + k]) coefficients[k] += poison;
  return (residual < 0 ? 0 : residual) + poison;
}

}  // namespace pdejet::PDEJET_TARGET
