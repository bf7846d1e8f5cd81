// What the bindings hand to a backend: pointers and shapes, with no framework in sight.
// Python owns every buffer, and has checked that each is dense and of the size given here.
#pragma once

#include <cstddef>
#include <cstdint>

#include "integration.h"

namespace pdejet {

inline constexpr int kMaxAxes = 4;
inline constexpr int kMaxOrder = 12;
inline constexpr int kMaxChannels = 128;
inline constexpr int kMaxProducts = 2048;

enum class Activation { kTanh, kSine };

// A downward-closed set of multi-indices, each after all those below it. Unused axes hold 0.
struct Orders {
  int channels = 0;
  int of[kMaxChannels][kMaxAxes] = {};
};

// A perceptron and the points at which to evaluate it.
template <class T>
struct Network {
  const T* points;    // (count, widths[0])
  const T* weights;   // for each layer, its (outputs, inputs) matrix and then its bias
  const int* widths;  // (layers + 1)
  int layers;
  std::int64_t count;
  Activation activation;
  const Orders* orders;
  void* record;  // Null, or `record_bytes` on a 64-byte boundary, which `jets` fills and `jets_backward` then reads.
};

// Networks of one shape, each with its own weights and its own run of the points.
template <class T>
struct Patches {
  Network<T> all;              // with weights (count, weight_count), and the points of every patch
  const std::int64_t* starts;  // (count + 1): where each patch's points begin
  const bool* sine;            // (count): its activation
  const bool* active;          // (count): the others are skipped, and get zeros
  int count, weight_count;
};

// Residuals at those points, linearised, and the columns whose products with their Jacobians are wanted too.
template <class T>
struct Slopes {
  const T* by_jets;  // (residuals, outputs, channels, points)
  const T* columns;  // (column_count, points)
  int residuals, column_count;
};

// Square matrices of which only the lower triangles are read.
template <class T>
struct Triangles {
  const T* at;  // (count, size, size)
  int count, size;
};

// Entry (i, j) of matrix m is at[m * step + i * row_step + j * column_step].
template <class T>
struct Matrices {
  const T* at;
  std::int64_t step, row_step, column_step;
};

// `count` products of (rows, inner) and (inner, columns). The right one's rows or columns are dense.
template <class T>
struct MatrixProduct {
  Matrices<T> left, right;
  T* out;
  std::int64_t out_step, out_row_step, count, rows, inner, columns;
  bool is_added;
};

// Terms, each a product of rows of one matrix.
template <class T>
struct Terms {
  const T* rows;                // (row_count, count)
  const std::int32_t* factors;  // (terms, depth): row numbers, padded with -1
  int row_count;
  int terms;
  int depth;
  std::int64_t count;
};

// Residuals that are sums of terms. The first rows of those are a network's jets, scaled and shifted, and `terms.rows`
// holds only the others, which are constants.
struct ResidualBlock {
  Patches<float> patches;
  Terms<double> terms;
  const double* conversions;  // (patches, 2, jets): the gains and the offsets
  const double* mix;          // (count, terms)
  const float* slopes;        // (count, jets, points): each residual's derivative by the jets, for `Chords`
  int count;
};

// The cost  Σ residuals² + decay |weights − anchor|²  of each patch, linearised at its blocks' weights.
struct Chords {
  const ResidualBlock* blocks;
  int block_count;
  Triangles<float> factors;  // of the curvature, with ...
  const float* added;        // ... this damping (patches, weights) on its diagonal
  const float* anchor;       // (weights)
  const float* decays;       // (patches)
  const double* enough;      // (patches): the cost at which to stop
  int rounds;
  double ridge;  // of Anderson's mixing
};

// Regressions of columns of one Gram matrix on subsets of its columns.
struct Regressions {
  const double* gram;           // (terms, terms)
  const bool* masks;            // (count, terms)
  const std::int64_t* targets;  // (count)
  int terms;
  std::int64_t count;
  double ridge;
};

// Least-squares problems on one matrix, each of whose rows is zero outside a run of `width` columns.
struct Banded {
  const double* rows;          // (count, width)
  const std::int64_t* firsts;  // (count): the column at which each run begins
  const double* sides;         // (count, side_count)
  std::int64_t count, size;    // of rows and of columns
  int width, side_count;
  double ridge;
};

// Points of a tensor product of B-splines. Its coefficients are (outer functions, inner functions, fields).
struct SplinePoints {
  const double *outer, *inner;  // (count, orders, functions): the derivatives of those that are not zero there
  const std::int32_t* orders;   // (channels, 2): the outer and the inner order of each jet
  std::int64_t count;
  int outer_orders, inner_orders, height, width, channels, fields;
};

// The unknowns of a mesh, `stride` to a line. A row of a matrix by them is zero outside a tile: `height` runs of
// `width` unknowns, a line apart.
struct Tiling {
  std::int64_t size;
  int stride, height, width;

