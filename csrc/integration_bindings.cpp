// The integrator. Every index in a problem is checked once, when the problem is made.
#include <deque>

#include "arrays.h"

namespace pdejet {
namespace {

using Integers = Array<std::int32_t>;

// Keeps the arrays of a problem alive. They are read from the attributes of the tuples in `ops/integration.py`.
class OwnedProblem {
 public:
  explicit OwnedProblem(const py::object& given) {
    const Integers columns = kept<std::int32_t>(given, "columns"), held = kept<std::int32_t>(given, "held");
    require(columns.ndim() == 3 && columns.size() && held.size(),
            "columns must be (points, jets, reach), and not empty.");
    p.size = int(held.size()), p.jets = int(columns.shape(1)), p.reach = int(columns.shape(2));
    points_ = int(columns.shape(0));
    p.registers = given.attr("registers").cast<int>(), p.parameters = given.attr("parameters").cast<int>();
    require(p.parameters >= 0 && p.registers >= kFirstJet + p.jets + p.parameters, "There are too few registers.");
    p.columns = within(columns, 0, p.size), p.held = within(held, -1, points_ * p.jets);
    p.weights = checked("weights", kept<double>(given, "weights"), {points_, p.jets, p.reach});
    p.places = checked("places", kept<double>(given, "places"), {points_});
    const Integers fields = kept<std::int32_t>(given, "fields");
    checked("fields", fields, {p.size});
    p.fields = within(fields, 0, p.size);
    p.least = checked("least", kept<double>(given, "least"), {p.size});
    p.guess = checked("guess", kept<double>(given, "guess"), {p.size});
    const Doubles constants = kept<double>(given, "constants"), times = kept<double>(given, "times");
    p.constants = constants.data(), constants_ = int(constants.size());
    for (const py::handle curve : given.attr("curves")) add_curve(curve);
    p.curves = {curves_.data(), std::int64_t(curves_.size())};
    p.fixed = tape(given, "fixed");
    p.rates = blocks(given, "rates", 1), p.linearised = blocks(given, "linearised", 2);
    p.starts = blocks(given, "starts", 2), p.jumps = blocks(given, "jumps", 1);
    p.observed = block(given.attr("observed"), 1);
    for (int i = 0; i < p.size; ++i)
      if (p.held[i] >= 0) widen(i, p.held[i]);
    const Integers sensors = kept<std::int32_t>(given, "sensors");
    checked("sensors", sensors, {times.size()});
    p.times = {times.data(), times.size()}, p.sensors = within(sensors, 0, points_);
  }

  Discretised p{};

 private:
  template <class T>
  Array<T> kept(py::handle owner, const char* name) {
    const auto array = owner.attr(name).cast<Array<T>>();
    arrays_.push_back(array);
    return array;
  }

  static const std::int32_t* within(const Integers& array, int low, int high) {
    check_range("An index", array.data(), array.size(), low, high);
    return array.data();
  }

  Span<std::int32_t> indices(py::handle owner, const char* name, int high) {
    const Integers array = kept<std::int32_t>(owner, name);
    return {within(array, 0, high), array.size()};
  }

  static bool is_below(int index, std::int64_t high) { return 0 <= index && index < high; }

  void add_curve(py::handle curve) {
    const Doubles knots = kept<double>(curve, "knots"), coefficients = kept<double>(curve, "coefficients");
    require(knots.size() > 0, "A curve needs a knot.");
    const double* table = checked("coefficients", coefficients, {knots.size(), kAny});
    curves_.push_back({{knots.data(), knots.size()}, table, int(coefficients.shape(1))});
  }

