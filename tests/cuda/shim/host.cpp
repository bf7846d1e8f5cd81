// The CUDA kernels, unchanged, as a library for the host.
#include "../../../csrc/cuda/kernels.cu"

extern "C" const pdejet::Backend* emulated_backend() { return &pdejet::PDEJET_TARGET::backend(); }
