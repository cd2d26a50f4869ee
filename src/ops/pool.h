#pragma once

#include <array>
#include <optional>
#include <string>

#include "ops/arguments.h"
#include "ops/pool_axes.h"
#include "ops/window.h"
#include "plan/signature.h"
#include "tilewright/avg_pool.h"
#include "tilewright/max_pool.h"

namespace tilewright {

/// A winner's index is its image, its channel and its row-major place in the plane, each times its step.
struct IndexSteps {
  int64_t image = 0;
  int64_t channel = 0;
  int64_t cell = 1;
};

/// What all the operators of pooling share. The strides that they add are in bytes.
struct Pooling {
  DType dtype = DType::f32;
  std::optional<DType> index_dtype;  ///< Of the tensor of indices, if there is one.
  IndexSteps steps;
  /// Along images and channels, a window is one cell.
  std::array<WindowAxis, kPoolAxes> axes;

  constexpr int64_t plane_cells() const { return axes[kDepth].length * axes[kHeight].length * axes[kWidth].length; }
};

struct MaxPoolProblem : Pooling {
  PoolIndex x{};
  PoolIndex y{};
  PoolIndex indices{};
};

struct MaxPoolGradProblem : Pooling {
  PoolIndex x{};
  PoolIndex grad{};
  PoolIndex dx{};
};

struct ArgmaxGradProblem : Pooling {
  PoolIndex grad{};
  PoolIndex indices{};
  PoolIndex dx{};
};

/// Both avg_pool and adaptive_avg_pool. No window is dilated.
struct AvgPoolProblem : Pooling {
  PoolIndex x{};
  PoolIndex y{};
  /// Along such an axis, window `o` runs from floor(o * length / windows) up to ceil((o + 1) * length / windows).
  /// Its `kernel` is then the longest window, and its `stride` the longest step. Windows that come out even are not
  /// marked so.
  std::array<bool, kPoolAxes> is_adaptive{};
  std::array<Margin, kPoolAxes> counted_padding{};  ///< The padding whose cells count in the divisor.
  std::optional<int64_t> divisor{};                 ///< In place of each window's count.
};

std::string to_string(const Pooling& pooling);

namespace ops {

Operation<MaxPoolProblem> max_pool(OutputStrides strides, const TensorDesc& x, const MaxPoolOptions& options);
Operation<MaxPoolGradProblem> max_pool_grad(OutputStrides strides, const TensorDesc& x, const TensorDesc& grad,
                                            const MaxPoolGradOptions& options);
Operation<ArgmaxGradProblem> max_pool_grad_with_argmax(OutputStrides strides, const TensorDesc& grad,
                                                       const TensorDesc& indices,
                                                       const MaxPoolGradWithArgmaxOptions& options);
Operation<AvgPoolProblem> avg_pool(OutputStrides strides, const TensorDesc& x, const AvgPoolOptions& options);
Operation<AvgPoolProblem> adaptive_avg_pool(OutputStrides strides, const TensorDesc& x,
                                            const AdaptiveAvgPoolOptions& options);

}  // namespace ops
}  // namespace tilewright
