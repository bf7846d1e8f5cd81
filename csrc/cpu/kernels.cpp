// The CPU backend. CMake compiles this file once for each instruction set, with PDEJET_TARGET set to its name.
#include "chords.h"
#include "product.h"

#define PDEJET_QUOTE(name) #name
#define PDEJET_NAME(name) PDEJET_QUOTE(name)

namespace pdejet::PDEJET_TARGET {

void solve_banded(const Banded&, double* solutions, double* residuals, double* leverages);
void integrate(const Discretised&, const Trials&, double* readings, std::int64_t* steps, int threads);
extern const SplineKernels kSplineKernels;

void solve(const Regressions& problem, double* coefficients, double* residuals, const Launch& launch) {
  const Partition partition(problem.count, launch.threads, problem.terms > 64 ? 1 : 16);
  const Scratch<double> work(partition.parts, solve_workspace(problem.terms));
  const Scratch<int> columns(partition.parts, problem.terms);
  partition.run([&](int, int part, std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i)
      residuals[i] = solve_one(problem, i, work[part], columns[part], coefficients + i * problem.terms);
  });
}

template <class T>
constexpr PatchKernels<T> kPatchKernels = {patch_jets<T>, patch_backward<T>, patch_curvature<T>,
                                           cholesky<T>,   substitute<T>,     inverse_trace<T>};

template <class T>
constexpr Kernels<T> kKernels = {record_bytes<T>,     jets<T>, jets_backward<T>, jets_jacobian<T>, combine<T>,
                                 combine_backward<T>, gram<T>, add_square<T>,    product<T>,       &kPatchKernels<T>};

extern const Backend kBackend = {PDEJET_NAME(PDEJET_TARGET),
                                 kKernels<float>,
                                 kKernels<double>,
                                 solve,
                                 solve_banded,
                                 &kSplineKernels,
                                 integrate,
                                 patch_residuals,
                                 patch_chords};

}  // namespace pdejet::PDEJET_TARGET
