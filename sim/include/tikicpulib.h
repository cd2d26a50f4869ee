// Launches kernels as the vendor's CPU unit tests do.
#pragma once

#include "kernel_operator.h"
#include "tilewright/sim/launch.h"

enum class KernelMode { MIX_MODE, AIC_MODE, AIV_MODE, MIX_AIC_1_1 };

namespace AscendC {

using ::KernelMode;

/// Zeroed global memory, of exactly that size as far as the checker is concerned.
inline void* GmAlloc(size_t bytes) { return ::tilewright::sim::allocate_global(bytes); }
inline void GmFree(void* address) { ::tilewright::sim::free_global(address); }

/// For this thread's later launches, unless a kernel declares its own type.
inline void SetKernelMode(KernelMode mode) {
  ::tilewright::sim::launch_options().cores = {mode == KernelMode::AIV_MODE ? 0 : 1,
                                               mode == KernelMode::MIX_MODE   ? 2
                                               : mode == KernelMode::AIC_MODE ? 0
                                                                              : 1};
}

}  // namespace AscendC

using AscendC::GmAlloc;
using AscendC::GmFree;
using AscendC::SetKernelMode;

#define ICPU_SET_TILING_KEY(key) (::tilewright::sim::launch_options().tiling_key = (key))
/// The kernel, the number of blocks, and the kernel's arguments.
#define ICPU_RUN_KF(...) ::tilewright::sim::launch_listed(#__VA_ARGS__, __VA_ARGS__)
