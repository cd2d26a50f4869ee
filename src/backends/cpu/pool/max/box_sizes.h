// How large pooling's boxes are: small enough for the caches, and large enough for their halos not to matter.
#pragma once

#include "backends/cpu/pool/max/search.h"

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

/// Cuts a box along the plane, to about `cells` in each channel that follow each other in row-major order.
PoolIndex leading_box(PoolIndex box, int64_t cells);

// A workspace must not become a copy of the input, however large the windows are. Each worker may have ordinary
// scratch memory. Workers that need more share a budget, which is half the input's size.
int64_t ordinary_scratch(const Target& target);
int64_t workspace_budget(const Pooling& pooling);
/// Whether several workers could have that much each.
bool is_affordable(const Pooling& pooling, int64_t worker_bytes, const Target& target);
int affordable_workers(const Pooling& pooling, int workers, int64_t worker_bytes, const Target& target);

}  // namespace tilewright::cpu
