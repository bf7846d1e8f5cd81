// The best few subsets of each size for a regression, by a beam search on its Gram matrix.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace pdejet {

class Subsets {
 public:
  using Terms = std::vector<int>;                        // rising
  using Ranked = std::vector<std::pair<double, Terms>>;  // by the squared residual, least first

  // gram (count + 1, count + 1) has the target last. Every subset holds all of `keep`, and the parent of each of
  // its terms. A term that needs none is its own, and so is each if `parents` is empty.
  Subsets(const double* gram, int count, Terms keep, Terms parents, int beam)
      : gram_(gram),
        count_(count),
        beam_(beam),
        keep_(std::move(keep)),
        parents_(std::move(parents)),
        best_(count + 1) {}

  // Terms are added, dropped and added again, which finds groups of them that are of no use one by one. The neighbours
  // of each start are always tried: with one term more, one fewer, or one swapped.
  // Subsets of fewer than `least` terms are not sought, so a start must then have at least so many.
  std::vector<Ranked> search(int least, int most, const std::vector<Terms>& starts) {
    offer(factorise(keep_), keep_);
    for (const Terms& start : starts) {
      offer(factorise(start), start);
      grow(start);
      for (const Terms& fewer : shrink(start)) grow(fewer);
    }
    const int first = std::max(least, int(keep_.size())), last = std::min(most + 2, count_);
    for (int pass = 0; pass < 3; ++pass)
      for (int step = 0; step < last - first; ++step)
        for (const auto& item : best_[pass == 1 ? last - step : first + step])
          pass == 1 ? void(shrink(item.second)) : grow(item.second);
    return best_;
  }

 private:
  static constexpr double kDependent = 1e-12;  // of a column's square: what is left of one in the span of the others

  double at(int i, int j) const { return gram_[std::size_t(i) * (count_ + 1) + j]; }

  // Gram-Schmidt. Afterwards row r of `rows_` holds every column's component along the r-th term, `left_` what remains
  // of each column's square, and `along_` of its product with the target. Returns what remains of the target's square.
  double factorise(const Terms& terms) {
    const std::size_t width = count_ + 1;
    rows_.assign(terms.size() * width, 0);
    left_.resize(width), along_.resize(width);
    for (std::size_t k = 0; k < width; ++k) left_[k] = at(k, k), along_[k] = at(count_, k);
    for (std::size_t r = 0; r < terms.size(); ++r) {
      const int term = terms[r];
      if (!is_independent(term)) continue;
      double* row = &rows_[r * width];
      const double inverse = 1 / std::sqrt(left_[term]);
      for (std::size_t k = 0; k < width; ++k) row[k] = at(term, k) * inverse;
      for (std::size_t q = 0; q < r; ++q) {
        const double *earlier = &rows_[q * width], share = earlier[term] * inverse;
        for (std::size_t k = 0; k < width; ++k) row[k] -= share * earlier[k];
      }
      const double target = row[count_];
      for (std::size_t k = 0; k < width; ++k) left_[k] -= row[k] * row[k], along_[k] -= row[k] * target;
    }
    return left_[count_];
  }

  static Terms all_of(std::size_t count) {
    Terms all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  // Once all terms are factorised: what the residual gains without each, from the inverse of the factor. Empty if some
  // are all but dependent, since the inverse would then be rounding.
  std::vector<double> losses() const {
    const std::size_t width = count_ + 1;
    std::vector<double> found(count_), inverse(width);
    for (int r = 0; r < count_; ++r)
      if (!(rows_[r * width + r] * rows_[r * width + r] > std::sqrt(kDependent) * at(r, r))) return {};
    for (int term = 0; term < count_; ++term) {
      std::fill(inverse.begin(), inverse.end(), 0);
      inverse[term] = 1;
      double variance = 0;
      for (int r = term; r < count_; ++r) {
        const double *row = &rows_[r * width], entry = inverse[r] / row[r];
        for (std::size_t k = r + 1; k < width; ++k) inverse[k] -= entry * row[k];
        variance += entry * entry;
      }
      found[term] = inverse[count_] * inverse[count_] / variance;  // That entry is minus the term's coefficient.
    }
    return found;
  }

  static bool holds(const Terms& terms, int term) { return std::binary_search(terms.begin(), terms.end(), term); }

  int parent(int term) const { return parents_.empty() ? term : parents_[term]; }

  bool is_independent(int term) const { return left_[term] > kDependent * at(term, term); }

  void grow(const Terms& terms) {
    const double residual = factorise(terms);
    for (int k = 0; k < count_; ++k) {
      const double value = residual - (is_independent(k) ? along_[k] * along_[k] / left_[k] : 0);
      if (!has_room(value, terms.size() + 1) || holds(terms, k) || (parent(k) != k && !holds(terms, parent(k))))
        continue;
      Terms more = terms;
      more.insert(std::lower_bound(more.begin(), more.end(), k), k);
      offer(value, more);
    }
  }

  // Returns all that were tried.
  std::vector<Terms> shrink(const Terms& terms) {
    const std::size_t width = terms.size() + 1;
    std::vector<double> subgram(width * width);  // Only these terms and the target matter here.
    auto column = [&](std::size_t i) { return i < terms.size() ? terms[i] : count_; };
    for (std::size_t i = 0; i < subgram.size(); ++i) subgram[i] = at(column(i / width), column(i % width));
    Subsets small(subgram.data(), int(terms.size()), {}, {}, 0);
    const double residual = small.factorise(all_of(terms.size()));
    const std::vector<double> losses = small.losses();
    std::vector<Terms> tried;
    for (std::size_t dropped = 0; dropped < terms.size(); ++dropped) {
      if (holds(keep_, terms[dropped])) continue;
      Terms places, &fewer = tried.emplace_back();
      for (std::size_t i = 0; i < terms.size(); ++i)
        if (i != dropped && (parent(terms[i]) != terms[dropped] || holds(keep_, terms[i])))
          places.push_back(int(i)), fewer.push_back(terms[i]);
      const bool is_known = !losses.empty() && fewer.size() + 1 == terms.size();
      offer(is_known ? residual + losses[dropped] : small.factorise(places), fewer);
    }
    return tried;
  }

  bool has_room(double value, std::size_t size) const {
    return size < best_.size() && (int(best_[size].size()) < beam_ || value < best_[size].back().first);
  }

  void offer(double value, const Terms& terms) {
    value = value > 0 ? value : 0;
    Ranked& ranked = best_[terms.size()];
    auto is_same = [&](const auto& item) { return item.second == terms; };
    if (!has_room(value, terms.size()) || std::any_of(ranked.begin(), ranked.end(), is_same)) return;
    auto is_worse = [&](const auto& item) { return item.first > value; };
    ranked.emplace(std::find_if(ranked.begin(), ranked.end(), is_worse), value, terms);
    if (int(ranked.size()) > beam_) ranked.pop_back();
  }

  const double* gram_;
  int count_, beam_;
  Terms keep_, parents_;
  std::vector<Ranked> best_;
  std::vector<double> rows_, left_, along_;
};

}  // namespace pdejet
