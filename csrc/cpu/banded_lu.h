// Gaussian elimination of a band, with a matrix in each lane. The first lane chooses the pivots for all.
#pragma once

#include "../api.h"
#include "parallel.h"
#include "tape.h"

namespace pdejet::PDEJET_TARGET {

class BandedLu {
 public:
  BandedLu(int size, int below, int above)
      : size_(size),
        below_(below),
        stride_(2 * below + above + 1),
        entries_(1, std::int64_t(size) * stride_),
        scales_(1, size),
        numbers_(3, size) {}

  void clear() {
    entries_.zeroed(0);
    for (int i = 0; i < size_; ++i) lowest()[i] = i, ends()[i] = 0;
  }

  PDEJET_INLINE void add(int i, int j, Lanes value) {
    row(i)[j] += value;
    lowest()[j] = larger(lowest()[j], i), ends()[i] = larger(ends()[i], j + 1);
  }

  // The diagonal then holds the pivots' inverses. A singular matrix gives infinities.
  void factor() {
    double* scales = scales_[0];
    for (int i = 0; i < size_; ++i) {
      double largest = 0;
      for (int j = larger(i - below_, 0); j < ends()[i]; ++j) largest = larger(largest, __builtin_fabs(row(i)[j][0]));
      scales[i] = 1 / largest;
    }
    for (int k = 0; k < size_; ++k) {
      const int last = lowest()[k] = larger(lowest()[k], k ? lowest()[k - 1] : 0);
      const auto weight = [&](int i) { return __builtin_fabs(row(i)[k][0]) * scales[i]; };
      int pivot = k;
      for (int i = k + 1; i <= last; ++i) pivot = weight(i) > weight(pivot) ? i : pivot;
      if ((pivots()[k] = pivot) != k) {
        for (int j = k; j < larger(ends()[k], ends()[pivot]); ++j) exchange(row(k)[j], row(pivot)[j]);
        exchange(ends()[k], ends()[pivot]), exchange(scales[k], scales[pivot]);
      }
      const Lanes inverse = row(k)[k] = 1 / row(k)[k];
      for (int i = k + 1; i <= last; ++i) {
        if (is_zero(row(i)[k])) continue;
        const Lanes factor = row(i)[k] *= inverse;
        for (int j = k + 1; j < ends()[k]; ++j) row(i)[j] -= factor * row(k)[j];
        ends()[i] = larger(ends()[i], ends()[k]);
      }
    }
  }

  void solve(Lanes* x) const {
    for (int k = 0; k < size_; ++k) {
      const Lanes value = x[pivots()[k]];
      x[pivots()[k]] = x[k], x[k] = value;
      for (int i = k + 1; i <= lowest()[k]; ++i) x[i] -= row(i)[k] * value;
    }
    for (int k = size_ - 1; k >= 0; --k) {
      Lanes sum = x[k];
      for (int j = ends()[k] - 1; j > k; --j) sum -= row(k)[j] * x[j];
      x[k] = sum * row(k)[k];
    }
  }

 private:
  static PDEJET_INLINE bool is_zero(Lanes value) {
    if (value[0] != 0) return false;
    std::uint64_t bits = 0;
    for (int lane = 0; lane < kLanes<double>; ++lane) bits |= Bits<double>(value)[lane];
    return !(bits << 1);
  }

  // Indexed by the column.
  PDEJET_INLINE Lanes* row(int i) const { return entries_[0] + std::int64_t(i) * (stride_ - 1) + below_; }
  int* lowest() const { return numbers_[0]; }  // the last row that has an entry in each column
  int* ends() const { return numbers_[1]; }    // one past each row's last column
  int* pivots() const { return numbers_[2]; }

  int size_, below_, stride_;
  Scratch<Lanes> entries_;
  Scratch<double> scales_;
  Scratch<int> numbers_;
};

}  // namespace pdejet::PDEJET_TARGET
