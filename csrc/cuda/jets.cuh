// A network's jets, and their gradient by the weights, with all layers fused in one kernel each.
#pragma once

#include "tile.cuh"

namespace pdejet::PDEJET_TARGET {

// levels: two, which the layers alternate between.
template <class T, class Rules>
__global__ void __launch_bounds__(kMostWarps* kWarp, 1)
    jets_kernel(const __grid_constant__ Plan<T> plan, BlockArray<T> levels, T* out) {
  const Tile<T, Rules> this_tile{plan};
  for (std::int64_t tile = blockIdx.x; tile < plan.tiles(); tile += gridDim.x) {
    T* result = this_tile.forward(tile, plan.layers, levels.get(), levels.get() + plan.level_size(), nullptr);
    this_tile.each_output(tile, result, [&](T value, T factorial, std::int64_t at, bool exists) {
      if (exists) out[at] = value * factorial;
    });
    __syncthreads();
  }
}

// Adds a layer's gradient over the tile to `sums`. A thread takes 2 x 4 weights, spread so that its neighbours read
// neighbouring neurons.
template <class T>
__device__ void add_gradient(const T* cotangents, int outputs, const T* jets, int inputs, int stride, double* sums) {
  constexpr int kHeight = 2, kWidth = 4;
  const int down = ceil_div(outputs, kHeight), across = ceil_div(inputs, kWidth);
  across_block(std::int64_t(down) * across, [&](std::int64_t which) {
    const int top = int(which / across), left = int(which % across);
    const T *x[kHeight], *y[kWidth];
    unrolled<0, kHeight>(
        [&](auto r) { x[r] = cotangents + std::int64_t(smaller(top + r * down, outputs - 1)) * stride; });
    unrolled<0, kWidth>([&](auto c) { y[c] = jets + std::int64_t(smaller(left + c * across, inputs - 1)) * stride; });
    T total[kHeight * kWidth] = {};
    for (int i = 0; i < stride - 1; ++i)
      unrolled<0, kHeight * kWidth>([&](auto k) { total[k] += x[k / kWidth][i] * y[k % kWidth][i]; });
    unrolled<0, kHeight * kWidth>([&](auto k) {
      const std::int64_t row = top + k / kWidth * down, column = left + k % kWidth * across;
      if (row < outputs && column < inputs) sums[row * inputs + column] += total[k];
    });
  });
  across_block(outputs, [&](std::int64_t row) {
    T total = 0;
    for (int lane = 0; lane < kWarp; ++lane) total += cotangents[row * stride + lane];
    sums[std::int64_t(outputs) * inputs + row] += total;
  });
}

// Writes a layer's rows of the Jacobian at this thread's point. A warp takes one weight at a time.
template <class T, class Rules>
__device__ void write_jacobian(const Tile<T, Rules>& this_tile, T* cotangents, int outputs, T* jets, int inputs,
                               T* column) {
  for (std::int64_t row = this_tile.warp; row < std::int64_t(outputs) * inputs; row += this_tile.warps) {
    T total = 0;
    for (int c = 0; c < this_tile.channels(); ++c)
      total += this_tile.at(cotangents, row / inputs, c) * this_tile.at(jets, row % inputs, c);
    column[row * this_tile.plan.count] = total;
  }
  for (int row = this_tile.warp; row < outputs; row += this_tile.warps)
    column[(std::int64_t(outputs) * inputs + row) * this_tile.plan.count] = this_tile.at(cotangents, row, 0);
}

// levels: three, for a layer's cotangents, its input jets and those of the activation's derivative.
// kept: for each block, the hidden layers' jets before activation, from which the last two are recomputed.
// One of partials (blocks, weights) and jacobian (weights, count) is given.
template <class T, class Rules>
__global__ void __launch_bounds__(kMostWarps* kWarp, 1)
    pull_back_kernel(const __grid_constant__ Plan<T> plan, BlockArray<T> levels, T* kept, const T* cotangent,
                     double* partials, T* jacobian) {
  const Tile<T, Rules> this_tile{plan};
  const int last = plan.layers - 1;
  kept += blockIdx.x * plan.neurons * this_tile.stride();
  if (partials) {
    partials += blockIdx.x * plan.weight_count;
    across_block(plan.weight_count, [&](std::int64_t i) { partials[i] = 0; });
  }
  for (std::int64_t tile = blockIdx.x; tile < plan.tiles(); tile += gridDim.x) {
    T *cotangents = levels.get(), *jets = cotangents + plan.level_size(), *slopes = jets + plan.level_size();
    this_tile.forward(tile, last, cotangents, jets, kept);
    __syncthreads();
    this_tile.each_output(tile, cotangents, [&](T& entry, T factorial, std::int64_t at, bool exists) {
      entry = exists ? cotangent[at] * factorial : 0;
    });
    std::int64_t offset = plan.weight_count, neurons = plan.neurons;
    for (int l = last; l >= 0; --l) {
      const int inputs = plan.width(l), outputs = plan.width(l + 1);
      offset -= plan.layer_size(l);
      if (l == 0) {
        this_tile.load_points(tile, jets);
      } else {
        neurons -= inputs;
        this_tile.each_neuron(inputs, [&](int neuron) {
          this_tile.activate_neuron(neuron, kept + neurons * this_tile.stride(), jets, slopes);
        });
      }
      __syncthreads();
      if (partials) {
        add_gradient(cotangents, outputs, jets, inputs, this_tile.stride(), partials + offset);
      } else if (const std::int64_t point = tile * kWarp + this_tile.lane; point < plan.count) {
        write_jacobian(this_tile, cotangents, outputs, jets, inputs, jacobian + offset * plan.count + point);
      }
      if (l > 0) {
        this_tile.multiply(plan.weights + offset, 1, inputs, inputs, outputs, cotangents, jets);
        this_tile.each_neuron(inputs, [&](int neuron) { this_tile.activate_neuron_backward(neuron, slopes, jets); });
        exchange(cotangents, jets);
      }
      __syncthreads();
    }
  }
}

template <class T>
const Algebra<T>* upload_tables(const Device& device, const Launch& launch, const Orders& orders) {
  const Algebra<T> host(orders);
  Algebra<T>* copy = allocate<Algebra<T>>(launch, 1);
  upload(device, &host, offsetof(Algebra<T>, products), copy);
  for (int rule = 0; rule < kRules; ++rule)
    upload(device, host.products[rule], host.start[rule][host.channels] * sizeof(Product<T>), copy->products[rule]);
  return copy;
}

// Calls f(device, plan, type of the rules). Only float32, the type that is run for speed, has unrolled sets.
template <class T, class F>
void with_plan(const Network<T>& net, const Launch& launch, F&& f) {
  const Device device(launch);
  Plan<T> plan{};
  plan.points = net.points, plan.weights = net.weights, plan.count = net.count, plan.layers = net.layers;
  plan.channels = net.orders->channels, plan.sine = net.activation == Activation::kSine;
  for (int level = 0; level <= net.layers; ++level) {
    if (level < kInlineLevels) plan.widths[level] = net.widths[level];
    if (level) plan.weight_count += (std::int64_t(net.widths[level - 1]) + 1) * net.widths[level];
    if (level && level < net.layers) plan.neurons += net.widths[level];
    plan.widest = larger(plan.widest, net.widths[level]);
  }
  if (net.layers >= kInlineLevels) {
    int* widths = allocate<int>(launch, net.layers + 1);
    upload(device, net.widths, (net.layers + 1) * sizeof(int), widths);
    plan.deep_widths = widths;
  }
  for (int c = 0; c < plan.channels; ++c) {
    plan.factorials[c] = T(factorial(*net.orders, c));
    plan.slope_axis[c] = -1;
    for (int axis = 0; axis < kMaxAxes; ++axis)
      if (is_slope(*net.orders, c, axis)) plan.slope_axis[c] = axis;
  }
  if constexpr (sizeof(T) == 4) {
    if (with_fixed_algebra<T>(*net.orders, [&](auto rules) { f(device, plan, rules); })) return;
  }
  plan.tables = upload_tables<T>(device, launch, *net.orders);
  f(device, plan, std::type_identity<Algebra<T>>{});
}

template <class T>
void jets(const Network<T>& net, T* out, const Launch& launch) {
  if (!net.count) return;
  with_plan(net, launch, [&](const Device& device, const Plan<T>& plan, auto rules) {
    const int blocks = resident_blocks(device, plan.tiles(), 2 * plan.level_size() * sizeof(T));
    const BlockArray<T> levels(device, launch, blocks, 2 * plan.level_size(), plan.panel_bytes());
    device.run(jets_kernel<T, typename decltype(rules)::type>, blocks, plan.threads(), levels.shared_bytes(), plan,
               levels, out);
  });
}

template <class T, bool PerPoint>
void pull_back(const Network<T>& net, const T* cotangent, T* out, const Launch& launch) {
  with_plan(net, launch, [&](const Device& device, const Plan<T>& plan, auto rules) {
    const std::int64_t kept_per_block = plan.neurons * plan.stride();
    const int blocks = resident_blocks(device, plan.tiles(),
                                       (kept_per_block + 3 * plan.level_size()) * sizeof(T) + 8 * plan.weight_count);
    const BlockArray<T> levels(device, launch, blocks, 3 * plan.level_size(), plan.panel_bytes());
    double* partials = PerPoint ? nullptr : allocate<double>(launch, blocks * plan.weight_count);
    device.run(pull_back_kernel<T, typename decltype(rules)::type>, blocks, plan.threads(), levels.shared_bytes(), plan,
               levels, allocate<T>(launch, blocks * kept_per_block), cotangent, partials, out);
    if (partials) join(device, partials, blocks, plan.weight_count, out);
  });
}

}  // namespace pdejet::PDEJET_TARGET
