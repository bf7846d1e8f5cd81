// The builds of the CPU backend that this processor can run.
#pragma once

#include <vector>

#include "../api.h"

namespace pdejet {

namespace baseline {
extern const Backend kBackend;
}
namespace avx2 {
extern const Backend kBackend;
}
namespace avx512 {
extern const Backend kBackend;
}

// Fastest first.
inline std::vector<const Backend*> cpu_backends() {
  std::vector<const Backend*> found;
#ifdef PDEJET_X86
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    found.push_back(&avx512::kBackend);
  if (has_avx2) found.push_back(&avx2::kBackend);
#endif
  found.push_back(&baseline::kBackend);
  return found;
}

}  // namespace pdejet
