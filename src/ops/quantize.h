#pragma once

#include <string>

#include "core/axes.h"
#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/quantize.h"

namespace tilewright {

struct QuantizeProblem {
  /// In place of a third tensor's offset, the axes count channels.
  static constexpr std::size_t kChannel = kIn2;

  Output output;
  Axes axes;  ///< Simplified.
};

std::string to_string(const QuantizeProblem& problem);

namespace ops {

/// The same, with as many zero points as scales: one, or one per channel.
Output checked_output(std::string_view op, std::string_view name, Output output, int64_t channels);

Operation<QuantizeProblem> quantize(OutputStrides strides, const TensorDesc& x, const QuantizeOptions& options);

}  // namespace ops
}  // namespace tilewright
