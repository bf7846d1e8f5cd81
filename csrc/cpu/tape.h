// Runs a tape. The lanes of each register hold the variants of the parameters.
#pragma once

#include "../integration.h"
#include "elementary.h"

namespace pdejet::PDEJET_TARGET {

using Lanes = Vec<double>;

template <class F>
PDEJET_INLINE Lanes by_lane(F&& f) {
  Lanes out{};
  for (int lane = 0; lane < kLanes<double>; ++lane) out[lane] = f(lane);
  return out;
}

// Beyond its knots, the first and the last piece go on.
inline Lanes looked_up(const Curve& curve, Lanes at) {
  std::int64_t piece = 0;
  for (std::int64_t left = curve.knots.size; left > 1; left -= left / 2)
    piece += curve.knots.data[piece + left / 2] <= at[0] ? left / 2 : 0;
  Lanes sum{};
  for (int k = 0; k < curve.terms; ++k)
    sum = sum * (at - curve.knots.data[piece]) + curve.coefficients[piece * curve.terms + k];
  return sum;
}

inline Lanes transcendental(Op op, Lanes a, Lanes b) {
  Lanes sine, cosine;
  switch (op) {
    case Op::kPower:
      return by_lane([&](int i) { return a[i] <= 0 ? 0 : __builtin_pow(a[i], b[i]); });
    case Op::kExp:
      return by_lane([&](int i) { return __builtin_exp(a[i]); });
    case Op::kLog:
      return by_lane([&](int i) { return __builtin_log(a[i]); });
    case Op::kTanh:
      return Elementary<double>::tanh(a);
    default:
      Elementary<double>::sincos(a, sine, cosine);
      return op == Op::kSin ? sine : cosine;
  }
}

// Roots and powers are 0 below 0, where a solver steps on its way to an empty tank. All lanes take the first one's
// side of a kink, since the steps suit that alone. `branches` is a hash of those sides.
inline void run(const Discretised& problem, Span<Instruction> tape, Lanes* registers, std::uint64_t& branches) {
  for (std::int64_t k = 0; k < tape.size; ++k) {
    const auto [op, out, a, b] = tape.data[k];
    Lanes& result = registers[out];
    switch (op) {
      case Op::kAdd:
        result = registers[a] + registers[b];
        break;
      case Op::kSubtract:
        result = registers[a] - registers[b];
        break;
      case Op::kMultiply:
        result = registers[a] * registers[b];
        break;
      case Op::kDivide:
        result = registers[a] / registers[b];
        break;
      case Op::kMax:
        branches = 3 * branches + (registers[a][0] < registers[b][0]);
        result = registers[registers[a][0] < registers[b][0] ? b : a];
        break;
      case Op::kNegate:
        result = -registers[a];
        break;
      case Op::kStep:
        result = splat(double(registers[a][0] > 0));
        break;
      case Op::kSqrt: {
        const Lanes square = registers[a][0] <= 0 ? Lanes{} : registers[a] < 0 ? Lanes{} : registers[a];
        result = by_lane([&](int i) { return __builtin_sqrt(square[i]); });
        break;
      }
      case Op::kCurve:
        result = looked_up(problem.curves.data[b], registers[a]);
        break;
      case Op::kConstant:
        result = splat(problem.constants[a]);
        break;
      default:
        result = transcendental(op, registers[a], registers[b]);
    }
  }
}

}  // namespace pdejet::PDEJET_TARGET
