// How large pooling's boxes are: small enough for the caches, and large enough for their halos not to matter.
#pragma once

#include "backends/cpu/max_pool/search.h"

namespace tilewright::cpu {

/// The windows of one of max_pool's tasks.
PoolIndex choose_windows(const Search& search, const Target& target);

/// Whether, with channels last, each cell should look at the windows over it, and so need no sums in memory.
bool gathering_pays(const Pooling& pooling);

/// The cells of a gradient that are summed at once. They follow each other in the plane, so that one comparison
/// says whether an index is among them. The number of cores plays no part, as an index may be anywhere.
PoolIndex choose_chunk(const Pooling& pooling, Order order, Order memory_order, int64_t sum_bytes,
                       const Target& target, int64_t most_channels = kMaxBytes);

struct GradientBoxes {
  PoolIndex chunk;
  PoolIndex tile;  ///< The cells whose winners are found at once: whole chunks.
};

GradientBoxes choose_gradient_boxes(const Search& search, int64_t sum_bytes, const Target& target);

PoolIndex most_windows_over(const Pooling& pooling, const PoolIndex& cells);

}  // namespace tilewright::cpu
