#pragma once

#include <string>

#include "core/axes.h"
#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/fft.h"

namespace tilewright {

enum class FftKind : std::uint8_t { complex, real_to_complex, complex_to_real };

/// A transform of length n takes this many numbers, and gives that many.
constexpr int64_t inputs_of(FftKind kind, int64_t n) { return kind == FftKind::complex_to_real ? n / 2 + 1 : n; }
constexpr int64_t outputs_of(FftKind kind, int64_t n) { return kind == FftKind::real_to_complex ? n / 2 + 1 : n; }

struct FftAxis {
  FftKind kind = FftKind::complex;
  int64_t length = 1;
  int64_t present = 1;  ///< The inputs that there are. The others are 0.
  Offsets stride{};

  int64_t inputs() const { return inputs_of(kind, length); }
  int64_t outputs() const { return outputs_of(kind, length); }
};

struct FftProblem {
  DType input = DType::c64;
  DType precision = DType::f32;  ///< Of the arithmetic, and of the result's parts.
  /// The imaginary parts are the second input, whose strides are kIn2's, and the second output.
  bool split = false;
  bool inverse = false;
  double scale = 1;
  /// At least one, in the order in which they can be transformed: real to complex first, complex to real last.
  std::vector<FftAxis> axes;
  Axes batch;  ///< Simplified.

  bool has_real_output() const { return axes.back().kind == FftKind::complex_to_real; }
};

std::string to_string(const FftProblem& problem);

/// One of the six functions.
enum class FftFunction : std::uint8_t { fftn, ifftn, rfftn, ihfftn, hfftn, irfftn };

std::string_view name_of(FftFunction function);

namespace ops {

Operation<FftProblem> fft(OutputStrides strides, FftFunction function, const TensorDesc& x,
                          const FftOptions& options);
Operation<FftProblem> fftn_split(OutputStrides strides, const TensorDesc& re, const TensorDesc& im,
                                 const FftSplitOptions& options);

}  // namespace ops
}  // namespace tilewright
