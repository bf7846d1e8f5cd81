// Library terms, their Gram matrix and the batched solve.
//
// Index tables are on the device, where the host cannot check them without waiting. An index out of range is never
// followed, and gives NaN.
#pragma once

#include "../math/least_squares.h"
#include "../math/terms.h"
#include "memory.cuh"

namespace pdejet::PDEJET_TARGET {

template <class V, class T>
__device__ auto rows_at(const Terms<T>& terms, std::int64_t point) {
  return [&terms, point](int r) { return r < terms.row_count ? V(terms.rows[r * terms.count + point]) : V(NAN); };
}

// A thread takes one sum at one point.
template <class T>
__global__ void combine_kernel(Terms<T> terms, const T* mix, int sums, T* out) {
  across_grid(sums * terms.count, [&](std::int64_t i) {
    const T* weights = mix + i / terms.count * terms.terms;
    const auto row = rows_at<T>(terms, i % terms.count);
    T total = 0;
    for (std::int64_t k = 0; k < terms.terms; ++k)
      if (weights[k] != 0) total += term_value(weights[k], terms.factors + k * terms.depth, terms.depth, row);
    out[i] = total;
  });
}

// A thread takes all rows at one point.
template <class T>
__global__ void combine_backward_kernel(Terms<T> terms, const T* mix, int sums, const T* cotangent, T* gradient) {
  across_grid(terms.count, [&](std::int64_t point) {
    for (int r = 0; r < terms.row_count; ++r) gradient[r * terms.count + point] = 0;
    for (std::int64_t k = 0; k < terms.terms; ++k) {
      T pull = 0;
      bool used = false;
      for (std::int64_t s = 0; s < sums; ++s) {
        if (const T weight = mix[s * terms.terms + k]; weight != 0) {
          pull += weight * cotangent[s * terms.count + point];
          used = true;
        }
      }
      if (!used) continue;
      term_backward(pull, terms.factors + k * terms.depth, terms.depth, rows_at<T>(terms, point), [&](int r, T share) {
        if (r < terms.row_count) gradient[r * terms.count + point] += share;
      });
    }
  });
}

// values: the terms at a tile of `span` points, as (terms, span + 1). partials: (blocks, terms, terms).
template <class T>
__global__ void gram_kernel(Terms<T> terms, int span, BlockArray<double> values, double* partials) {
  const std::int64_t size = terms.terms;
  double* tile = values.get();
  partials += blockIdx.x * size * size;
  across_block(size * size, [&](std::int64_t i) { partials[i] = 0; });
  for (std::int64_t first = std::int64_t(blockIdx.x) * span; first < terms.count;
       first += std::int64_t(gridDim.x) * span) {
    across_block(size * span, [&](std::int64_t i) {
      const std::int64_t k = i / span, point = first + i % span;
      tile[i + k] = point < terms.count
                        ? term_value(1.0, terms.factors + k * terms.depth, terms.depth, rows_at<double>(terms, point))
                        : 0;
    });
    __syncthreads();
    across_block(size * size, [&](std::int64_t i) {
      const double *x = tile + i / size * (span + 1), *y = tile + i % size * (span + 1);
      double total = 0;
      for (int p = 0; p < span; ++p) total += x[p] * y[p];
      partials[i] += total;
    });
    __syncthreads();
  }
}

// A thread takes one problem. work: for each thread, solve_one's workspace and then its column numbers.
template <class Real>
__global__ void solve_kernel(Regressions problem, BlockArray<Real> work, Real* coefficients, Real* residuals) {
  Real* thread_work = work.get() + threadIdx.x * (work.size / blockDim.x);
  int* columns = reinterpret_cast<int*>(thread_work + solve_workspace(problem.terms));
  across_grid(problem.count, [&](std::int64_t i) {
    Real* found = coefficients + i * problem.terms;
    if (problem.targets[i] >= 0 && problem.targets[i] < problem.terms) {
      residuals[i] = solve_one(problem, i, thread_work, columns, found);
    } else {
      for (int k = 0; k < problem.terms; ++k) found[k] = NAN;
      residuals[i] = NAN;
    }
  });
}

// One thread for each of `items`.
template <class Kernel, class... Arguments>
void run_flat(const Launch& launch, Kernel kernel, std::int64_t items, Arguments... arguments) {
  if (!items) return;
  const Device device(launch);
  const std::int64_t blocks =
      smaller<std::int64_t>(ceil_div<std::int64_t>(items, kThreads), 16 * device.multiprocessors());
  device.run(kernel, int(blocks), kThreads, 0, arguments...);
}

template <class T>
void combine(const Terms<T>& terms, const T* mix, int sums, T* out, const Launch& launch) {
  run_flat(launch, combine_kernel<T>, sums * terms.count, terms, mix, sums, out);
}

template <class T>
void combine_backward(const Terms<T>& terms, const T* mix, int sums, const T* cotangent, T* gradient,
                      const Launch& launch) {
  run_flat(launch, combine_backward_kernel<T>, terms.count, terms, mix, sums, cotangent, gradient);
}

template <class T>
void gram(const Terms<T>& terms, double* out, const Launch& launch) {
  const std::int64_t size = terms.terms;
  if (!size) return;
  const Device device(launch);
  const int span = size <= kWarp ? kThreads : kWarp;
  const int blocks = resident_blocks(device, ceil_div<std::int64_t>(terms.count, span), 8 * size * (size + span));
  const BlockArray<double> values(device, launch, blocks, size * (span + 1));
  double* partials = allocate<double>(launch, blocks * size * size);
  device.run(gram_kernel<T>, blocks, kThreads, values.shared_bytes(), terms, span, values, partials);
  join(device, partials, blocks, size * size, out);
}

inline void solve(const Regressions& problem, double* coefficients, double* residuals, const Launch& launch) {
  if (!problem.count) return;
  const Device device(launch);
  const int threads = int(smaller<std::int64_t>(problem.count, kWarp));
  const std::int64_t size = threads * ((solve_workspace(problem.terms) + problem.terms) | 1);
  const int blocks = resident_blocks(device, ceil_div<std::int64_t>(problem.count, threads), 8 * size);
  const BlockArray<double> work(device, launch, blocks, size);
  device.run(solve_kernel<double>, blocks, threads, work.shared_bytes(), problem, work, coefficients, residuals);
}

}  // namespace pdejet::PDEJET_TARGET
