// Threads and their scratch memory.
#pragma once

#include <sched.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>

#include "../math/portable.h"
#include "team.h"

namespace pdejet::PDEJET_TARGET {

inline constexpr std::int64_t kWorkPerWorker = 1 << 17;  // vector operations that take as long as waking a thread

// `items` units of work in `parts` contiguous runs. Workers take runs as they come free, which evens out a slow core;
// whatever is summed must therefore be kept by part. `grain` items are worth a worker, and `run` items a run more.
struct Partition {
  static constexpr int kRunsPerWorker = 8;
  std::int64_t items;
  int team, workers, parts;

  Partition(std::int64_t count, int threads, std::int64_t grain, std::int64_t run = INT64_MAX)
      : items(count),
        team(threads),
        workers(between_one_and(threads, count / grain)),
        parts(workers * between_one_and(workers > 1 ? kRunsPerWorker : 1, count / workers / run)) {}

  // For sums, whose rounding must not depend on the threads: at most so many parts, of at least `grain` items.
  static Partition fixed(std::int64_t count, int threads, std::int64_t grain, int most) {
    const int parts = int(std::bit_floor(unsigned(between_one_and(most, count / grain))));
    Partition partition(count, threads, grain);
    partition.parts = parts, partition.workers = smaller(threads, parts);
    return partition;
  }

  // Calls f(worker, part, begin, end), which must not throw. With one run for each, the worker is the part.
  template <class F>
  void run(F&& f) const {
    int next = workers;
    const auto work = [&](int worker) {
      for (int part = worker; part < parts; part = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED))
        f(worker, part, items * part / parts, items * (part + 1) / parts);
    };
#ifdef _OPENMP
    if (workers > 1 && !prefers_team) {
      // It asks for as many threads as torch does, since libgomp ends and starts threads whenever the number changes.
#pragma omp parallel for schedule(dynamic) num_threads(team)
      for (int worker = 0; worker < workers; ++worker) work(worker);
      return;
    }
#endif
    run_on_team(workers, [](const void* task, int worker) { (*static_cast<decltype(&work)>(task))(worker); }, &work);
  }

 private:
  static int between_one_and(int most, std::int64_t n) {
    return int(larger<std::int64_t>(1, smaller<std::int64_t>(most, n)));
  }
};

// Calls f(job, launch) for each of `count` jobs of like size. Threads take whole jobs as they come free, and then
// share each of the few that are left over.
template <class F>
void each_job(int count, const Launch& launch, F&& f) {
  const int whole = count - count % launch.threads;
  Launch alone = launch;
  alone.threads = 1;
  bool exhausted = false;
  Partition(whole, launch.threads, 1, 1).run([&](int, int, std::int64_t begin, std::int64_t end) {
    try {
      for (int job = int(begin); job < end; ++job) f(job, alone);
    } catch (const std::bad_alloc&) {
      __atomic_store_n(&exhausted, true, __ATOMIC_RELAXED);
    }
  });
  if (exhausted) throw std::bad_alloc();
  for (int job = whole; job < count; ++job) f(job, launch);
}

// Rows that threads take and finish in order. None waits for rows that no running thread has taken.
class Pipeline {
 public:
  std::int64_t take(int rows) { return __atomic_fetch_add(&taken_, rows, __ATOMIC_RELAXED); }
  void finish(std::int64_t rows) { __atomic_store_n(&finished_, rows, __ATOMIC_RELEASE); }
  void await(std::int64_t rows) const {
    while (__atomic_load_n(&finished_, __ATOMIC_ACQUIRE) < rows) sched_yield();
  }

 private:
  std::int64_t taken_ = 0, finished_ = 0;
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
