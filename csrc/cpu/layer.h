// The activation of a whole layer, compiled once for each common set of derivatives and once for any set.
#pragma once

#include "../math/activations.h"
#include "elementary.h"
#include "pack.h"

namespace pdejet::PDEJET_TARGET {

// A layer's jets are (width, repeats, channels) vectors.
template <class T>
struct LayerKernels {
  using V = Vec<T>;
  // Adds the bias and activates in place. A sine's derivative goes to `slopes`, if given; tanh's follows from its
  // value.
  void (*forward)(const Algebra<T>&, const T* bias, int width, int repeats, V* jets, V* slopes);
  // `kept` is those slopes, or the jets of tanh.
  void (*backward)(const Algebra<T>&, int count, const V* kept, V* cotangents);

  LayerKernels(Activation activation, const Orders& orders) {
    use<Algebra<T>, kRegisters == 32 ? 6 : 4>(activation);
    auto use_fixed = [&](auto rules) { use<typename decltype(rules)::type, 1>(activation); };
    with_fixed_algebra<T>(orders, use_fixed);
    // These are too large for a GPU thread's registers.
    with_one_of<FixedAlgebra<T, 1, 5>, FixedAlgebra<T, 1, 6>, FixedAlgebra<T, 2, 2, 2>, FixedAlgebra<T, 1, 4, 2>,
                FixedAlgebra<T, 1, 2, 3>>(orders, use_fixed);
  }

 private:
  template <class Rules, int Size>
  void use(Activation activation) {
    const bool tanh = activation == Activation::kTanh;
    forward = tanh ? run_forward<Activation::kTanh, Rules, Size> : run_forward<Activation::kSine, Rules, Size>;
    backward = tanh ? run_backward<Activation::kTanh, Rules, Size> : run_backward<Activation::kSine, Rules, Size>;
  }

  // Where fewer than Size neurons are `left`, the first stands in for the missing ones.
  template <int Size>
  static PDEJET_INLINE Pack<T, Size> gather(const V* from, int step, int left) {
    return Pack<T, Size>::made([&](int i) PDEJET_LAMBDA { return from[(i < left ? i : 0) * step]; });
  }

  template <int First, class Rules, int Size>
  static PDEJET_INLINE void pack(const Rules& rules, const V* from, int left, Pack<T, Size>* to) {
    rules.template each_channel<First>([&](auto n)
                                           PDEJET_LAMBDA { to[n] = gather<Size>(from + n, rules.size(), left); });
  }

  template <int First, class Rules, int Size>
  static PDEJET_INLINE void unpack(const Rules& rules, const Pack<T, Size>* from, int left, V* to) {
    rules.template each_channel<First>([&](auto n) PDEJET_LAMBDA {
      unrolled<0, Size>([&](int i) PDEJET_LAMBDA { to[(i < left ? i : 0) * rules.size() + n] = from[n].of[i]; });
    });
  }

  template <Activation Kind, class Rules, int Size>
  static void run_forward(const Algebra<T>& tables, const T* bias, int width, int repeats, V* jets, V* slopes) {
    const Rules& rules = rules_from<Rules>(&tables);
    const int channels = rules.size(), count = width * repeats;
    // Two short loops let the processor overlap many neurons, where one long one would wait on each tanh.
    constexpr int kBatch = 48;
    for (int first = 0, neuron = 0, repeat = 0; first < count; first += kBatch) {
      const int batch = smaller(kBatch, count - first);
      V derivatives[kBatch];
      for (int i = 0; i < batch; ++i) {
        V& value = jets[(first + i) * channels];
        activate_value<Kind, Elementary<T>>(value + bias[neuron], value, derivatives[i]);
        if (++repeat == repeats) repeat = 0, ++neuron;
      }
      for (int i = 0; i < batch; i += Size) {
        const int at = (first + i) * channels, left = batch - i;
        Pack<T, Size> z[Rules::kChannels], a[Rules::kChannels], b[Rules::kChannels];
        pack<1>(rules, jets + at, left, z);
        a[0] = gather<Size>(jets + at, channels, left);
        b[0] = gather<Size>(derivatives + i, 1, left);
        activate<Kind>(rules, z, a, b);
        unpack<1>(rules, a, left, jets + at);
        if (Kind == Activation::kSine && slopes) unpack<0>(rules, b, left, slopes + at);
      }
    }
  }

  template <Activation Kind, class Rules, int Size>
  static void run_backward(const Algebra<T>& tables, int count, const V* __restrict kept, V* __restrict cotangents) {
    const Rules& rules = rules_from<Rules>(&tables);
    for (; count > 0; count -= Size, kept += Size * rules.size(), cotangents += Size * rules.size()) {
      Pack<T, Size> a[Rules::kChannels], b[Rules::kChannels], pull[Rules::kChannels];
      pack<0>(rules, kept, count, Kind == Activation::kTanh ? a : b);
      if constexpr (Kind == Activation::kTanh) tanh_slopes(rules, a, b);
      pack<0>(rules, cotangents, count, pull);
      activate_backward(rules, b, pull);
      unpack<0>(rules, pull, count, cotangents);
    }
  }
};

}  // namespace pdejet::PDEJET_TARGET
