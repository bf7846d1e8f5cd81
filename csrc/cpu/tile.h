// A few samples taken through every layer of a network, and back, without leaving the cache.
//
// A *group* is `repeats` vectors of samples. At each layer it is a (width, repeats, channels) block of vectors, so a
// linear layer is one matrix product over `columns` = repeats * channels, and the block stays in the first-level
// cache. A *tile* is the groups whose activations are kept together, in the second-level cache, for the way back.
// They are recomputed, unless all groups fit the last-level cache and the forward pass left a *record* of them.
#pragma once

#include "layer.h"
#include "matmul.h"
#include "parallel.h"

namespace pdejet::PDEJET_TARGET {

// What all threads share. Level 0 is the input, and level l + 1 the output of layer l.
template <class T>
struct Layout {
  static constexpr std::int64_t kTileBytes = 640 << 10, kRecordBytes = 8 << 20;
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
    const std::int64_t fitting = kTileBytes / (group_vectors() * kVectorBytes);
    tile_groups =
        int(larger<std::int64_t>(ceil_div(12, columns), smaller<std::int64_t>(fitting, kTileColumns / columns)));
  }

  std::int64_t matrix_size(int l) const { return std::int64_t(net.widths[l]) * net.widths[l + 1]; }
  std::int64_t layer_size(int l) const { return matrix_size(l) + net.widths[l + 1]; }
  std::int64_t block_vectors() const { return std::int64_t(widest) * columns; }
  // What is kept of a group: the jets of every level, and then a sine's slopes.
  std::int64_t slopes_offset() const { return net.activation == Activation::kSine ? neurons * columns : 0; }
  std::int64_t group_vectors() const { return neurons * columns + slopes_offset(); }
  Vec<T>* recorded(std::int64_t group) const { return static_cast<Vec<T>*>(net.record) + group * group_vectors(); }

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

  // Takes a group through the first `layers` layers, keeping every level. Returns the last.
  const Vec<T>* keep(std::int64_t group, int layers, Vec<T>* jets) const {
    load_points(group, jets);
    const T* weights = net.weights;
    for (int l = 0; l < layers; weights += layer_size(l++)) {
      Vec<T>* above = jets + std::int64_t(net.widths[l]) * columns;
      apply(l, weights, jets, above, above + slopes_offset());
      jets = above;
    }
    return jets;
  }

  // The same through all layers, in two blocks that take turns.
  const Vec<T>* pass(std::int64_t group, Vec<T>* blocks) const {
    auto level = [&](int l) { return blocks + l % 2 * block_vectors(); };
    load_points(group, level(0));
    const T* weights = net.weights;
    for (int l = 0; l < net.layers; weights += layer_size(l++)) apply(l, weights, level(l), level(l + 1), nullptr);
    return level(net.layers);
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
    return layout.tile_groups * (layout.group_vectors() + 2 * layout.block_vectors());
  }

  Tile(const Layout<T>& layout, Vec<T>* memory)
      : layout_(layout), jets_(memory), cotangents_(memory + layout.tile_groups * layout.group_vectors()) {}

  // Takes the cotangents of `count` groups back through the layers. For each layer,
  // calls sink(l, offset of its weights, cotangents of its outputs, jets of its inputs).
  template <class Sink>
  void pull_back(std::int64_t first, int count, const T* cotangent, Sink&& sink) {
    const Network<T>& net = layout_.net;
    const int columns = layout_.columns, last = net.layers - 1;
    const std::int64_t step = layout_.group_vectors(), block = layout_.block_vectors();
    Vec<T>*current = cotangents_, *next = cotangents_ + layout_.tile_groups * block;
    const Vec<T>* kept = net.record ? layout_.recorded(first) : jets_;
    kept += (layout_.neurons - net.widths[last + 1] - net.widths[last]) * columns;
    std::int64_t offset = layout_.weight_count - layout_.layer_size(last);
    for (int g = 0; g < count; ++g) {
      if (!net.record) layout_.keep(first + g, last, jets_ + g * step);
      layout_.each_output(first + g, [&](int, int c, std::int64_t index, std::int64_t at, std::int64_t left) {
        current[g * block + index] = load(cotangent + at, left) * layout_.factorials[c];
      });
    }
    for (int l = last;; --l) {
      const int inputs = net.widths[l], outputs = net.widths[l + 1];
      sink(l, offset, Stack<T>{current, outputs, columns, count, block}, Stack<T>{kept, inputs, columns, count, step});
      if (l == 0) return;
      for (int g = 0; g < count; ++g) {
        multiply<T>({net.weights + offset, 1, inputs}, current + g * block, inputs, outputs, columns, next + g * block);
        layout_.layer.backward(layout_.algebra, inputs * layout_.repeats, kept + g * step + layout_.slopes_offset(),
                               next + g * block);
      }
      exchange(current, next);
      kept -= std::int64_t(net.widths[l - 1]) * columns;
      offset -= layout_.layer_size(l - 1);
    }
  }

 private:
  const Layout<T>& layout_;
  Vec<T>*jets_, *cotangents_;
};

}  // namespace pdejet::PDEJET_TARGET
