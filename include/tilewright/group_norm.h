// Group norm takes f16, bf16, f32 and f64 of rank 2 and up. Its variances neither cancel nor overflow: an f32
// result is within 4e-6 of the largest output, plus 2^-23 |mean| rstd |weight|. Results keep x's memory order by
// default.
//
// `weight` and `bias` have one element per channel, each in x's type or f32. They default to ones and zeros, and a
// plan's inputs are only those that it was given.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "tilewright/activation.h"
#include "tilewright/epilogue.h"
#include "tilewright/plan.h"
#include "tilewright/window.h"

namespace tilewright {

struct GroupNormOptions {
  std::int64_t groups = 0;  ///< Required. It must divide the channels.
  double eps = 1e-5;
  Activation activation{};
  Layout layout = Layout::channels_first;
  /// Adds the outputs mean and rstd, of shape (N, groups): f64 for f64, else f32.
  bool return_stats = false;
  Epilogue epilogue{};
};

struct GroupNormGradOptions {
  std::int64_t groups = 0;
  Activation activation{};
  Layout layout = Layout::channels_first;
};

/// y = activation((x - mean) * rstd * weight + bias), where rstd = 1 / sqrt(variance + eps). y may be x itself.
Plan plan_group_norm(const TensorDesc& x, const std::optional<TensorDesc>& weight,
                     const std::optional<TensorDesc>& bias, const GroupNormOptions& options,
                     const PlanOptions& how = {});
void group_norm(const TensorView& x, const std::optional<TensorView>& weight, const std::optional<TensorView>& bias,
                const TensorView& y, const GroupNormOptions& options, const RunContext& context = {});
/// With the tensors that options.epilogue describes.
void group_norm(const TensorView& x, const std::optional<TensorView>& weight, const std::optional<TensorView>& bias,
                std::span<const TensorView> operands, const TensorView& y, const GroupNormOptions& options,
                const RunContext& context = {});
/// With the statistics, whatever options.return_stats says.
void group_norm(const TensorView& x, const std::optional<TensorView>& weight, const std::optional<TensorView>& bias,
                const TensorView& y, const TensorView& mean, const TensorView& rstd,
                const GroupNormOptions& options, const RunContext& context = {});

/// Gives dx, dweight and dbias; dx may be x or grad itself. `mean` and `rstd` may also be in x's type. The bias's
/// values matter only with an activation. dweight and dbias have the type of their own tensor, or else of the
/// other, or else of x.
Plan plan_group_norm_grad(const TensorDesc& x, const TensorDesc& grad, const TensorDesc& mean,
                          const TensorDesc& rstd, const std::optional<TensorDesc>& weight,
                          const std::optional<TensorDesc>& bias, const GroupNormGradOptions& options,
                          const PlanOptions& how = {});
void group_norm_grad(const TensorView& x, const TensorView& grad, const TensorView& mean, const TensorView& rstd,
                     const std::optional<TensorView>& weight, const std::optional<TensorView>& bias,
                     const TensorView& dx, const TensorView& dweight, const TensorView& dbias,
                     const GroupNormGradOptions& options, const RunContext& context = {});

}  // namespace tilewright