  // A symmetric matrix is a *stencil* (size, height, run()). Entry [i, d, k] is at row i and column
  // i − d · stride + k − (width − 1). Each run ends in zeros, so that it can be added to in whole vectors.
  constexpr int run() const { return width - 1 + (width + 7) / 8 * 8; }

  // Its Cholesky factor is a *band* (size, reach() + 2 kMargin), whose diagonal is column reach() + kMargin.
  static constexpr int kMargin = 24;
  constexpr int reach() const { return (height - 1) * stride + width - 1; }
};

struct Tiles {
  Tiling tiling;
  const double* rows;          // (count, height, width)
  const std::int64_t* firsts;  // (count): the unknown at which each tile begins
  std::int64_t count;
};

// Where to run: on `threads` threads, or on a device's stream. Device memory from `allocate` is valid for this call.
struct Launch {
  int threads, device;
  void* stream;
  void* (*allocate)(const void* owner, std::size_t bytes);
  const void* owner;
};

// All patches in one call, over threads. A GPU has none of these: it launches `Kernels`, and torch's batched solvers.
template <class T>
struct PatchKernels {
  void (*jets)(const Patches<T>&, T* jets, const Launch&);
  void (*backward)(const Patches<T>&, const T* cotangent, T* gradients, const Launch&);
  void (*curvature)(const Patches<T>&, const Slopes<T>&, const T* start, T* lower, T* coupling, const Launch&);
  void (*cholesky)(const Triangles<T>&, const T* diagonals, T* factors, const Launch&);
  void (*substitute)(const Triangles<T>&, const T* sides, int rows, bool transposed, T* out, const Launch&);
  void (*inverse_trace)(const Triangles<T>& factors, const T* lower, double* traces, const Launch&);
};

// jets and their cotangents are (outputs, channels, count); mix is (sums, terms); sums are (sums, count).
template <class T>
struct Kernels {
  std::size_t (*record_bytes)(const Network<T>&);  // 0 where recomputing the activations is quicker
  void (*jets)(const Network<T>&, T* jets, const Launch&);
  void (*jets_backward)(const Network<T>&, const T* cotangent, T* gradient, const Launch&);
  void (*jets_jacobian)(const Network<T>&, const T* cotangent, T* jacobian, const Launch&);
  void (*combine)(const Terms<T>&, const T* mix, int sums, T* out, const Launch&);
  void (*combine_backward)(const Terms<T>&, const T* mix, int sums, const T* cotangent, T* gradient, const Launch&);
  void (*gram)(const Terms<T>&, double* gram, const Launch&);
  // The rest are null on a GPU, where torch's BLAS serves.
  void (*add_square)(const T* matrix, int rows, std::int64_t columns, T* lower, const Launch&);
  void (*product)(const MatrixProduct<T>&, const Launch&);
  const PatchKernels<T>* patches;
};

// Least squares on splines in two dimensions, on the CPU. Sides and products are (rows, count).
struct SplineKernels {
  void (*basis)(const double* knots, int functions, int degree, const double* points, std::int64_t count, int orders,
                std::int64_t* firsts, double* values);
  void (*jets)(const SplinePoints&, const std::int64_t* firsts, const double* coefficients, int stride, double* jets,
               int threads);
  void (*rows)(const SplinePoints&, const double* slopes, int equations, double* rows, int threads);
  void (*add_square)(const Tiles&, double* stencil, int threads);
  void (*product)(const Tiles&, bool transposed, const double* sides, int count, double* out, int threads);
  void (*stencil_product)(const Tiling&, const double* stencil, const double* sides, int count, double* out,
                          int threads);
  void (*cholesky)(const Tiling&, const double* stencil, double* band, int threads);
  void (*solve)(const Tiling&, const double* band, const double* sides, int count, double* out, int threads);
};

struct Backend {
  const char* name;
  Kernels<float> f32;
  Kernels<double> f64;
  void (*solve)(const Regressions&, double* coefficients, double* residuals, const Launch&);
  // Null on a GPU: it is one long recursion. solutions are (size, side_count), and residuals are like the sides.
  void (*solve_banded)(const Banded&, double* solutions, double* residuals, double* leverages);
  const SplineKernels* splines;  // Null on a GPU, as are the rest.
  Integrate integrate;
  void (*patch_residuals)(const ResidualBlock&, double* residuals, const Launch&);
  void (*patch_chords)(const Chords&, float* weights, double* costs, const Launch&);
};

}  // namespace pdejet
