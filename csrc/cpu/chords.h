// The chord iterations that bend a Levenberg-Marquardt step back into its valley. Each patch runs its own to their
// end, while its factor is in the cache. `solver.py` has the twin, which serves GPUs and any network or term.
#pragma once

#include <deque>

#include "../math/least_squares.h"
#include "cholesky.h"
#include "library.h"
#include "patches.h"

namespace pdejet::PDEJET_TARGET {

// One patch's share of a block, with room for its rows and residuals.
class PatchBlock {
 public:
  PatchBlock(const ResidualBlock& block, int patch)
      : block_(block),
        net_(network_of(block.patches, patch)),
        first_(block.patches.starts[patch]),
        jet_rows_(jet_rows(block.patches)),
        conversion_(block.conversions + std::int64_t(patch) * 2 * jet_rows_),
        jets_(1, jet_rows_ * net_.count),
        rows_(1, block.terms.row_count * net_.count),
        residuals_(1, block.count * net_.count) {
    copy_rows(block.terms.rows + first_, block.terms.count, rows_[0] + jet_rows_ * net_.count, net_.count,
              block.terms.row_count - jet_rows_, net_.count);
  }

  // The residuals (count, points) at these weights.
  const double* evaluate(const float* weights, const Launch& launch) {
    Network<float> net = net_;
    net.weights = weights;
    if (net.count) jets(net, jets_[0], launch);
    for (std::int64_t row = 0; row < jet_rows_; ++row) {
      const double gain = conversion_[row], offset = conversion_[jet_rows_ + row];
      for (std::int64_t i = row * net.count; i < (row + 1) * net.count; ++i) rows_[0][i] = jets_[0][i] * gain + offset;
    }
    Terms<double> terms = block_.terms;
    terms.rows = rows_[0], terms.count = net.count;
    combine(terms, block_.mix, block_.count, residuals_[0], launch);
    return residuals_[0];
  }

  double cost(const float* weights, const Launch& launch) {
    const double* residuals = evaluate(weights, launch);
    const std::int64_t size = block_.count * net_.count;
    Vec<double> squares{};
    for (std::int64_t i = 0; i < size; i += kLanes<double>)
      squares += load(residuals + i, size - i) * load(residuals + i, size - i);
    double sum = 0;
    for (int lane = 0; lane < kLanes<double>; ++lane) sum += squares[lane];
    return sum;
  }

  // The last residuals times the Jacobian at the block's own weights.
  void pull_back(float* gradient, const Launch& launch) {
    const std::int64_t count = net_.count;
    float* __restrict cotangent = jets_.zeroed(0);
    for (std::int64_t r = 0; r < block_.count; ++r) {
      for (std::int64_t row = 0; row < jet_rows_; ++row) {
        const float* slopes = block_.slopes + (r * jet_rows_ + row) * block_.terms.count + first_;
        const double* residuals = residuals_[0] + r * count;
        for (std::int64_t i = 0; i < count; ++i) cotangent[row * count + i] += slopes[i] * float(residuals[i]);
      }
    }
    jets_backward(net_, cotangent, gradient, launch);
  }

 private:
  const ResidualBlock& block_;
  const Network<float> net_;
  const std::int64_t first_, jet_rows_;
  const double* conversion_;
  Scratch<float> jets_;
  Scratch<double> rows_, residuals_;
};

inline void patch_residuals(const ResidualBlock& block, double* out, const Launch& launch) {
  const auto run = [&](int p, const Network<float>& net, const Launch& inner) {
    PatchBlock share(block, p);
    copy_rows(share.evaluate(net.weights, inner), net.count, out + block.patches.starts[p], block.terms.count,
              block.count, net.count);
  };
  each_patch(block.patches, launch, run, [](int) {});
}

// The first `count` targets, in the proportions, summing to 1, that make the shortest sum of the gradients.
inline void anderson(const Scratch<float>& gradients, const Scratch<float>& targets, int count, int size, double ridge,
                     float* out) {
  const int terms = count + 1;
  const Scratch<double> work(3, solve_workspace(terms));
  const Scratch<int> columns(1, terms);
  const Scratch<bool> mask(1, terms);
  double *gram = work[1], *proportions = work[2], total = 0;
  for (int i = 0; i < terms; ++i) {
    mask[0][i] = i < count;
    for (int j = 0; j <= i; ++j) {
      double product = i == count;  // The border of ones is the right-hand side.
      for (int k = 0; i < count && k < size; ++k) product += double(gradients[i][k]) * gradients[j][k];
      gram[i * terms + j] = gram[j * terms + i] = product;
    }
  }
  const std::int64_t target = count;
  solve_one({gram, mask[0], &target, terms, 1, ridge}, 0, work[0], columns[0], proportions);
  for (int i = 0; i < count; ++i) total += proportions[i];
  clear(out, size);
  for (int i = 0; i < count; ++i)
    for (int k = 0; k < size; ++k) out[k] += float(proportions[i] / total) * targets[i][k];
}

// Improves `best`, patch p's weights after the straight step, and returns its cost.
inline double follow_chords(const Chords& problem, int p, float* best, const Launch& launch) {
  const int size = problem.factors.size;
  const std::int64_t at = std::int64_t(p) * size;
  const float *start = problem.blocks[0].patches.all.weights + at, *added = problem.added + at;
  const Triangles<float> factor{problem.factors.at + at * size, 1, size};
  const Scratch<float> vectors(3, size), gradients(problem.rounds, size), targets(problem.rounds, size);
  float *now = vectors[0], *gradient = vectors[1], *part = vectors[2];
  std::deque<PatchBlock> blocks;
  for (int b = 0; b < problem.block_count; ++b) blocks.emplace_back(problem.blocks[b], p);
  const auto cost_now = [&] {
    double sum = 0;
    for (int k = 0; k < size; ++k) sum += double(now[k] - problem.anchor[k]) * (now[k] - problem.anchor[k]);
    sum *= problem.decays[p];
    for (PatchBlock& block : blocks) sum += block.cost(now, launch);
    return sum;
  };

  copy_rows(best, 0, now, 0, 1, size);
  double least = cost_now();
  for (int done = 0; done < problem.rounds && least > problem.enough[p] && __builtin_isfinite(least); ++done) {
    for (int k = 0; k < size; ++k)
      gradient[k] = problem.decays[p] * (now[k] - problem.anchor[k]) + added[k] * (now[k] - start[k]);
    for (PatchBlock& block : blocks) {
      block.pull_back(part, launch);
      for (int k = 0; k < size; ++k) gradient[k] += part[k];
    }
    substitute(factor, gradient, 1, false, gradients[done], launch);
    substitute(factor, gradients[done], 1, true, part, launch);
    for (int k = 0; k < size; ++k) targets[done][k] = now[k] - part[k];
    anderson(gradients, targets, done + 1, size, problem.ridge, now);
    if (const double cost = cost_now(); cost < least) {
      least = cost;
      copy_rows(now, 0, best, 0, 1, size);
    } else if (done) {  // The first correction may overshoot, and still point the way.
      break;
    }
  }
  return least;
}

inline void patch_chords(const Chords& problem, float* weights, double* costs, const Launch& launch) {
  each_job(problem.factors.count, launch, [&](int p, const Launch& inner) {
    costs[p] = follow_chords(problem, p, weights + std::int64_t(p) * problem.factors.size, inner);
  });
}

}  // namespace pdejet::PDEJET_TARGET
