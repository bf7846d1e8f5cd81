// Activations applied to jets. V is a number or a vector of numbers, and Math supplies its tanh and sincos.
#pragma once

#include "jet_algebra.h"

namespace pdejet::PDEJET_TARGET {

// The activation a and its derivative b at z.
template <Activation Kind, class Math, class V>
PDEJET_INLINE void activate_value(V z, V& a, V& b) {
  if constexpr (Kind == Activation::kTanh) {
    a = Math::tanh(z);
    b = 1 - a * a;
  } else {
    Math::sincos(z, a, b);
  }
}

// From those as a[0] and b[0], and the jet z (whose z[0] is not read), the rest of their jets.
template <Activation Kind, class Rules, class V>
PDEJET_INLINE void activate(const Rules& rules, const V* z, V* a, V* b) {
  rules.template each_channel<1>([&](auto n) PDEJET_LAMBDA {
    a[n] = rules.template sum<kChain>(n, z, b);
    if constexpr (Kind == Activation::kTanh) {
      b[n] = -rules.template sum<kSquare>(n, a, a);
    } else {
      b[n] = -rules.template sum<kChain>(n, z, a);
    }
  });
}

// The jet b of tanh's derivative, from that of its value.
template <class Rules, class V>
PDEJET_INLINE void tanh_slopes(const Rules& rules, const V* a, V* b) {
  b[0] = -(a[0] * a[0]);
  b[0] += 1;
  rules.template each_channel<1>([&](auto n) PDEJET_LAMBDA { b[n] = -rules.template sum<kSquare>(n, a, a); });
}

// Turns the cotangent of a into that of z, in place: channel n reads only channels from n on.
template <class Rules, class V>
PDEJET_INLINE void activate_backward(const Rules& rules, const V* b, V* cotangent) {
  rules.template each_channel<0>([&](auto n)
                                     PDEJET_LAMBDA { cotangent[n] = rules.template sum<kAdjoint>(n, cotangent, b); });
}

}  // namespace pdejet::PDEJET_TARGET
