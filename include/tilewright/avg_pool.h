// Average pooling over one to three spatial axes, with PyTorch's semantics. Both operators take f16, bf16, f32 and
// f64, sum in f32 (or f64) without stalling or overflowing on the way, and round once. A NaN or an infinity reaches
// only the windows that hold it. Results keep the memory order of the input by default.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/plan.h"
#include "tilewright/window.h"

namespace tilewright {

// `kernel`, `stride` and `size` have one entry per spatial axis, or one for them all.

struct AvgPoolOptions {
  Dims kernel{};
  Dims stride{};  ///< By default, the kernel.
  Padding padding{};
  bool ceil_mode = false;  ///< Keeps a last window that overhangs the padding, unless it starts beyond the input.
  bool count_include_pad = true;  ///< Whether padding counts in the divisor. An overhang beyond it never does.
  std::optional<std::int64_t> divisor_override{};  ///< Divides every window's sum, in place of its count.
  Layout layout = Layout::channels_first;
};

struct AdaptiveAvgPoolOptions {
  Dims size{};  ///< The result's spatial lengths.
  Layout layout = Layout::channels_first;
};

/// A window that misses the input gives zero.
Plan plan_avg_pool(const TensorDesc& x, const AvgPoolOptions& options, const PlanOptions& how = {});
void avg_pool(const TensorView& x, const TensorView& y, const AvgPoolOptions& options,
              const RunContext& context = {});

/// Window `o` of an axis runs from floor(o * length / size) up to ceil((o + 1) * length / size).
Plan plan_adaptive_avg_pool(const TensorDesc& x, const AdaptiveAvgPoolOptions& options,
                            const PlanOptions& how = {});
void adaptive_avg_pool(const TensorView& x, const TensorView& y, const AdaptiveAvgPoolOptions& options,
                       const RunContext& context = {});

}  // namespace tilewright
