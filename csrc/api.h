// What the bindings hand to a backend: pointers and shapes, with no framework in sight.
// Python owns every buffer, and has checked that each is dense and of the size given here.
#pragma once

#include <cstddef>
#include <cstdint>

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

// Regressions of columns of one Gram matrix on subsets of its columns.
struct Regressions {
  const double* gram;           // (terms, terms)
  const bool* masks;            // (count, terms)
  const std::int64_t* targets;  // (count)
  int terms;
  std::int64_t count;
  double ridge;
};

// Where to run: on `threads` threads, or on a device's stream. Device memory from `allocate` is valid for this call.
struct Launch {
  int threads, device;
  void* stream;
  void* (*allocate)(const void* owner, std::size_t bytes);
  const void* owner;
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
  void (*add_square)(const T* matrix, int rows, std::int64_t columns, T* lower, const Launch&);  // Null: use the BLAS.
};

struct Backend {
  const char* name;
  Kernels<float> f32;
  Kernels<double> f64;
  void (*solve)(const Regressions&, double* coefficients, double* residuals, const Launch&);
};

}  // namespace pdejet
