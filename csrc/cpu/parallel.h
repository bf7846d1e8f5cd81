// Threads and their scratch memory. Work is cut by the thread count alone, so sums keep their order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "../math/portable.h"

namespace pdejet::PDEJET_TARGET {

// `items` units of work in `parts` contiguous runs, none shorter than `grain` unless there is only one.
struct Partition {
  std::int64_t items;
  int parts;

  Partition(std::int64_t count, int threads, std::int64_t grain = 1)
      : items(count), parts(int(larger<std::int64_t>(1, smaller<std::int64_t>(threads, count / grain)))) {}

  // Calls f(part, begin, end), which must not throw.
  template <class F>
  void run(F&& f) const {
#ifdef _OPENMP
#pragma omp parallel for schedule(static, 1) num_threads(parts) if (parts > 1)
#endif
    for (int part = 0; part < parts; ++part) f(part, items * part / parts, items * (part + 1) / parts);
  }
};

// An uninitialised array for each part, on cache lines of its own.
template <class T>
class Scratch {
 public:
  Scratch(int parts, std::int64_t size)
      : stride_(ceil_div<std::size_t>(size * sizeof(T), kLine) * kLine),
        memory_(static_cast<char*>(::operator new(stride_ * parts, std::align_val_t(kLine)))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { ::operator delete(memory_, std::align_val_t(kLine)); }

  T* operator[](int part) const { return reinterpret_cast<T*>(memory_ + stride_ * part); }

  T* zeroed(int part) const { return static_cast<T*>(__builtin_memset((*this)[part], 0, stride_)); }

 private:
  static constexpr std::size_t kLine = 128;
  std::size_t stride_;
  char* memory_;
};

}  // namespace pdejet::PDEJET_TARGET
