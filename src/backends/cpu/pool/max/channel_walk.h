#pragma once

#include "backends/cpu/pool/max/kernels.h"

namespace tilewright::cpu {

/// The bytes of FirstPass::staging that pool_channels needs.
int64_t channel_staging_bytes(int64_t channels, int64_t key_bytes);

/// Lists the taps of a box's windows for the channels kernel, and hands it the windows that have the same in one
/// go. Returns whether the kernel met a NaN that it does not mind.
bool pool_channels(const Passes& kernels, int64_t key_bytes, const FirstPass& pass, const Sink& out);

}  // namespace tilewright::cpu
