// Keeps OpenMP's threads from spinning while they wait for each other.
#pragma once

#include <future>
#include <thread>

namespace pdejet {

// By default a thread of libgomp spins for milliseconds at a barrier. Beside a busy process it then burns the time of
// the very thread that it waits for. The setting is read only once, as torch loads. But libgomp's manual says, under
// GOMP_SPINCOUNT, that it spins only 100 times while it has more threads than there are processors. So this holds that
// many more, asleep, until they are dismissed. Without OpenMP it does nothing.
class Sleepers {
 public:
  Sleepers();
  ~Sleepers() { dismiss(); }
  void dismiss();

 private:
  std::promise<void> dismissed_;
  std::thread leader_;
};

}  // namespace pdejet
