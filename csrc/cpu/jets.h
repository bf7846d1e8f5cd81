// A network's derivatives by its inputs, and their gradient by its weights: summed, or for each point.
#pragma once

#include "tile.h"

namespace pdejet::PDEJET_TARGET {

template <class T>
std::size_t record_bytes(const Network<T>& net) {
  const Layout<T> layout(net);
  const std::int64_t bytes = layout.groups * layout.group_vectors() * kVectorBytes;
  return bytes <= Layout<T>::kRecordBytes ? bytes : 0;
}

template <class T>
void jets(const Network<T>& net, T* out, const Launch& launch) {
  const Layout<T> layout(net);
  const Partition partition(layout.groups, launch.threads, 2, 4);
  const Scratch<Vec<T>> scratch(partition.workers, 2 * layout.block_vectors());
  const T* bias = net.weights + layout.weight_count - net.widths[net.layers];
  partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
    for (std::int64_t group = begin; group < end; ++group) {
      const Vec<T>* result =
          net.record ? layout.keep(group, net.layers, layout.recorded(group)) : layout.pass(group, scratch[worker]);
      layout.each_output(group, [&](int output, int c, std::int64_t index, std::int64_t at, std::int64_t left) {
        store(out + at, c ? result[index] * layout.factorials[c] : result[index] + bias[output], left);
      });
    }
  });
}

// One thread's running gradient: for each layer from the last, its outer products and then a vector for each bias.
template <class T>
struct GradientSums {
  using Outer = OuterProducts<T>;

  static std::int64_t vectors(const Network<T>& net) {
    std::int64_t total = 0;
    for (int l = 0; l < net.layers; ++l) total += Outer::vectors(net.widths[l + 1], net.widths[l]) + net.widths[l + 1];
    return total;
  }

  // Returns where the next layer's sums begin.
  static Vec<T>* add(const Stack<T>& outputs, const Stack<T>& inputs, int channels, Vec<T>* sums) {
    Outer::add(outputs, inputs, sums);
    sums += Outer::vectors(outputs.rows, inputs.rows);
    blocks<6>(outputs.rows, [&](int first, auto height) PDEJET_LAMBDA {
      Vec<T> biases[height] = {};
      for (int g = 0; g < outputs.count; ++g)
        for (int value = 0; value < outputs.columns; value += channels) {
          const Vec<T>* at = outputs.at + g * outputs.step + first * outputs.columns + value;
          unrolled<0, height>([&](int o) PDEJET_LAMBDA { biases[o] += at[o * outputs.columns]; });
        }
      unrolled<0, height>([&](int o) PDEJET_LAMBDA { sums[first + o] += biases[o]; });
    });
    return sums + outputs.rows;
  }

  static void drain(const Layout<T>& layout, const Vec<T>* sums, double* totals) {
    totals += layout.weight_count;
    for (int l = layout.net.layers - 1; l >= 0; --l) {
      const int inputs = layout.net.widths[l], outputs = layout.net.widths[l + 1];
      totals -= layout.layer_size(l);
      Outer::each(outputs, inputs, sums, [&](std::int64_t o, int i, T sum) { totals[o * inputs + i] += sum; });
      sums += Outer::vectors(outputs, inputs);
      for (int o = 0; o < outputs; ++o, ++sums)
        for (int lane = 0; lane < kLanes<T>; ++lane) totals[layout.matrix_size(l) + o] += (*sums)[lane];
    }
  }
};

template <class T>
void jets_backward(const Network<T>& net, const T* cotangent, T* gradient, const Launch& launch) {
  constexpr std::int64_t kRun = 1024;  // Groups summed in T before they move to float64.
  const Layout<T> layout(net);
  constexpr std::int64_t kPartColumns = 96;  // So many make the cost of summing a part's gradient small.
  const auto partition =
      Partition::fixed(layout.groups, launch.threads, ceil_div<std::int64_t>(kPartColumns, layout.columns), 32);
  const Scratch<Vec<T>> tiles(partition.workers, Tile<T>::vectors(layout));
  const Scratch<Vec<T>> sums(partition.workers, GradientSums<T>::vectors(net));
  const Scratch<double> totals(partition.parts, layout.weight_count);
  partition.run([&](int worker, int part, std::int64_t begin, std::int64_t end) {
    Tile<T> tile(layout, tiles[worker]);
    totals.zeroed(part);
    for (; begin < end; begin += kRun) {
      sums.zeroed(worker);
      const std::int64_t stop = smaller(begin + kRun, end);
      for (std::int64_t group = begin; group < stop; group += layout.tile_groups) {
        Vec<T>* at = sums[worker];
        tile.pull_back(group, int(smaller<std::int64_t>(layout.tile_groups, stop - group)), cotangent,
                       [&](int, std::int64_t, const Stack<T>& outputs, const Stack<T>& inputs) {
                         at = GradientSums<T>::add(outputs, inputs, layout.channels, at);
                       });
      }
      GradientSums<T>::drain(layout, sums[worker], totals[part]);
    }
  });
  for (std::int64_t i = 0; i < layout.weight_count; ++i) {
    double total = 0;
    for (int part = 0; part < partition.parts; ++part) total += totals[part][i];
    gradient[i] = T(total);
  }
}

// jacobian is (weights, count): column p is the gradient of point p's share of <cotangent, jets>.
template <class T>
void jets_jacobian(const Network<T>& net, const T* cotangent, T* jacobian, const Launch& launch) {
  const Layout<T> layout(net);
  const Partition partition(layout.groups, launch.threads, 2, 64);
  const Scratch<Vec<T>> tiles(partition.workers, Tile<T>::vectors(layout));
  const int channels = layout.channels, columns = layout.columns;
  partition.run([&](int worker, int, std::int64_t begin, std::int64_t end) {
    Tile<T> tile(layout, tiles[worker]);
    for (std::int64_t group = begin; group < end; group += layout.tile_groups) {
      const int count = int(smaller<std::int64_t>(layout.tile_groups, end - group));
      // Fills this tile's stretch of one row with value(group, first column of a repeat).
      auto write = [&](std::int64_t row, auto&& value) PDEJET_LAMBDA {
        std::int64_t point = group * layout.group_points;
        for (int g = 0; g < count; ++g)
          for (int column = 0; column < columns && point < net.count; column += channels, point += kLanes<T>)
            store(jacobian + row * net.count + point, value(g, column), net.count - point);
      };
      tile.pull_back(group, count, cotangent, [&](int l, std::int64_t row, Stack<T> outputs, Stack<T> inputs) {
        for (int o = 0; o < outputs.rows; ++o) {
          const Vec<T>* x = outputs.at + o * columns;
          for (int i = 0; i < inputs.rows; ++i) {
            const Vec<T>* y = inputs.at + i * columns;
            write(row + std::int64_t(o) * inputs.rows + i, [&](int g, int column) PDEJET_LAMBDA {
              Vec<T> sum{};
              for (int c = column; c < column + channels; ++c) sum += x[g * outputs.step + c] * y[g * inputs.step + c];
              return sum;
            });
          }
          write(row + layout.matrix_size(l) + o,
                [&](int g, int column) PDEJET_LAMBDA { return x[g * outputs.step + column]; });
        }
      });
    }
  });
}

}  // namespace pdejet::PDEJET_TARGET
