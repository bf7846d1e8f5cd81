// Stiff equations and their sensitivities, by the Rosenbrock method RODAS of order 4 (Hairer and Wanner, Solving
// Ordinary Differential Equations II, VI.4). CMake compiles this file once for each instruction set.
#include "banded_lu.h"

namespace pdejet::avx2 {
void integrate(const Discretised&, const Trials&, double* readings, std::int64_t* steps, int threads);
}

namespace pdejet::PDEJET_TARGET {
namespace {

constexpr int kStages = 6, kOthers = kLanes<double> - 1;
constexpr double kGamma = 0.25, kNan = __builtin_nan("");
constexpr double kNodes[kStages] = {0, 0.386, 0.21, 0.63, 1, 1};
constexpr double kByTime[kStages] = {0.25, -0.1043, 0.1035, -0.0362, 0, 0};
constexpr double kA[kStages][kStages] = {
    {},
    {1.544},
    {0.9466785280815826, 0.2557011698983284},
    {3.314825187068521, 2.896124015972201, 0.9986419139977817},
    {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950},
    {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950, 1}};
constexpr double kC[kStages][kStages] = {
    {},
    {-5.6688},
    {-2.430093356833875, -0.2063599157091915},
    {-0.1073529058151375, -9.594562251023355, -20.47028614809616},
    {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160},
    {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054}};
constexpr double kDense[2][kStages - 1] = {
    {10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662},
    {-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872}};

// Hairer's bounds on the change of a step, and his margin.
constexpr double kMostGrowth = 6, kMostShrinking = 0.2, kSafety = 0.9;
constexpr double kFirstStep = 1e-4;  // of the longest
constexpr double kSettled = 1e-9;    // a relative step of Newton's, whose square is rounding
constexpr double kBlownUp = 1e130;   // far beyond any field, and its square is still finite
constexpr int kNewtonSteps = 60;

// Ahead of a front the field is next to nothing, and subnormal numbers would take a hundred times as long.
struct FlushingToZero {
#if defined(__SSE2__)
  static constexpr unsigned kFlags = 0x8040;  // of the MXCSR: flush results to zero, and take operands as zero
  const unsigned before = __builtin_ia32_stmxcsr();
  FlushingToZero() { __builtin_ia32_ldmxcsr(before | kFlags); }
  ~FlushingToZero() { __builtin_ia32_ldmxcsr(before); }
#endif
};

// One trial's first variant, and the next few.
class Pack {
 public:
  Pack(const Discretised& problem, const Trials& trials, double* readings)
      : p_(problem),
        trials_(trials),
        readings_(readings),
        lu_(p_.size, p_.below, p_.above),
        file_(1, p_.registers),
        vectors_(kStages + 6, p_.size),
        peaks_(1, p_.size),
        registers_(file_.zeroed(0)),
        state_(vectors_[kStages]),
        next_(vectors_[kStages + 1]),
        drift_(vectors_[kStages + 2]),
        work_(vectors_[kStages + 3]),
        target_(vectors_[kStages + 4]),
        rates_(vectors_[kStages + 5]) {
    for (int i = 0; i < p_.size; ++i) has_constraints_ |= p_.held[i] < 0;
    for (const Block* block = p_.rates.data; block < p_.rates.data + p_.rates.size; ++block)
      for (std::int64_t k = 0; k < block->local.size; ++k) has_kinks_ |= block->local.data[k].op == Op::kMax;
  }

