// The activation of a whole layer, compiled once for each common set of derivatives and once for any set.
#pragma once

#include "../math/activations.h"
#include "elementary.h"

namespace pdejet::PDEJET_TARGET {

// A layer's jets are (width, repeats, channels) vectors.
template <class T>
struct LayerKernels {
  using V = Vec<T>;
  // Adds the bias and activates in place. The jets of the activation's derivative go to `slopes`, if given.
  void (*forward)(const Algebra<T>&, const T* bias, int width, int repeats, V* jets, V* slopes);
  void (*backward)(const Algebra<T>&, int count, const V* slopes, V* cotangents);

  LayerKernels(Activation activation, const Orders& orders) {
    use<Algebra<T>>(activation);
    with_fixed_algebra<T>(orders, [&](auto rules) { use<typename decltype(rules)::type>(activation); });
  }

 private:
  template <class Rules>
  void use(Activation activation) {
    forward = activation == Activation::kTanh ? run_forward<Activation::kTanh, Rules>  //
                                              : run_forward<Activation::kSine, Rules>;
    backward = run_backward<Rules>;
  }

  template <Activation Kind, class Rules>
  static void run_forward(const Algebra<T>& tables, const T* bias, int width, int repeats, V* jets, V* slopes) {
    const Rules& rules = rules_from<Rules>(&tables);
    const int channels = rules.size(), count = width * repeats;
    for (int repeat = 0; repeat < repeats; ++repeat)
      for (int neuron = 0; neuron < width; ++neuron) jets[(neuron * repeats + repeat) * channels] += bias[neuron];
    // Two short loops let the processor overlap many neurons, where one long one would wait on each tanh.
    constexpr int kBatch = 32;
    for (int first = 0; first < count; first += kBatch) {
      const int batch = smaller(kBatch, count - first);
      V derivatives[kBatch];
      for (int i = 0; i < batch; ++i)
        activate_value<Kind, Elementary<T>>(jets[i * channels], jets[i * channels], derivatives[i]);
      for (int i = 0; i < batch; ++i, jets += channels) {
        V a[Rules::kChannels], b[Rules::kChannels];
        a[0] = jets[0];
        b[0] = derivatives[i];
        activate<Kind>(rules, jets, a, b);
        rules.template each_channel<1>([&](auto n) PDEJET_LAMBDA { jets[n] = a[n]; });
        if (!slopes) continue;
        rules.template each_channel<0>([&](auto n) PDEJET_LAMBDA { slopes[n] = b[n]; });
        slopes += channels;
      }
    }
  }

  template <class Rules>
  static void run_backward(const Algebra<T>& tables, int count, const V* __restrict slopes, V* __restrict cotangents) {
    const Rules& rules = rules_from<Rules>(&tables);
    for (; count; --count, slopes += rules.size(), cotangents += rules.size())
      activate_backward(rules, slopes, cotangents);
  }
};

}  // namespace pdejet::PDEJET_TARGET
