// Discrete Fourier transforms of any length, over any axes, as numpy.fft and scipy.fft define them:
//
//   fftn,  ifftn    complex or real to complex     y[k] = the sum over j of x[j] exp(-+2 pi i j k / n)
//   rfftn, ihfftn   real to complex                the same, but only n / 2 + 1 results along the last of the axes
//   hfftn, irfftn   complex to real                that axis holds the first n / 2 + 1 of a Hermitian sequence
//
// The second of each pair is the inverse, with the plus sign. f64 and c128 are computed in f64, and f16, bf16, f32
// and c64 in f32; the result has that precision. In f32 its relative L2 error is at most 5e-7, or 1e-6 if a length
// has a large prime factor; in f64, 1e-15 and 2e-15. A NaN or an infinity spoils only its own transform.
//
// Results keep the input's memory order by default. fftn, ifftn and fftn_split work in place.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/plan.h"

namespace tilewright {

/// Which direction is divided by the product of the lengths.
enum class FftNorm : std::uint8_t {
  backward,
  ortho,  ///< Both, by its square root.
  forward,
};

struct FftOptions {
  /// The length of the transform along each of the axes, to which the input is cut or extended with zeros; -1 is
  /// the input's. By default those, but 2 * (m - 1) for a Hermitian axis that holds m.
  std::optional<Dims> s{};
  std::optional<Dims> axes{};  ///< All different. By default the last s.size(), or else all.
  FftNorm norm = FftNorm::backward;
};

Plan plan_fftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how = {});
Plan plan_ifftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how = {});
Plan plan_rfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how = {});
Plan plan_ihfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how = {});
Plan plan_hfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how = {});
Plan plan_irfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how = {});

void fftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context = {});
void ifftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context = {});
void rfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context = {});
void ihfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context = {});
void hfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context = {});
void irfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context = {});

struct FftSplitOptions {
  std::optional<Dims> axes{};
  bool inverse = false;
  FftNorm norm = FftNorm::backward;
};

/// fftn or ifftn, with the real and the imaginary parts in tensors of their own, of one type and shape. The two
/// outputs must have the same strides.
Plan plan_fftn_split(const TensorDesc& re, const TensorDesc& im, const FftSplitOptions& options,
                     const PlanOptions& how = {});
void fftn_split(const TensorView& re, const TensorView& im, const TensorView& out_re, const TensorView& out_im,
                const FftSplitOptions& options, const RunContext& context = {});

struct ToPanelsOptions {
  std::int64_t width = 0;
};

struct FromPanelsOptions {
  std::int64_t n = 0;  ///< The number of columns.
};

/// CANN's "zN" layout. Complex matrices (..., rows, n) become real (..., ceil(n / width), 2, rows, width): each
/// panel of columns has its real rows, and then its imaginary ones. Columns beyond n are 0, and so are the
/// imaginary rows of a real float input.
Plan plan_to_panels(const TensorDesc& x, const ToPanelsOptions& options, const PlanOptions& how = {});
void to_panels(const TensorView& x, const TensorView& y, const ToPanelsOptions& options,
               const RunContext& context = {});

/// From f32 or f64 panels to complex matrices.
Plan plan_from_panels(const TensorDesc& p, const FromPanelsOptions& options, const PlanOptions& how = {});
void from_panels(const TensorView& p, const TensorView& y, const FromPanelsOptions& options,
                 const RunContext& context = {});

}  // namespace tilewright