  // Returns the steps that were tried.
  std::int64_t solve(int trial, int pack) {
    for (int lane = 0; lane <= kOthers; ++lane)
      variant_[lane] =
          std::int64_t(trial) * trials_.variants + (lane ? smaller(pack * kOthers + lane, trials_.variants - 1) : 0);
    writes_first_ = !pack, read_ = steps_ = 0, step_ = kFirstStep * trials_.longest;
    for (int k = 0; k < p_.parameters; ++k)
      registers_[kFirstJet + p_.jets + k] = gathered(trials_.parameters, p_.parameters, k);
    run(p_, p_.fixed, registers_, branches_);
    peaks_.zeroed(0);
    for (int i = 0; i < p_.size; ++i) state_[i] = splat(p_.guess[i]);
    const auto at = [&](int b) { return gathered(trials_.times, trials_.breaks, b); };
    Lanes now = registers_[kMiddle] = at(0);
    for (int b = trials_.breaks - 1; b; --b)
      if (at(b)[0] > now[0]) registers_[kMiddle] = (now + at(b)) / 2;
    bool is_sound = settle(p_.starts, now, false);
    while (is_sound && read_ < p_.times.size && p_.times.data[read_] <= now[0]) observe(state_);
    for (int b = 0; is_sound && b + 1 < trials_.breaks && read_ < p_.times.size; ++b) {
      const Lanes end = at(b + 1);
      const int event = trials_.events[std::int64_t(trial) * trials_.breaks + b];
      if (end[0] > now[0]) registers_[kMiddle] = (now + end) / 2;
      if (event || (b && has_constraints_)) is_sound = restart(now, event);
      if (is_sound && end[0] > now[0]) is_sound = advance(now, end);
      now = end;
    }
    for (; read_ < p_.times.size; ++read_)
      for (int k = 0; k < p_.observed.width; ++k) write(k, splat(kNan));
    return steps_;
  }

 private:
  Lanes gathered(const double* table, int width, int column) const {
    return by_lane([&](int lane) { return table[variant_[lane] * width + column]; });
  }

  PDEJET_INLINE Lanes jet(std::int64_t number, const Lanes* unknowns) const {
    Lanes sum{};
    for (std::int64_t k = number * p_.reach; k < (number + 1) * p_.reach; ++k)
      sum += p_.weights[k] * unknowns[p_.columns[k]];
    return sum;
  }

  PDEJET_INLINE void add_jet(int row, std::int64_t number, Lanes factor) {
    for (std::int64_t k = number * p_.reach; k < (number + 1) * p_.reach; ++k)
      if (p_.weights[k] != 0) lu_.add(row, p_.columns[k], p_.weights[k] * factor);
  }

  PDEJET_INLINE void run_at(const Block& block, std::int64_t point, const Lanes* unknowns) {
    registers_[kPlace] = splat(p_.places[point]);
    for (std::int64_t k = 0; k < block.jets.size; ++k)
      registers_[kFirstJet + block.jets.data[k]] = jet(point * p_.jets + block.jets.data[k], unknowns);
    run(p_, block.local, registers_, branches_);
  }

  // Calls f(block, point, rows) once the registers hold the outputs there.
  template <class F>
  PDEJET_INLINE void each_point(Span<Block> blocks, Lanes time, const Lanes* unknowns, F&& f) {
    registers_[kTime] = time, branches_ = 0;
    for (const Block* block = blocks.data; block < blocks.data + blocks.size; ++block) {
      run(p_, block->timely, registers_, branches_);
      for (int n = 0; n < block->points; ++n) {
        run_at(*block, block->first_point + n, unknowns);
        f(*block, std::int64_t(block->first_point + n), block->rows.data + n * block->width);
      }
    }
  }

  void evaluate(Span<Block> blocks, Lanes time, const Lanes* unknowns, Lanes* out) {
    each_point(blocks, time, unknowns, [&](const Block& block, std::int64_t, const std::int32_t* rows) {
      for (int k = 0; k < block.width; ++k) out[rows[k]] = registers_[block.outputs.data[k]];
    });
  }

  // Factors  inertia * held jets − Jacobian. If the states `stay`, the rows that hold a jet have no Jacobian.
  void linearise(Span<Block> blocks, Lanes time, Lanes inertia, bool stay, Lanes* out) {
    lu_.clear();
    each_point(blocks, time, state_, [&](const Block& block, std::int64_t point, const std::int32_t* rows) {
      for (int k = 0; k < block.width; ++k) {
        out[rows[k]] = registers_[block.outputs.data[k]];
        drift_[rows[k]] = registers_[block.outputs.data[block.width + k]];
      }
      for (const Slope* slope = block.slopes.data; slope < block.slopes.data + block.slopes.size; ++slope)
        if (!stay || p_.held[rows[slope->output]] < 0)
          add_jet(rows[slope->output], point * p_.jets + slope->jet, -registers_[slope->value]);
    });
    for (int i = 0; inertia[0] != 0 && i < p_.size; ++i)
      if (p_.held[i] >= 0) add_jet(i, p_.held[i], inertia);
    lu_.factor();
  }

