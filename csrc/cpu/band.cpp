// Least squares with banded normal equations. CMake compiles this file once for each instruction set.
#include "../api.h"
#include "parallel.h"

namespace pdejet::PDEJET_TARGET {
namespace {

constexpr double kLeastPivot = 1e-15;  // of its diagonal entry: less is rounding

inline void add(double* __restrict to, double times, const double* __restrict from, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) to[i] += times * from[i];
}

// band (size, width) holds H[i, i + k] at [i, k]. It becomes Lᵀ of H = L D Lᵀ, with 1 / D in place of its ones.
// An unknown whose pivot is lost to rounding is held at zero, since dividing by that pivot would spoil all later ones.
void factorise(double* band, std::int64_t size, int width, double ridge) {
  const Scratch<double> least(1, size);
  for (std::int64_t i = 0; i < size; ++i) least[0][i] = kLeastPivot * band[i * width];
  for (std::int64_t i = 0; i < size; ++i) {
    double* row = band + i * width;
    const double inverse = row[0] = row[0] + ridge > least[0][i] ? 1 / (row[0] + ridge) : 0;
    for (int k = 1; k < width && i + k < size; ++k)
      if (row[k] != 0) add(row + k * width, -row[k] * inverse, row + k, width - k);
    for (int k = 1; k < width; ++k) row[k] *= inverse;
  }
}

// sides (size, count) become H⁻¹ sides.
void substitute(const double* band, std::int64_t size, int width, double* sides, int count) {
  for (std::int64_t i = 0; i < size; ++i)
    for (int k = 1; k < width && i + k < size; ++k)
      if (band[i * width + k] != 0) add(sides + (i + k) * count, -band[i * width + k], sides + i * count, count);
  for (std::int64_t i = size; i--;) {
    for (int m = 0; m < count; ++m) sides[i * count + m] *= band[i * width];
    for (int k = 1; k < width && i + k < size; ++k)
      if (band[i * width + k] != 0) add(sides + i * count, -band[i * width + k], sides + (i + k) * count, count);
  }
}

// The band of H⁻¹ by Takahashi's recursion. Entry [i, j] is at inverse[i * (2 width − 1) + j − i].
void invert(const double* band, std::int64_t size, int width, double* inverse) {
  const std::int64_t stride = 2 * width - 1;
  for (std::int64_t i = size; i--;) {
    const double* row = band + i * width;
    double* inverse_row = inverse + i * stride;
    for (int k = 1; k < width && i + k < size; ++k)
      if (row[k] != 0) add(inverse_row + 1, -row[k], inverse_row + k * stride + 1 - k, width - 1);
    inverse_row[0] = row[0];
    for (int k = 1; k < width && i + k < size; ++k)
      inverse_row[0] -= row[k] * (inverse_row[k * stride - k] = inverse_row[k]);
  }
}

}  // namespace

void solve_banded(const Banded& p, double* solutions, double* residuals, double* leverages) {
  const int width = p.width, count = p.side_count;
  const std::int64_t stride = 2 * width - 1;
  const Scratch<double> bands(1, p.size * width), inverses(1, p.size * stride), sums(1, width);
  double *band = bands.zeroed(0), *inverse = inverses.zeroed(0) + width - 1, *sum = sums[0];
  for (std::int64_t i = 0; i < p.size * count; ++i) solutions[i] = 0;
  for (std::int64_t r = 0; r < p.count; ++r) {
    const double* row = p.rows + r * width;
    for (int k = 0; k < width; ++k) {
      if (row[k] == 0) continue;
      add(band + (p.firsts[r] + k) * width, row[k], row + k, width - k);
      add(solutions + (p.firsts[r] + k) * count, row[k], p.sides + r * count, count);
    }
  }
  factorise(band, p.size, width, p.ridge);
  substitute(band, p.size, width, solutions, count);
  invert(band, p.size, width, inverse);
  for (std::int64_t r = 0; r < p.count; ++r) {
    const double* row = p.rows + r * width;
    for (int m = 0; m < count; ++m) residuals[r * count + m] = p.sides[r * count + m];
    for (int k = 0; k < width; ++k) sum[k] = 0;
    for (int k = 0; k < width; ++k) {
      if (row[k] == 0) continue;
      add(residuals + r * count, -row[k], solutions + (p.firsts[r] + k) * count, count);
      add(sum, row[k], inverse + (p.firsts[r] + k) * stride - k, width);
    }
    leverages[r] = 0;
    for (int k = 0; k < width; ++k) leverages[r] += row[k] * sum[k];
  }
}

}  // namespace pdejet::PDEJET_TARGET
