// Checks of the index tables that the kernels follow. Python checks dtypes, devices, shapes and strides.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "api.h"

namespace pdejet {

// `flat` is (channels, axes).
inline Orders checked_orders(const std::vector<int>& flat, int axes) {
  if (axes < 1 || axes > kMaxAxes)
    throw std::invalid_argument("The network has " + std::to_string(axes) + " inputs; jets take 1 to " +
                                std::to_string(kMaxAxes) + " coordinates.");
  if (flat.empty() || flat.size() % axes || flat.size() / axes > kMaxChannels)
    throw std::invalid_argument("orders must hold 1 to " + std::to_string(kMaxChannels) +
                                " multi-indices, each with one entry for every coordinate. Ask for fewer derivatives.");
  Orders orders;
  orders.channels = int(flat.size()) / axes;
  int products = 0;
  for (int n = 0; n < orders.channels; ++n) {
    int box = 1, below = 0;
    for (int axis = 0; axis < axes; ++axis) {
      const int order = orders.of[n][axis] = flat[n * axes + axis];
      if (order < 0 || order > kMaxOrder)
        throw std::invalid_argument("A derivative's order must be 0 to " + std::to_string(kMaxOrder) + ", not " +
                                    std::to_string(order) + ".");
      box *= order + 1;
    }
    bool repeated = false;
    for (int k = 0; k < n; ++k) {
      below += std::equal(orders.of[k], orders.of[k] + axes, orders.of[n], std::less_equal<>());
      repeated |= std::equal(orders.of[k], orders.of[k] + axes, orders.of[n]);
    }
    if (repeated || below + 1 != box)
      throw std::invalid_argument(
          "orders must list each multi-index once, after all those below it. Build it with pdejet.ops.closure.");
    products += box;
  }
  if (products > kMaxProducts)
    throw std::invalid_argument("These derivatives need " + std::to_string(products) +
                                " products a neuron; the limit is " + std::to_string(kMaxProducts) +
                                ". Lower the order of the mixed derivatives.");
  return orders;
}

inline void check_starts(const std::vector<std::int64_t>& starts, std::int64_t points) {
  if (starts.empty() || starts.front() != 0 || starts.back() != points || !std::is_sorted(starts.begin(), starts.end()))
    throw std::invalid_argument("starts must rise from 0 to the number of points, " + std::to_string(points) + ".");
}

template <class Index>
void check_range(const char* name, const Index* indices, std::int64_t count, int low, int end) {
  for (std::int64_t i = 0; i < count; ++i)
    if (indices[i] < low || indices[i] >= end)
      throw std::invalid_argument(std::string(name) + " holds " + std::to_string(indices[i]) + ", but must lie in " +
                                  std::to_string(low) + " to " + std::to_string(end - 1) + ".");
}

}  // namespace pdejet