  Span<Instruction> tape(py::handle owner, const char* name) {
    const Integers array = kept<std::int32_t>(owner, name);
    const auto* all = reinterpret_cast<const Instruction*>(checked(name, array, {kAny, 4}));
    for (py::ssize_t k = 0; k < array.shape(0); ++k) {
      const auto [op, out, a, b] = all[k];
      require(is_below(int(op), int(Op::kConstant) + 1) && is_below(out, p.registers) &&
                  is_below(a, op == Op::kConstant ? constants_ : p.registers) &&
                  is_below(b, op == Op::kCurve ? p.curves.size : p.registers),
              "An instruction is out of range.");
    }
    return {all, array.shape(0)};
  }

  // The band takes in the unknowns of this jet in this row.
  void widen(int row, std::int64_t jet) {
    for (std::int64_t k = jet * p.reach; k < (jet + 1) * p.reach; ++k)
      if (p.weights[k] != 0)
        p.below = std::max(p.below, row - p.columns[k]), p.above = std::max(p.above, p.columns[k] - row);
  }

  Block block(py::handle given, int outputs_a_row) {
    const Integers rows = kept<std::int32_t>(given, "rows"), slopes = kept<std::int32_t>(given, "slopes");
    checked("rows", rows, {kAny, kAny});
    const Block b{given.attr("first_point").cast<int>(),
                  int(rows.shape(0)),
                  int(rows.shape(1)),
                  {within(rows, 0, p.size), rows.size()},
                  indices(given, "jets", p.jets),
                  tape(given, "timely"),
                  tape(given, "local"),
                  indices(given, "outputs", p.registers),
                  {reinterpret_cast<const Slope*>(checked("slopes", slopes, {kAny, 3})), slopes.shape(0)}};
    require(b.first_point >= 0 && b.first_point <= points_ - b.points && b.outputs.size == outputs_a_row * b.width,
            "A block's points or outputs do not match its rows.");
    for (const Slope* slope = b.slopes.data; slope < b.slopes.data + b.slopes.size; ++slope) {
      require(is_below(slope->output, b.width) && is_below(slope->jet, p.jets) && is_below(slope->value, p.registers),
              "A slope is out of range.");
      for (int n = 0; n < b.points; ++n)
        widen(b.rows.data[n * b.width + slope->output], std::int64_t(b.first_point + n) * p.jets + slope->jet);
    }
    return b;
  }

  Span<Block> blocks(py::handle owner, const char* name, int outputs_a_row) {
    std::vector<Block>& found = blocks_.emplace_back();
    for (const py::handle given : owner.attr(name)) found.push_back(block(given, outputs_a_row));
    return {found.data(), std::int64_t(found.size())};
  }

  std::vector<py::array> arrays_;
  std::vector<Curve> curves_;
  std::deque<std::vector<Block>> blocks_;
  int points_ = 0, constants_ = 0;
};

py::tuple integrate(const Backend& backend, const OwnedProblem& owned, const Doubles& parameters, const Doubles& times,
                    const Integers& events, double tolerance, double floor, double longest, std::int64_t most_steps,
                    int threads) {
  const Discretised& p = owned.p;
  checked("parameters", parameters, {kAny, kAny, p.parameters});
  const py::ssize_t count = parameters.shape(0), variants = parameters.shape(1);
  checked("times", times, {count, variants, kAny});
  checked("events", events, {count, times.shape(2)});
  require(backend.integrate && threads > 0 && count > 0 && variants > 0 && count * variants < kLargest && times.size(),
          "The integrator needs the CPU, a thread, a trial and a start.");
  const Trials trials{int(count),   int(variants), int(times.shape(2)), parameters.data(),
                      times.data(), events.data(), tolerance,           floor,
                      longest,      most_steps};
  Array<std::int64_t> steps(count);
  std::int64_t* taken = steps.mutable_data();
  const Doubles readings = filled({count, variants, p.times.size, p.observed.width},
                                  [&](double* out) { backend.integrate(p, trials, out, taken, threads); });
  return py::make_tuple(readings, steps);
}

}  // namespace

void bind_integration(py::module_& module) {
  py::class_<OwnedProblem>(module, "Discretised").def(py::init<const py::object&>());
  module.def("integrate", &integrate);
}

}  // namespace pdejet
