#pragma once

#include "tilewright/plan.h"

namespace tilewright {

struct BroadcastOptions {
  /// Aligned with the input's last axis. An entry of -1 keeps the input's length (1 on a new leading axis).
  Dims shape{};
};

/// Repeats the axes of length 1, and adds leading ones, to give `shape`: NumPy's rule. The result is a real copy,
/// dense and row-major by default. Any element type.
Plan plan_broadcast_to(const TensorDesc& x, const BroadcastOptions& options, const PlanOptions& how = {});
void broadcast_to(const TensorView& x, const TensorView& y, const BroadcastOptions& options,
                  const RunContext& context = {});

/// The same by ONNX's rule: an entry of 1 also keeps the input's length, and `shape` may have fewer axes than x.
Plan plan_expand(const TensorDesc& x, const BroadcastOptions& options, const PlanOptions& how = {});
void expand(const TensorView& x, const TensorView& y, const BroadcastOptions& options,
            const RunContext& context = {});

}  // namespace tilewright
