#pragma once

#include <optional>
#include <string>

#include "core/strided.h"
#include "ops/activation.h"
#include "tilewright/group_norm.h"

namespace tilewright {

/// What the two directions share. y or dx is kOut, x is kIn, and grad is kIn2.
struct Groups {
  /// A weight or a bias.
  struct Parameter {
    std::size_t input = 0;  ///< Its place among the inputs.
    Strided values;
  };

  DType dtype = DType::f32;
  Activation activation;
  Axis images;
  Axis groups;     ///< Of one image.
  Axis channels;   ///< Of one group.
  Axes positions;  ///< Simplified.
  std::optional<Parameter> weight;
  std::optional<Parameter> bias;

  int64_t all_channels() const { return groups.length * channels.length; }
  /// The elements of one group. There may be none.
  int64_t size() const { return channels.length * volume(positions); }
};

struct GroupNormProblem : Groups {
  double eps = 0;
  // One per group of every image, if they are wanted.
  std::optional<Strided> mean;
  std::optional<Strided> rstd;
};

struct GroupNormGradProblem : Groups {
  Strided mean;
  Strided rstd;
  Strided dweight;
  Strided dbias;
};

std::string to_string(const Groups& problem);

namespace ops {

Operation<GroupNormProblem> group_norm(OutputStrides strides, const TensorDesc& x,
                                       const std::optional<TensorDesc>& weight,
                                       const std::optional<TensorDesc>& bias, const GroupNormOptions& options);

Operation<GroupNormGradProblem> group_norm_grad(OutputStrides strides, const TensorDesc& x, const TensorDesc& grad,
                                                const TensorDesc& mean, const TensorDesc& rstd,
                                                const std::optional<TensorDesc>& weight,
                                                const std::optional<TensorDesc>& bias,
                                                const GroupNormGradOptions& options);

}  // namespace ops
}  // namespace tilewright