  // Newton's method on all rows; if it `has_target`, the held jets are to be `target_`. A step after which the next
  // would be longer is halved.
  bool settle(Span<Block> blocks, Lanes time, bool has_target) {
    double before = __builtin_inf();
    for (int done = 0; done < kNewtonSteps; ++done) {
      linearise(blocks, time, splat(double(has_target)), has_target, work_);
      for (int i = 0; has_target && i < p_.size; ++i)
        if (p_.held[i] >= 0) work_[i] = target_[i] - jet(p_.held[i], state_);
      lu_.solve(work_);
      double length = 0, size = 1;
      for (int i = 0; i < p_.size; ++i) length += work_[i][0] * work_[i][0], size += state_[i][0] * state_[i][0];
      if (!(length < before)) {
        if (!done) return false;
        for (int i = 0; i < p_.size; ++i) state_[i] -= next_[i] *= 0.5;
        continue;
      }
      for (int i = 0; i < p_.size; ++i) state_[i] += next_[i] = work_[i];
      if (length < kSettled * kSettled * size) return true;
      before = length;
    }
    return false;
  }

  // Makes the jump, and meets the constraints as they now are.
  bool restart(Lanes time, int event) {
    for (int i = 0; i < p_.size; ++i) target_[i] = Lanes{};
    registers_[kEvent] = splat(double(event));
    if (event) evaluate(p_.jumps, time, state_, target_);
    for (int i = 0; i < p_.size; ++i)
      if (p_.held[i] >= 0) target_[i] += jet(p_.held[i], state_);
    return settle(p_.linearised, time, true);
  }

  // From `state_` to `next_`. Returns the error over the tolerance.
  //
  // Past a kink the Jacobian no longer holds, and a stiff one would hide the error from the method's own estimate. So
  // there, the step must also agree with the trapezoidal rule.
  double attempt(Lanes time, Lanes step) {
    const Lanes inverse = 1 / step;
    if (has_kinks_) evaluate(p_.rates, time, state_, rates_);
    const std::uint64_t before = branches_;
    bool is_kinked = false;
    linearise(p_.linearised, time, inverse / kGamma, false, vectors_[0]);
    unrolled<0, kStages>([&](auto stage) PDEJET_LAMBDA {
      Lanes* side = vectors_[stage];
      if constexpr (stage > 0) {
        for (int i = 0; i < p_.size; ++i) {
          Lanes moved = state_[i], carried{};
          for (int s = 0; s < stage; ++s)
            moved += kA[stage][s] * vectors_[s][i], carried += kC[stage][s] * vectors_[s][i];
          next_[i] = moved, work_[i] = carried * inverse;
        }
        evaluate(p_.rates, time + kNodes[stage] * step, next_, side);
        is_kinked |= has_kinks_ && branches_ != before;
        for (int i = 0; is_kinked && stage == kStages - 1 && i < p_.size; ++i) rates_[i] += side[i];
      }
      for (int i = 0; i < p_.size; ++i) {
        side[i] += kByTime[stage] * step * drift_[i];
        if (stage > 0 && p_.held[i] >= 0) side[i] += jet(p_.held[i], work_);
      }
      lu_.solve(side);
    });
    for (int i = 0; i < p_.size; ++i) next_[i] += vectors_[kStages - 1][i];
    double sum = 0, count = 0, *peaks = peaks_[0];
    for (int i = 0; i < p_.size; ++i) {
      if (p_.held[i] < 0) continue;
      const double first = jet(p_.held[i], state_)[0], after = jet(p_.held[i], next_)[0];
      const double size = larger(__builtin_fabs(first), __builtin_fabs(after));
      const double scale = size + trials_.floor * larger(peaks[p_.fields[i]], p_.least[i]);
      double error = __builtin_fabs(jet(p_.held[i], vectors_[kStages - 1])[0]);
      if (is_kinked) error += __builtin_fabs(after - first - step[0] * rates_[i][0] / 2);
      sum += error * error / (scale * scale), ++count;
    }
    return __builtin_sqrt(sum / count) / trials_.tolerance;
  }

