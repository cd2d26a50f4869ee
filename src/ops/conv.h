#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/strided.h"
#include "ops/epilogue.h"
#include "ops/pad.h"
#include "ops/window.h"
#include "tilewright/conv.h"

namespace tilewright {

/// Convolutions with fewer spatial axes get leading ones of length 1.
inline constexpr std::size_t kSpatialAxes = 3;

/// A number for each spatial axis.
using Spatial = std::array<int64_t, kSpatialAxes>;

inline int64_t dot(const Spatial& a, const Spatial& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

/// In row-major order.
template <class Visit>
void for_each_index(const Spatial& lengths, Visit visit) {
  for (int64_t d = 0; d < lengths[0]; ++d) {
    for (int64_t h = 0; h < lengths[1]; ++h) {
      for (int64_t w = 0; w < lengths[2]; ++w) visit(Spatial{d, h, w});
    }
  }
}

/// A data tensor's strides, in bytes.
struct DataStrides {
  int64_t image = 0;
  int64_t group = 0;
  int64_t channel = 0;  ///< Within a group.
  Spatial cell{};
};

struct WeightStrides {
  int64_t group = 0;
  int64_t in = 0;
  int64_t out = 0;
  Spatial tap{};
};

/// What all the convolutions share.
struct Convolution {
  DType dtype = DType::f32;  ///< x's.
  bool hf32 = false;
  bool direct = false;  ///< Whether a result's bits must depend on its window alone.
  /// Whether x lies on the windows and the result on the cells, and not the other way round.
  bool transposed = false;
  int64_t images = 1;
  int64_t groups = 1;
  int64_t in_channels = 1;   ///< Of one group. There may be none.
  int64_t out_channels = 1;  ///< Of one group.
  std::array<WindowAxis, kSpatialAxes> axes{};
  DataStrides x;
  WeightStrides weight;

  int64_t in_length(std::size_t axis) const { return transposed ? axes[axis].windows : axes[axis].length; }
  int64_t out_length(std::size_t axis) const { return transposed ? axes[axis].length : axes[axis].windows; }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  bool is_quantized() const { return is_integer(dtype); }
  DType weight_dtype() const { return is_quantized() ? DType::i8 : dtype; }
  DType sums() const { return is_quantized() ? DType::i32 : sum_dtype(dtype); }
};

/// conv, conv_transpose, conv_input_grad and quantized_conv_transpose. The last inputs are the prologue's operands,
/// the bias and the epilogue's operands, where there are any.
struct ConvProblem : Convolution {
  struct Result {
    DataStrides strides;
    Output format;  ///< Of a float convolution's, only the type counts.
  };

  /// Cells around x that repeat its own. The Convolution's axes count them as a part of x.
  struct Pads {
    PadMode mode;
    std::array<PadAxis, kSpatialAxes> axes;
  };

  /// A norm of the result, whose NormFactors are the outputs that follow the result.
  struct Statistics {
    int64_t images;  ///< 1, if a group takes in all the images.
    int64_t groups;  ///< Of all the result's channels.
    double eps;
    std::array<Strided, 3> factors;  ///< Each has an entry for every channel of those images.
  };

  std::vector<Result> results;
  std::optional<Strided> bias;
  /// Its shape and operands have the axes (images, channels, depth, height, width), whatever the caller's layout.
  CheckedEpilogue epilogue;
  std::int32_t x_zero_point = 0;
  bool has_constant_weight = false;  ///< Whether the weight is expected to be packed once, and not in each run.
  /// The packed weight may be larger than the plain one only within this size.
  int64_t most_packed_bytes = std::numeric_limits<int64_t>::max();

  // Only the operators of fused_conv.h have these.
  std::optional<CheckedEpilogue> prologue{};  ///< Its axes are in the epilogue's order.
  std::optional<Pads> pads{};
  std::optional<Statistics> statistics{};

  std::size_t inputs_after_prologue() const { return (bias ? 1 : 0) + epilogue.operands.size(); }
};

/// The weight is the result.
struct WeightGradProblem : Convolution {
  DataStrides grad;
};

std::string to_string(const Convolution& problem);
std::string to_string(const ConvProblem& problem);

/// Throws `unsupported`, in the name of `who`, if there is a prologue, or there are pads or statistics.
void require_unfused(std::string_view who, const ConvProblem& problem);

namespace ops {

Operation<ConvProblem> conv(OutputStrides strides, const TensorDesc& x, const TensorDesc& weight,
                            const std::optional<TensorDesc>& bias, const ConvOptions& options);

Operation<ConvProblem> conv_transpose(OutputStrides strides, const TensorDesc& x, const TensorDesc& weight,
                                      const std::optional<TensorDesc>& bias, const ConvTransposeOptions& options);

Operation<ConvProblem> conv_input_grad(OutputStrides strides, const TensorDesc& grad, const TensorDesc& weight,
                                       const ConvInputGradOptions& options);

Operation<WeightGradProblem> conv_weight_grad(OutputStrides strides, const TensorDesc& x, const TensorDesc& grad,
                                              const ConvWeightGradOptions& options);

Operation<ConvProblem> quantized_conv_transpose(OutputStrides strides, const TensorDesc& x,
                                                const TensorDesc& weight, const std::optional<TensorDesc>& bias,
                                                const QuantizedConvTransposeOptions& options);

}  // namespace ops
}  // namespace tilewright
