#pragma once

#include <array>
#include <optional>
#include <string>

#include "ops/arguments.h"
#include "ops/window.h"
#include "plan/signature.h"
#include "tilewright/max_pool.h"

namespace tilewright {

/// Every tensor of pooling is seen with these five axes, whatever its rank and layout.
enum PoolAxis : std::uint8_t { kImage, kChannel, kDepth, kHeight, kWidth };
inline constexpr std::size_t kPoolAxes = 5;

/// One number per PoolAxis.
using PoolIndex = std::array<int64_t, kPoolAxes>;

/// A winner's index is its image, its channel and its row-major place in the plane, each times its step.
struct IndexSteps {
  int64_t image = 0;
  int64_t channel = 0;
  int64_t cell = 1;
};

/// What the three operators share. The strides that they add are in bytes.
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

std::string to_string(const Pooling& pooling);

namespace ops {

Operation<MaxPoolProblem> max_pool(OutputStrides strides, const TensorDesc& x, const MaxPoolOptions& options);
Operation<MaxPoolGradProblem> max_pool_grad(OutputStrides strides, const TensorDesc& x, const TensorDesc& grad,
                                            const MaxPoolGradOptions& options);
Operation<ArgmaxGradProblem> max_pool_grad_with_argmax(OutputStrides strides, const TensorDesc& grad,
                                                       const TensorDesc& indices,
                                                       const MaxPoolGradWithArgmaxOptions& options);

}  // namespace ops
}  // namespace tilewright