  // All lanes take the same shares of the way from `first` to `last`.
  bool advance(Lanes first, Lanes last) {
    const Lanes span = last - first;
    double growth = kMostGrowth;
    for (double done = 0; done < 1 && read_ < p_.times.size;) {
      const double wanted = smaller(step_, trials_.longest) / span[0];
      const bool is_last = done + wanted > 1 - kFirstStep * wanted;
      const double share = is_last ? 1 - done : wanted;
      if (++steps_ > trials_.most_steps || done + share == done) return false;
      const Lanes time = first + done * span, step = share * span;
      const double error = attempt(time, step), factor = kSafety / __builtin_sqrt(__builtin_sqrt(error));
      const double proposed = step[0] * (factor > kMostShrinking ? smaller(factor, growth) : kMostShrinking);
      step_ = is_last && error <= 1 ? larger(step_, proposed) : proposed;
      growth = error <= 1 ? kMostGrowth : 1;
      if (!(error <= 1)) continue;
      done = is_last ? 1 : done + share;
      observe_until(is_last ? last[0] : time[0] + step[0], time, step);
      exchange(state_, next_);
      for (int i = 0; i < p_.size; ++i) {
        double& peak = peaks_[0][p_.fields[i]];
        if (p_.held[i] >= 0) peak = larger(peak, __builtin_fabs(jet(p_.held[i], state_)[0]));
        if (peak > kBlownUp) return false;
      }
    }
    return true;
  }

  // The readings within the step that was just taken, from its cubic interpolant.
  void observe_until(double end, Lanes time, Lanes step) {
    for (double known = kNan; read_ < p_.times.size && p_.times.data[read_] <= end; observe(work_)) {
      if (known == p_.times.data[read_]) continue;
      known = p_.times.data[read_];
      const Lanes s = (known - time) / step;
      for (int i = 0; i < p_.size; ++i) {
        Lanes even{}, odd{};
        for (int k = 0; k < kStages - 1; ++k)
          even += kDense[0][k] * vectors_[k][i], odd += kDense[1][k] * vectors_[k][i];
        work_[i] = (1 - s) * state_[i] + s * (next_[i] + (1 - s) * (even + s * odd));
      }
    }
  }

  void observe(const Lanes* unknowns) {
    registers_[kTime] = splat(p_.times.data[read_]);
    run(p_, p_.observed.timely, registers_, branches_);
    run_at(p_.observed, p_.sensors[read_], unknowns);
    for (int k = 0; k < p_.observed.width; ++k) write(k, registers_[p_.observed.outputs.data[k]]);
    ++read_;
  }

  void write(int output, Lanes value) {
    for (int lane = !writes_first_; lane <= kOthers; ++lane)
      if (!lane || variant_[lane] != variant_[0])
        readings_[(variant_[lane] * p_.times.size + read_) * p_.observed.width + output] = value[lane];
  }

  const Discretised& p_;
  const Trials& trials_;
  double* readings_;
  BandedLu lu_;
  Scratch<Lanes> file_, vectors_;  // The first vectors are the stages.
  Scratch<double> peaks_;
  Lanes *registers_, *state_, *next_, *drift_, *work_, *target_, *rates_;
  std::int64_t variant_[kLanes<double>] = {}, read_ = 0, steps_ = 0;
  std::uint64_t branches_ = 0;
  double step_ = 0;
  bool has_constraints_ = false, has_kinks_ = false, writes_first_ = false;
};

}  // namespace

void integrate(const Discretised& problem, const Trials& trials, double* readings, std::int64_t* steps, int threads) {
#if defined(__AVX512F__)
  // Where half the lanes will do, so will half the memory, and a band then stays in the first-level cache.
  if (2 * trials.variants <= kLanes<double>) return avx2::integrate(problem, trials, readings, steps, threads);
#endif
  const int packs = larger(ceil_div(trials.variants - 1, kOthers), 1), jobs = trials.count * packs;
  int next = 0;
  const auto work = [&](int, const Launch&) {
    [[maybe_unused]] const FlushingToZero flushing;
    Pack pack(problem, trials, readings);
    for (int job; (job = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < jobs;) {
      const std::int64_t taken = pack.solve(job / packs, job % packs);
      if (job % packs == 0) steps[job / packs] = taken;
    }
  };
  const Launch launch{jobs > 1 ? threads : 1, 0, nullptr, nullptr, nullptr};
  each_job(launch.threads, launch, work);
}

}  // namespace pdejet::PDEJET_TARGET
