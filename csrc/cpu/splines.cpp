// Tensor products of B-splines: their values, and the rows of linear equations in them. CMake compiles this file once
// for each instruction set.
#include "tiles.h"

namespace pdejet::PDEJET_TARGET {
namespace {

constexpr std::int64_t kPointsPerWorker = 1024;

// Cox and de Boor's recursion, whose lower degrees also give the derivatives.
void basis(const double* knots, int functions, int degree, const double* points, std::int64_t count, int orders,
           std::int64_t* firsts, double* values) {
  const Scratch<double> inverses(degree + 1, functions + 1);  // Of the distance between knots that are so far apart.
  for (int p = 1; p <= degree; ++p)
    for (int i = 0; i <= functions; ++i) inverses[p][i] = knots[i + p] > knots[i] ? 1 / (knots[i + p] - knots[i]) : 0;
  for (std::int64_t n = 0; n < count; ++n) {
    const double x = points[n];
    int piece = degree;
    for (int left = functions - degree; left > 1; left -= left / 2)
      piece += knots[piece + left / 2] <= x ? left / 2 : 0;
    firsts[n] = piece - degree;
    double* out = values + n * orders * (degree + 1);
    for (int order = 0; order < orders; ++order) {
      double* row = out + order * (degree + 1);
      row[0] = order <= degree;
      for (int p = 1; p <= degree; ++p) {
        double carry = 0;
        for (int j = 0; j < p; ++j) {
          const int i = piece - p + 1 + j;
          const double share = row[j] * inverses[p][i];
          const bool is_derivative = p > degree - order;
          row[j] = carry + (is_derivative ? -p : knots[i + p] - x) * share;
          carry = (is_derivative ? p : x - knots[i]) * share;
        }
        row[p] = carry;
      }
    }
  }
}

const double* outer_at(const SplinePoints& s, std::int64_t point, int channel) {
  return s.outer + (point * s.outer_orders + s.orders[2 * channel]) * s.height;
}

const double* inner_at(const SplinePoints& s, std::int64_t point, int channel) {
  return s.inner + (point * s.inner_orders + s.orders[2 * channel + 1]) * s.width;
}

// jets are (fields, channels, points).
void jets(const SplinePoints& s, const std::int64_t* firsts, const double* coefficients, int stride, double* out,
          int threads) {
  Partition(s.count, threads, kPointsPerWorker).run([&](int, int, std::int64_t begin, std::int64_t end) {
    for (std::int64_t point = begin; point < end; ++point)
      for (int f = 0; f < s.fields; ++f)
        for (int channel = 0; channel < s.channels; ++channel) {
          const double *outer = outer_at(s, point, channel), *inner = inner_at(s, point, channel);
          double sum = 0;
          for (int r = 0; r < s.height; ++r) {
            const double* line = coefficients + firsts[point] + std::int64_t(r) * stride + f;
            double part = 0;
            for (int j = 0; j < s.width; ++j) part += inner[j] * line[j * s.fields];
            sum += outer[r] * part;
          }
          out[(f * s.channels + channel) * s.count + point] = sum;
        }
  });
}

// From slopes (equations, fields, channels, points) by the jets to rows (points, equations, height, width · fields).
// The channels of one outer order are summed along the inner axis first.
void rows(const SplinePoints& s, const double* slopes, int equations, double* out, int threads) {
  const int run = s.width * s.fields, vectors = ceil_div(run, kLanes<double>);
  const Partition partition(s.count, threads, kPointsPerWorker);
  const Scratch<Vec<double>> scratch(partition.workers, s.outer_orders * vectors);
  partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
    for (std::int64_t point = begin; point < end; ++point)
      for (int e = 0; e < equations; ++e) {
        Vec<double>* lines = scratch.zeroed(worker);
        for (int f = 0; f < s.fields; ++f)
          for (int channel = 0; channel < s.channels; ++channel) {
            const double slope = slopes[((e * s.fields + f) * s.channels + channel) * s.count + point];
            const double* inner = inner_at(s, point, channel);
            double* line = reinterpret_cast<double*>(lines + s.orders[2 * channel] * vectors) + f;
            for (int j = 0; slope != 0 && j < s.width; ++j) line[j * s.fields] += slope * inner[j];
          }
        const double* outer = s.outer + point * s.outer_orders * s.height;
        double* row = out + (point * equations + e) * s.height * run;
        // Whole vectors spill into the runs that are written next, if there is room before the worker's last one.
        const std::int64_t room = ((end - point) * equations - e) * s.height * run;
        for (int r = 0; r < s.height; ++r)
          for (int v = 0; v < vectors; ++v) {
            Vec<double> sum{};
            for (int n = 0; n < s.outer_orders; ++n) sum += outer[n * s.height + r] * lines[n * vectors + v];
            const int at = r * run + v * kLanes<double>;
            store(row + at, sum, room - at);
          }
      }
  });
}

}  // namespace

extern const SplineKernels kSplineKernels = {basis,           jets,          rows,      add_tile_square, tile_product,
                                             stencil_product, band_cholesky, band_solve};

}  // namespace pdejet::PDEJET_TARGET
