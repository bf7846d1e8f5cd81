#include "sleepers.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace pdejet {

Sleepers::Sleepers() {
#ifdef _OPENMP
  // A thread's team lives as long as that thread does.
  leader_ = std::thread([dismissal = dismissed_.get_future()] {
#pragma omp parallel num_threads(omp_get_num_procs() + 1)
    {
#pragma omp barrier
    }
    dismissal.wait();
  });
#endif
}

void Sleepers::dismiss() {
  if (!leader_.joinable()) return;
  dismissed_.set_value();
  leader_.join();
}

}  // namespace pdejet
