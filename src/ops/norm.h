#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/strided.h"
#include "ops/epilogue.h"
#include "tilewright/group_norm.h"
#include "tilewright/norm.h"

namespace tilewright {

/// Every norm normalises groups of cells. They differ in the axes that play each part:
///
///   form         images           groups      channels               positions
///   group        N                G           C / G                  the others
///   layer, rms   the first axes   one         the last axes          none; the last axes if nothing weighs them
///   batch        one              C           one, or a tiny plane   the others
enum class NormForm : std::uint8_t { group, layer, rms, batch };

/// What the two directions share. y or dx is kOut, x is kIn, and grad is kIn2.
struct Groups {
  /// An input with an entry for each channel of an image. In the batch form it has one for each group.
  struct Parameter {
    std::size_t input = 0;  ///< Its place among the inputs.
    Strided values;
  };

  NormForm form = NormForm::group;
  DType dtype = DType::f32;
  Activation activation;
  Axes images;     ///< In the group form, exactly one axis.
  Axis groups;     ///< Of one image.
  Axes channels;   ///< Of one group. In the group form, exactly one axis.
  Axes positions;  ///< Simplified.
  std::optional<Parameter> weight;
  std::optional<Parameter> bias;

  int64_t all_channels() const { return groups.length * volume(channels); }
  /// The elements of one group. There may be none.
  int64_t size() const { return volume(channels) * volume(positions); }
  /// The operator's name, in the forward direction.
  std::string_view name() const;
};

/// Some axes of x, by their numbers.
using AxisList = std::vector<std::size_t>;

/// The axes of x that play each part, in the order in which their cells are numbered. Group norm's channel axis
/// holds its groups too.
struct NormParts {
  AxisList images{};
  AxisList groups{};
  AxisList channels{};
  AxisList positions{};
};

struct NormProblem : Groups {
  struct Given {
    Parameter mean;
    Parameter variance;
  };

  double eps = 0;
  // Outputs, with one entry per group of every image, if they are wanted.
  std::optional<Strided> mean{};
  std::optional<Strided> rstd{};
  std::optional<Given> given{};  ///< Statistics that replace the measured ones, in the batch form.
  CheckedEpilogue epilogue{};    ///< It starts with the activation.
  NormParts parts{};             ///< For finding the epilogue's operands.
};

/// Statistics that the caller kept in 16 bits would spoil a gradient, so a back end measures x again. The measured
/// mean replaces the given one. The gradient is not told eps, so rstd is measured with the default eps, and
/// replaces the given rstd only where the two differ by no more than rounding explains.
struct RoundedStatistics {
  static constexpr double kEps = 1e-5;

  // Rounding explains a difference of relative * measured + absolute.
  double relative = 0;
  double absolute = 0;
};

struct GroupNormGradProblem : Groups {
  Strided mean;
  Strided rstd;
  Strided dweight;
  Strided dbias;
  std::optional<RoundedStatistics> rounded;

  /// The forward direction's problem for measuring x again: without weights, an activation or outputs.
  NormProblem measurement() const;
};

std::string to_string(const NormProblem& problem);
std::string to_string(const GroupNormGradProblem& problem);

namespace ops {

Operation<NormProblem> group_norm(OutputStrides strides, const TensorDesc& x,
                                  const std::optional<TensorDesc>& weight, const std::optional<TensorDesc>& bias,
                                  const GroupNormOptions& options);

Operation<NormProblem> layer_norm(OutputStrides strides, const TensorDesc& x,
                                  const std::optional<TensorDesc>& weight, const std::optional<TensorDesc>& bias,
                                  const LayerNormOptions& options);

Operation<NormProblem> rms_norm(OutputStrides strides, const TensorDesc& x, const std::optional<TensorDesc>& weight,
                                const RmsNormOptions& options);

Operation<NormProblem> batch_norm(OutputStrides strides, const TensorDesc& x, const std::optional<TensorDesc>& mean,
                                  const std::optional<TensorDesc>& variance,
                                  const std::optional<TensorDesc>& weight, const std::optional<TensorDesc>& bias,
                                  const BatchNormOptions& options);

Operation<GroupNormGradProblem> group_norm_grad(OutputStrides strides, const TensorDesc& x, const TensorDesc& grad,
                                                const TensorDesc& mean, const TensorDesc& rstd,
                                                const std::optional<TensorDesc>& weight,
                                                const std::optional<TensorDesc>& bias,
                                                const GroupNormGradOptions& options);

}  // namespace ops
}  // namespace tilewright
