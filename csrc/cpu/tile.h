// A few samples taken through every layer of a network, and back, without leaving the cache.
//
// A *group* is `repeats` vectors of samples. At each layer it is a (width, repeats, channels) block of vectors, so a
// linear layer is one matrix product over `columns` = repeats * channels, and the block stays in the first-level
// cache. A *tile* is the groups whose activations are kept together, in the second-level cache, for the way back.
#pragma once

#include "layer.h"
#include "matmul.h"
#include "parallel.h"

namespace pdejet::PDEJET_TARGET {

// What all threads share. Level 0 is the input, and level l + 1 the output of layer l.
template <class T>
struct Layout {
  static constexpr std::int64_t kTileBytes = 640 << 10;
  static constexpr int kTileColumns = 32;  // Enough to hide the cost of summing over lanes.

  const Network<T>& net;
  const Algebra<T> algebra;
  const LayerKernels<T> layer;
  const int channels, repeats, columns, group_points;
  T factorials[kMaxChannels];
  int widest = 0, tile_groups;
  std::int64_t neurons = 0, weight_count = 0, groups;

  explicit Layout(const Network<T>& network)
      : net(network),
        algebra(*net.orders),
        layer(net.activation, *net.orders),
        channels(net.orders->channels),
        repeats(larger(1, (kRegisters == 32 ? 4 : 3) / channels)),
        columns(repeats * channels),
        group_points(repeats * kLanes<T>) {
    for (int c = 0; c < channels; ++c) factorials[c] = T(factorial(*net.orders, c));
    for (int level = 0; level <= net.layers; ++level) {
      widest = larger(widest, net.widths[level]);
      neurons += net.widths[level];
      if (level) weight_count += layer_size(level - 1);
    }
    groups = ceil_div<std::int64_t>(net.count, group_points);
    const std::int64_t fitting = kTileBytes / (2 * neurons * columns * kVectorBytes);
    tile_groups =
        int(larger<std::int64_t>(ceil_div(12, columns), smaller<std::int64_t>(fitting, kTileColumns / columns)));
  }

  std::int64_t matrix_size(int l) const { return std::int64_t(net.widths[l]) * net.widths[l + 1]; }
  std::int64_t layer_size(int l) const { return matrix_size(l) + net.widths[l + 1]; }
  std::int64_t block_vectors() const { return std::int64_t(widest) * columns; }
  std::int64_t group_vectors() const { return neurons * columns; }

  // The jets of the coordinates themselves.
  void load_points(std::int64_t group, Vec<T>* jets) const {
    const int axes = net.widths[0];
    for (int axis = 0; axis < axes; ++axis) {
      for (int repeat = 0; repeat < repeats; ++repeat, jets += channels) {
        const std::int64_t first = group * group_points + repeat * kLanes<T>;
        for (int c = 0; c < channels; ++c) jets[c] = splat(T(is_slope(*net.orders, c, axis)));
        T* lanes = reinterpret_cast<T*>(jets);
        for (int lane = 0; lane < kLanes<T>; ++lane)
          lanes[lane] = net.points[smaller(first + lane, net.count - 1) * axes + axis];
      }
    }
  }

  // Layer l on one group. The last layer is left without its bias.
  void apply(int l, const T* weights, const Vec<T>* in, Vec<T>* out, Vec<T>* slopes) const {
    const int inputs = net.widths[l], outputs = net.widths[l + 1];
    multiply<T>({weights, inputs, 1}, in, outputs, inputs, columns, out);
    if (l + 1 < net.layers) layer.forward(algebra, weights + matrix_size(l), outputs, repeats, out, slopes);
  }

  // Calls f(output, channel, index in the group's block, offset in a jets array, points left) over the last level.
  template <class F>
  PDEJET_INLINE void each_output(std::int64_t group, F&& f) const {
    std::int64_t index = 0;
    for (int output = 0; output < net.widths[net.layers]; ++output) {
      for (int repeat = 0; repeat < repeats; ++repeat) {
        const std::int64_t first = smaller(group * group_points + repeat * kLanes<T>, net.count);
        for (int c = 0; c < channels; ++c)
          f(output, c, index++, (std::int64_t(output) * channels + c) * net.count + first, net.count - first);
      }
    }
  }
};

template <class T>
class Tile {
 public:
  static std::int64_t vectors(const Layout<T>& layout) {
    return 2 * layout.tile_groups * (layout.group_vectors() + layout.block_vectors());
  }

  Tile(const Layout<T>& layout, Vec<T>* memory)
      : layout_(layout),
        jets_(memory),
        slopes_(jets_ + layout.tile_groups * layout.group_vectors()),
        cotangents_(slopes_ + layout.tile_groups * layout.group_vectors()) {}

  // Recomputes the activations of `count` groups, and takes their cotangents back through the layers. For each layer,
  // calls sink(l, offset of its weights, cotangents of its outputs, jets of its inputs).
  template <class Sink>
  void pull_back(std::int64_t first, int count, const T* cotangent, Sink&& sink) {
    const Network<T>& net = layout_.net;
    const int columns = layout_.columns, last = net.layers - 1;
    const std::int64_t step = layout_.group_vectors(), block = layout_.block_vectors();
    Vec<T>*current = cotangents_, *next = cotangents_ + layout_.tile_groups * block;
    std::int64_t level = 0, offset = 0;
    for (int g = 0; g < count; ++g) {
      Vec<T>*jets = jets_ + g * step, *slopes = slopes_ + g * step;
      layout_.load_points(first + g, jets);
      level = offset = 0;
      for (int l = 0; l < last; ++l) {
        const std::int64_t above = level + std::int64_t(net.widths[l]) * columns;
        layout_.apply(l, net.weights + offset, jets + level, jets + above, slopes + above);
        level = above;
        offset += layout_.layer_size(l);
      }
      layout_.each_output(first + g, [&](int, int c, std::int64_t index, std::int64_t at, std::int64_t left) {
        current[g * block + index] = load(cotangent + at, left) * layout_.factorials[c];
      });
    }
    for (int l = last;; --l) {
      const int inputs = net.widths[l], outputs = net.widths[l + 1];
      sink(l, offset, Stack<T>{current, outputs, columns, count, block},
           Stack<T>{jets_ + level, inputs, columns, count, step});
      if (l == 0) return;
      for (int g = 0; g < count; ++g) {
        multiply<T>({net.weights + offset, 1, inputs}, current + g * block, inputs, outputs, columns, next + g * block);
        layout_.layer.backward(layout_.algebra, inputs * layout_.repeats, slopes_ + g * step + level, next + g * block);
      }
      exchange(current, next);
      level -= std::int64_t(net.widths[l - 1]) * columns;
      offset -= layout_.layer_size(l - 1);
    }
  }

 private:
  const Layout<T>& layout_;
  Vec<T>*jets_, *slopes_, *cotangents_;
};

}  // namespace pdejet::PDEJET_TARGET
