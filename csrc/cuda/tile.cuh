// A tile of 32 points inside one block. A thread owns one point (its lane) and a few neurons (by its warp).
//
// A *level* holds a layer's jets as (neurons, channels, 32), with one more number after each neuron, so that threads
// which read the same place of different neurons meet different banks.
#pragma once

#include "../math/activations.h"
#include "memory.cuh"

namespace pdejet::PDEJET_TARGET {

inline constexpr int kInlineLevels = 32;
inline constexpr int kMostWarps = 8;
inline constexpr int kPanelDepth = 32;

template <class T>
inline constexpr int kOwnRows = 32 / sizeof(T);

struct DeviceMath {
  static __device__ float tanh(float x) { return ::tanhf(x); }
  static __device__ double tanh(double x) { return ::tanh(x); }
  static __device__ void sincos(float x, float& sine, float& cosine) { ::sincosf(x, &sine, &cosine); }
  static __device__ void sincos(double x, double& sine, double& cosine) { ::sincos(x, &sine, &cosine); }
};

// A Network as a kernel argument.
template <class T>
struct Plan {
  const T *points, *weights;
  const Algebra<T>* tables;  // for sets of derivatives that are not unrolled
  const int* deep_widths;    // for more levels than fit below
  int widths[kInlineLevels];
  int slope_axis[kMaxChannels];  // the axis of which a channel is the first derivative, or -1
  T factorials[kMaxChannels];
  std::int64_t count, weight_count, neurons;
  int layers, channels, widest;
  bool sine;

  PDEJET_INLINE int width(int level) const { return deep_widths ? deep_widths[level] : widths[level]; }
  PDEJET_INLINE int stride() const { return channels * kWarp + 1; }
  PDEJET_INLINE std::int64_t level_size() const { return std::int64_t(widest) * stride(); }
  PDEJET_INLINE std::int64_t matrix_size(int l) const { return std::int64_t(width(l)) * width(l + 1); }
  PDEJET_INLINE std::int64_t layer_size(int l) const { return matrix_size(l) + width(l + 1); }
  PDEJET_INLINE std::int64_t tiles() const { return ceil_div<std::int64_t>(count, kWarp); }

  int threads() const { return kWarp * smaller(kMostWarps, ceil_div(widest, kOwnRows<T>)); }
  std::size_t panel_bytes() const { return kPanelDepth * (threads() / kWarp) * kOwnRows<T> * sizeof(T); }
};

template <class T, class Rules>
struct Tile {
  static constexpr int kRows = kOwnRows<T>;
  static constexpr bool kFixed = Rules::kChannels < kMaxChannels;
  static constexpr int kChunk = kFixed ? Rules::kChannels : 4;  // channels whose sums are held at once

  struct alignas(16) Weights {
    T of[kRows];
  };

  const Plan<T>& plan;
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;

  __device__ int channels() const { return kFixed ? Rules::kChannels : plan.channels; }
  __device__ int stride() const { return channels() * kWarp + 1; }
  __device__ T& at(T* level, std::int64_t neuron, int channel) const {
    return level[neuron * stride() + channel * kWarp + lane];
  }

  // Calls f(neuron) for those that this thread owns: the same ones that `multiply` has it write.
  template <class F>
  __device__ void each_neuron(int rows, F&& f) const {
    for (int first = warp * kRows; first < rows; first += warps * kRows)
      for (int row = first; row < smaller(first + kRows, rows); ++row) f(row);
  }

  // The jets of the coordinates themselves. Lanes past the end repeat the last point.
  __device__ void load_points(std::int64_t tile, T* level) const {
    const std::int64_t point = smaller(tile * kWarp + lane, plan.count - 1);
    each_neuron(plan.width(0), [&](int axis) {
      at(level, axis, 0) = plan.points[point * plan.width(0) + axis];
      for (int c = 1; c < channels(); ++c) at(level, axis, c) = plan.slope_axis[c] == axis;
    });
  }

