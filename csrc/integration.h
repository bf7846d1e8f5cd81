// What the bindings hand to the integrator. It solves  d(held jet)/dt = rate  in some rows and  0 = rate  in the
// others, where a jet is a linear function of the unknowns at a point, and the rates are given by a tape.
#pragma once

#include <cstdint>

namespace pdejet {

template <class T>
struct Span {
  const T* data = nullptr;
  std::int64_t size = 0;
};

// `kCurve` looks up the curve numbered b at the register a, and `kConstant` loads the number at a.
enum class Op : std::int32_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMax,
  kPower,
  kNegate,
  kStep,
  kSqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kTanh,
  kCurve,
  kConstant
};

struct Instruction {
  Op op;
  std::int32_t out, a, b;
};

// The first registers. The jets follow them, and then the parameters. `kMiddle` is the time midway between two breaks,
// and `kEvent` the number of the jump that is being made.
enum Register { kTime, kMiddle, kEvent, kPlace, kFirstJet };

// The register that holds the derivative of an output by a jet.
struct Slope {
  std::int32_t output, jet, value;
};

// One program, which runs at each of some points and gives `width` rows there.
struct Block {
  std::int32_t first_point, points, width;
  Span<std::int32_t> rows;          // (points, width)
  Span<std::int32_t> jets;          // those that it reads
  Span<Instruction> timely, local;  // what depends on the time alone, and the rest
  Span<std::int32_t> outputs;       // `width` registers; where there are slopes, as many more for those by the time
  Span<Slope> slopes;
};

// Polynomials in the distance from each knot, as (knots, terms) with the highest power first.
struct Curve {
  Span<double> knots;
  const double* coefficients;
  std::int32_t terms;
};

struct Discretised {
  std::int32_t size, registers, jets, reach, parameters;
  std::int32_t below, above;    // the band of the Jacobian
  const std::int32_t* columns;  // (points, jets, reach): the unknowns that each jet depends on, ...
  const double* weights;        // ... and how
  const double* places;         // (points)
  const std::int32_t* held;     // (size): each row's point * jets + jet, or -1 for one that holds none
  const std::int32_t* fields;   // (size): rows of one field share a scale for their errors, ...
  const double* least;          // (size): ... which is at least this
  const double* guess;          // (size): where Newton's method sets out from
  const double* constants;
  Span<Instruction> fixed;  // what depends on the parameters alone
  Span<Curve> curves;
  Span<Block> rates, linearised, starts, jumps;
  Block observed;               // Its rows and points are not used.
  Span<double> times;           // of the readings, rising
  const std::int32_t* sensors;  // (readings): the point of each
};

// Several trials, each with `variants` sets of parameters. All of a trial take the steps that its first calls for, so
// their differences are derivatives.
struct Trials {
  std::int32_t count, variants, breaks;
  const double* parameters;    // (count, variants, parameters)
  const double* times;         // (count, variants, breaks): the start, the times at which the rates jump, and the end
  const std::int32_t* events;  // (count, breaks): the jump at each, or 0
  double tolerance;            // of a step, relative to a state's size plus ...
  double floor;                // ... this share of the largest that its field has been
  double longest;              // step
  std::int64_t most_steps;
};

// `readings` are (count, variants, times, observed.width), and NaN from where the solution fails. `steps` are (count).
using Integrate = void (*)(const Discretised&, const Trials&, double* readings, std::int64_t* steps, int threads);

}  // namespace pdejet