  // out = matrix times in, where entry (row, i) is matrix[row * row_step + i * inner_step]. The matrix goes through
  // shared memory, a panel at a time. Begins with a barrier, so `in` may have just been written and `out` just read.
  __device__ void multiply(const T* matrix, std::int64_t row_step, std::int64_t inner_step, int rows, int inner, T* in,
                           T* out) const {
    Weights* panel = static_cast<Weights*>(dynamic_shared());  // (kPanelDepth, warps)
    const int height = warps * kRows;
    for (int top = 0; top < rows; top += height) {
      for (int chunk = 0; chunk < channels(); chunk += kChunk) {
        T sums[kRows][kChunk] = {};
        for (int first = 0; first < inner; first += kPanelDepth) {
          const int depth = smaller(kPanelDepth, inner - first);
          __syncthreads();
          for (int k = threadIdx.x; k < depth * height; k += blockDim.x) {
            const int row = top + k % height, i = first + k / height;
            panel[k / kRows].of[k % kRows] = row < rows ? matrix[row * row_step + i * inner_step] : 0;
          }
          __syncthreads();
          for (int i = 0; i < depth; ++i) {
            const Weights weights = panel[i * warps + warp];
            unrolled<0, kChunk>([&](auto c) {
              const T x = kFixed || chunk + c < channels() ? at(in, first + i, chunk + c) : 0;
              unrolled<0, kRows>([&](auto r) { sums[r][c] += weights.of[r] * x; });
            });
          }
        }
        unrolled<0, kRows * kChunk>([&](auto k) {
          const int row = top + warp * kRows + k / kChunk, c = chunk + k % kChunk;
          if (row < rows && c < channels()) at(out, row, c) = sums[k / kChunk][k % kChunk];
        });
      }
    }
  }

  // From one neuron of z, the same neuron of `values` and, if given, of `slopes`. `values` may be z.
  __device__ void activate_neuron(int neuron, T* z, T* values, T* slopes) const {
    const Rules& rules = rules_from<Rules>(plan.tables);
    T in[Rules::kChannels], a[Rules::kChannels], b[Rules::kChannels];
    rules.template each_channel<0>([&](auto n) { in[n] = at(z, neuron, n); });
    if (plan.sine) {
      activate_value<Activation::kSine, DeviceMath>(in[0], a[0], b[0]);
      activate<Activation::kSine>(rules, in, a, b);
    } else {
      activate_value<Activation::kTanh, DeviceMath>(in[0], a[0], b[0]);
      activate<Activation::kTanh>(rules, in, a, b);
    }
    rules.template each_channel<0>([&](auto n) {
      at(values, neuron, n) = a[n];
      if (slopes) at(slopes, neuron, n) = b[n];
    });
  }

  __device__ void activate_neuron_backward(int neuron, T* slopes, T* cotangents) const {
    const Rules& rules = rules_from<Rules>(plan.tables);
    T b[Rules::kChannels], g[Rules::kChannels];
    rules.template each_channel<0>([&](auto n) {
      b[n] = at(slopes, neuron, n);
      g[n] = at(cotangents, neuron, n);
    });
    activate_backward(rules, b, g);
    rules.template each_channel<0>([&](auto n) { at(cotangents, neuron, n) = g[n]; });
  }

  // The first `layers` layers, between two levels; returns the one that holds the result. If `kept` is given, it gets
  // each layer's jets before their activation, one level after another.
  __device__ T* forward(std::int64_t tile, int layers, T* in, T* out, T* kept) const {
    load_points(tile, in);
    const T* weights = plan.weights;
    for (int l = 0; l < layers; weights += plan.layer_size(l++)) {
      const int inputs = plan.width(l), outputs = plan.width(l + 1);
      multiply(weights, inputs, 1, outputs, inputs, in, out);
      each_neuron(outputs, [&](int neuron) {
        at(out, neuron, 0) += weights[plan.matrix_size(l) + neuron];
        for (int c = 0; kept && c < channels(); ++c) at(kept, neuron, c) = at(out, neuron, c);
        if (l + 1 < plan.layers) activate_neuron(neuron, out, out, nullptr);
      });
      if (kept) kept += std::int64_t(outputs) * stride();
      exchange(in, out);
    }
    return in;
  }

  // Calls f(entry of the last level, its factorial, its offset in a jets array, whether the point exists).
  template <class F>
  __device__ void each_output(std::int64_t tile, T* level, F&& f) const {
    const std::int64_t point = tile * kWarp + lane;
    each_neuron(plan.width(plan.layers), [&](std::int64_t output) {
      for (int c = 0; c < channels(); ++c)
        f(at(level, output, c), plan.factorials[c], (output * channels() + c) * plan.count + point, point < plan.count);
    });
  }
};

}  // namespace pdejet::PDEJET_TARGET
